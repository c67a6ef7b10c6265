"""Runs a stored graph with TensorFlow's own runtime and savers, for verification to hold our reading of it against."""
