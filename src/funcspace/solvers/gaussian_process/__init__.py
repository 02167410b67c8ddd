"""Gaussian-process regression: evidence, prediction and leave-one-out errors at infinite width.

A `process` holds the kernel of some `examples`, and its `posterior` at one noise level gives the
`prediction`. `tuning` finds the best noise level. `rounding` says how many digits an answer has,
and `refinement` finds more.
"""
