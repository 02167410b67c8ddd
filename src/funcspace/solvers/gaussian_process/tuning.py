"""The evidence as a function of the noise precision beta, and the beta that it prefers."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from funcspace.estimate import Estimate
from funcspace.runtime.blas import single_threaded_blas
from funcspace.solvers.gaussian_process.process import METHOD, Process

BETA_RANGE = (0.1, 1e7)  # in units of 1 / signal: from ten times the signal to next to no noise
SCAN = 5  # betas tried across the range, since the evidence may have two peaks
LONG_GRID, MAX_DIAGONALISED = 16, 1500


def log_evidences(process: Process, betas: Sequence[float]) -> list[Estimate]:
    """Return the evidence at each beta. A long grid shares one eigendecomposition."""
    examples, trace = process.examples, float(process.variances.sum())
    # Eigenvalues carry an error of about 1e-16 of the trace, which the noise must hide.
    shared = [beta for beta in betas if beta * trace < 1e7]
    found = {}
    if len(shared) >= LONG_GRID and len(examples.x) <= MAX_DIAGONALISED:
        with single_threaded_blas():
            eigenvalues, vectors = np.linalg.eigh(process.kernel())
            power = ((vectors.T @ examples.y) ** 2).sum(axis=1)
        rows, outputs = examples.scatter.shape
        scatter = float((examples.scatter**2).sum())
        for beta in shared:
            total = eigenvalues + 1 / beta
            log_det = np.log(total).sum() - examples.copies * math.log(beta)
            fit = (power / total).sum() + beta * scatter
            value = -(outputs * (rows * math.log(2 * math.pi) + log_det) + fit) / 2
            found[beta] = Estimate.exact(value, METHOD)
    return [found.get(beta) or process.log_evidence(beta) for beta in betas]


def log_beta_range(power: float) -> tuple[float, float]:
    """Return the logarithms of the least and greatest beta worth trying for a signal's variance."""
    power = max(power or 1.0, 1e-250)
    return math.log(BETA_RANGE[0] / power), math.log(BETA_RANGE[1] / power)


def best_beta(process: Process, *, scaled: bool = False) -> float:
    """Return the beta of greatest evidence, to within about 0.01 nat."""
    from scipy.optimize import minimize_scalar

    @functools.cache
    def loss(log_beta: float) -> float:
        return -process.log_evidence(math.exp(log_beta), scaled=scaled).value

    signal = process.variances if scaled else process.examples.y**2
    scan = np.linspace(*log_beta_range(float(signal.mean())), SCAN).tolist()
    peak = min(range(SCAN), key=lambda k: loss(scan[k]))
    # At an end of the range, one step inwards tells whether the peak lies inside.
    inwards = {0: scan[0] + 0.5, SCAN - 1: scan[-1] - 0.5}.get(peak)
    if inwards is not None and loss(inwards) >= loss(scan[peak]):
        return math.exp(scan[peak])
    bounds = scan[max(peak - 1, 0)], scan[min(peak + 1, SCAN - 1)]
    step = 0.2 / math.sqrt(process.examples.scatter.size)
    refined = minimize_scalar(loss, bounds=bounds, method="bounded", options={"xatol": step}).x
    return math.exp(min(float(refined), scan[peak], key=loss))
