"""The heavy questions on a GPU, beside JAX on the same card. Ask for them with `cuda`."""

from functools import partial

import numpy as np

import funcspace as fs
from benchmarks.case import Case
from benchmarks.cases.kernels import DEPTH, rows
from benchmarks.cases.sampling import forward
from funcspace.boolean.patterns import spin_patterns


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


SMALL_NETWORK, DRAWS, BATCH = fs.Network(3, width=40), 2 * 10**7, 2 * 10**5


def draws(threads):
    return partial(fs.sample, SMALL_NETWORK, 7, DRAWS, rng=1, device="cuda")


def draws_in_jax():
    import jax
    import jax.numpy as jnp

    x = jnp.asarray(spin_patterns(7), "float32")

    def one(key):
        def normal(layer, shape):
            return jax.random.normal(jax.random.fold_in(key, layer), shape)

        bits = forward(SMALL_NETWORK, x, normal, jax.nn.relu) < 0
        return jax.lax.bitcast_convert_type(jnp.packbits(bits).reshape(4, 4), jnp.uint32)

    many = jax.jit(lambda seed: jax.vmap(one)(jax.random.split(jax.random.key(seed), BATCH)))

    def work():
        tables = jnp.concatenate([many(seed) for seed in range(DRAWS // BATCH)])
        return jax.device_get(jnp.unique(tables, axis=0, return_counts=True))

    return work


def draws_in_torch():
    import torch

    x = torch.tensor(spin_patterns(7), dtype=torch.float32, device="cuda")
    places = torch.arange(64, device="cuda")

    def normal(layer, shape):
        return torch.randn(BATCH, *shape, device="cuda")

    def many():
        bits = forward(SMALL_NETWORK, x, normal, torch.relu_) < 0
        return (bits.reshape(-1, 2, 64).long() << places).sum(dim=2)

    def work():
        tables = torch.cat([many() for _ in range(DRAWS // BATCH)])
        return [part.cpu() for part in torch.unique(tables, dim=0, return_counts=True)]

    return work


def fit(device, count):
    def prepare(threads=None):
        x, network = rows(count + 10_000, 784), fs.Network(8, sigma_b=0.25)
        y = x[:count, :10].argmax(axis=1).astype(str)
        return partial(fs.predict, network, x[:count], y, x[count:], 1e4, device=device)

    return prepare


def random_function(device):
    def prepare(threads=None):
        bits, network = (
            np.random.default_rng(0).integers(2, size=4096),
            fs.Network(4, inputs="bias"),
        )
        return partial(fs.log_probability, network, bits, rng=1, device=device)

    return prepare


def case(name, ours, baseline=None, baseline_name="", target=None):
    return Case(f"GPU: {name}", ours, baseline, baseline_name, target, slow=True, threaded=False)


CASES = [
    case("NNGP + NTK, 30,000 rows", both_kernels, both_kernels_in_jax, "jax.jit", 2),
    case("2e7 draws of 7-40-40-1", draws, draws_in_jax, "JAX vmap and unique", 3),
    case("2e7 draws of 7-40-40-1", draws, draws_in_torch, "torch.bmm and unique", 3),
    case("fit 60,000 rows, predict 10,000", fit("cuda", 60_000)),
    case("log P, n = 12", random_function("cuda"), random_function("cpu"), "our CPU code"),
]
