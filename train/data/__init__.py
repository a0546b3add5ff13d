"""Stored clips to batches."""
