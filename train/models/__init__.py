"""The recognisers, a file each."""
