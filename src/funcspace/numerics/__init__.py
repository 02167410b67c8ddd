"""Scalar mathematics that vectorises in compiled loops."""
