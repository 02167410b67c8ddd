"""The arithmetic that solvers share. It knows nothing of machines or questions.

- Scalar functions for arrays and compiled loops: `elementary` (on `vector` and `fits`), `normal`
  and `random`.
- Inside compiled loops: `lanes`, `instructions` and the small matrix `products`.
- Large matrices: `cholesky`, on `lapack` (with `wide_gemm`); and `distinct` rows.
"""
