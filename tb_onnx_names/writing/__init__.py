"""Puts the weights into a converted graph, and the result on disk."""
