"""The heavy questions on a GPU, beside JAX on the same card. Ask for them with `cuda`."""

import numpy as np

import funcspace as fs
from benchmarks.case import Case
from benchmarks.cases.kernels import DEPTH, rows


def finished(call):
    """Return work that waits for the card."""
    import cupy

    return lambda: (call(), cupy.cuda.Device().synchronize())


def both_kernels(threads):
    import cupy

    x = cupy.asarray(rows(30_000, 784))
    return finished(lambda: fs.kernel(fs.Network(DEPTH), x, kind=("nngp", "ntk")))


def both_kernels_in_jax():
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    @jax.jit
    def recursion(x):
        nngp = ntk = 2 * (x @ x.T) / x.shape[1]
        std = jnp.sqrt(2 * jnp.mean(x * x, axis=1))  # every layer keeps the variance
        scale = jnp.outer(std, std)
        for _ in range(DEPTH - 1):
            rho = jnp.clip(nngp / scale, -1, 1)
            rest = np.pi - jnp.arccos(rho)
            nngp = scale * (jnp.sqrt(1 - rho**2) + rest * rho) / np.pi
            ntk = nngp + ntk * rest / np.pi
        return nngp, ntk

    x = jnp.asarray(rows(30_000, 784))
    return lambda: jax.block_until_ready(recursion(x))


CASES = [
    Case(
        "GPU: ReLU NNGP + NTK, depth 10, 30,000 rows of 784",
        both_kernels,
        both_kernels_in_jax,
        "jax.jit",
        target=2,
        slow=True,
    ),
]
