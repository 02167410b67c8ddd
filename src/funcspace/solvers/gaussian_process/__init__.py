"""Gaussian-process regression: evidence, prediction and leave-one-out errors at infinite width."""
