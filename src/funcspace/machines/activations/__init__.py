"""Activations: the built-in ones, users' own functions, and their names."""
