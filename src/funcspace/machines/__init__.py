"""Immutable descriptions of random networks and circuits."""
