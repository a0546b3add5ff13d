"""Sampling, heatmaps and dynamic images: pure functions on arrays."""
