"""Probabilities of functions under a Gaussian field: how likely its signs are.

- The questions: `distribution` (with `five`), `entropy` (with `surprise` and `draws`) and
  `log_probability`. `networks` makes their `field`.
- On rows of data, `rows` weighs the field's rounding, and asks for `proofs` of impossibility.
- `orthant` solves for given signs: it tries `exact` and `feasibility`, then follows `strategy`.
- `propagation` fits a guiding Gaussian, with the linear algebra of `small` or `large`.
- The samplers are `sequential` and `annealing` (with `bounces`). They draw in `rounds`
  into a `tally`, which gives the `results`.
"""
