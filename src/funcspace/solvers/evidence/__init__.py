"""The evidence and the posterior of networks of finite width. `routes` chooses the method.

- A `problem` is answered by the infinite-width `limit`, its `expansions` (`correction`, `cubic`),
  the integrals of `linear` networks (`scales`, `mixture`, `integrals`), or by
  sampling the hidden `weights`. `prediction` gives the posterior.
- Weights are `draws` from the prior, or come from `annealing`, which runs `chains` on a `target`
  along a `schedule`. Both are summed in a `tally`.
- The chains' compiled core is `hamiltonian`, on `algebra` and `callbacks`.
"""
