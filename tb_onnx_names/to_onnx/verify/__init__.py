"""Holds a written export against the Program that it was made from."""
