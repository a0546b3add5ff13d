"""Protocol definitions and class names of public data sets."""
