"""A store to a recogniser."""
