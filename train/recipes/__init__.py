"""Recipes: what to extract, which model, how to train."""
