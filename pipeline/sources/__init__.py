"""Manifests, folders, and readers for video, depth and skeleton files."""
