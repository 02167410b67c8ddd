"""One job in neural-tangents, in float64, timed after compilation. It runs in its own environment.

Usage: python neural_tangents_peer.py ARRAYS.npz ACTIVATION DEPTH SIGMA_W SIGMA_B JOB
The job is "nngp", "both" (NNGP and NTK), "means" or "variances". It prints JSON, and saves a
corner of its answer beside the arrays, for comparison.
"""

import json
import resource
import sys
import time

import jax
import neural_tangents as nt
import numpy as np
from neural_tangents import stax

jax.config.update("jax_enable_x64", True)
path, activation, depth, sigma_w, sigma_b, job = sys.argv[1:]
phi = {
    "relu": stax.Relu,
    "erf": stax.Erf,
    "tanh": lambda: stax.ElementwiseNumerical(jax.numpy.tanh, deg=25),
}[activation]
dense = stax.Dense(1, W_std=float(sigma_w), b_std=float(sigma_b))
kernel = stax.serial(dense, *[phi(), dense] * (int(depth) - 1))[2]


def predict(x, y, x_test):
    posterior = nt.predict.gradient_descent_mse_ensemble(
        kernel, x, y, diag_reg=1e-4, diag_reg_absolute_scale=True
    )
    if job == "means":
        return (posterior(x_test=x_test, get="nngp"),)
    # It offers only the whole test covariance, so batches save most of the work.
    posterior(get="nngp")  # factors the kernel once, outside the loop
    mean, covariance = jax.lax.map(
        lambda batch: posterior(x_test=batch, get="nngp", compute_cov=True),
        x_test.reshape(-1, 500, x.shape[1]),
    )
    return covariance.diagonal(axis1=1, axis2=2), mean.reshape(len(x_test), -1)


def kernels(x):
    return kernel(x, None, ("nngp", "ntk") if job == "both" else ("nngp",))


arrays = {name: jax.numpy.asarray(array) for name, array in np.load(path).items()}
compiled = jax.jit(predict if "y" in arrays else kernels).lower(**arrays).compile()
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
start = time.perf_counter()
answer = jax.block_until_ready(compiled(**arrays))
seconds = time.perf_counter() - start
added = 1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
np.save(path + ".npy", np.asarray(answer[-1])[:10, :10])
print(json.dumps({"seconds": seconds, "bytes": added}))
