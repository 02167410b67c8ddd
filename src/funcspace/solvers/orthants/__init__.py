"""Probabilities of functions under a Gaussian field: how likely its signs are."""
