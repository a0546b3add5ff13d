"""Recordings to a store. Nothing here imports torch, so workers start fast and stay small."""
