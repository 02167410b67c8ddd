"""The evidence as a function of the noise precision beta, and the beta that it prefers."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from funcspace.estimate import Estimate
from funcspace.runtime.blas import single_threaded_blas
from funcspace.solvers.gaussian_process import rounding
from funcspace.solvers.gaussian_process.process import METHOD, USABLE_NATS, Process

BETA_RANGE = (0.1, 1e7)  # in units of 1 / signal: from ten times the signal to next to no noise
SCAN = 5  # betas tried across the range, since the evidence may have two peaks
RIVAL_NATS = 0.1  # the rounding error that a beta near the peak may have
UNKNOWN_NATS = 1e12  # stands for an infinite error, and keeps such values in order
SCALE_NATS = 3.0  # the gain in evidence, odds of 20 to 1, that makes a fitted scale worth having
NEAR_SCALE = 10.0  # a prior variance within this factor of the targets' shares their range of beta
LONG_GRID, MAX_DIAGONALISED = 16, 1500


def log_evidences(
    process: Process, betas: Sequence[float], error: float = USABLE_NATS
) -> list[Estimate]:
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
            fit = (power / total).sum()
            value = -(outputs * (rows * math.log(2 * math.pi) + log_det) + fit + beta * scatter) / 2
            doubt = rounding.log_density_bound(
                process.variances, beta, fit, outputs, process.accuracy
            )
            if doubt <= rounding.harmless_nats(value, rows * outputs, error):
                found[beta] = Estimate.exact(value, METHOD)
    # The digits that the largest beta needs serve all the others.
    for beta in sorted(set(betas) - set(found), reverse=True):
        found[beta] = process.log_evidence(beta, error=error)
    return [found[beta] for beta in betas]


def log_beta_range(power: float) -> tuple[float, float]:
    """Return the logarithms of the least and greatest beta worth trying for a signal's variance."""
    power = max(power or 1.0, 1e-250)
    return math.log(BETA_RANGE[0] / power), math.log(BETA_RANGE[1] / power)


def surely_reached(evidence: Estimate) -> float:
    """Return the evidence less its rounding error, so that a search is not drawn to noise."""
    return evidence.value - min(evidence.stderr, UNKNOWN_NATS)


def best_fit(process: Process) -> tuple[float, bool]:
    """Return the best beta, and whether the evidence clearly asks for a fitted scale as well."""
    rivals: list[float] = []

    def look(beta: float) -> None:  # each factorisation gives the scaled evidence for nothing
        rivals.append(surely_reached(process.rough_evidence(beta, scaled=True)))

    signal = float((process.examples.y**2).mean())
    prior = float(process.variances.mean())
    if not (signal and prior):
        return best_beta(process), False
    plain = best_beta(process, visit=look)
    to_beat = surely_reached(process.rough_evidence(plain)) + SCALE_NATS
    if max(rivals) < to_beat and 1 / NEAR_SCALE < prior / signal < NEAR_SCALE:
        return plain, False
    scaled = best_beta(process, scaled=True)
    wins = surely_reached(process.rough_evidence(scaled, scaled=True)) > to_beat
    return scaled if wins else plain, wins


def best_beta(
    process: Process, *, scaled: bool = False, visit: Callable[[float], None] | None = None
) -> float:
    """Return the beta of greatest evidence, to within about 0.01 nat.

    `visit` is called with each beta that is tried, while its posterior is at hand.
    """
    from scipy.optimize import minimize_scalar

    @functools.cache
    def evidence(log_beta: float) -> Estimate:
        if visit is not None:
            visit(math.exp(log_beta))
        return process.rough_evidence(math.exp(log_beta), scaled=scaled)

    def loss(log_beta: float) -> float:
        return -surely_reached(evidence(log_beta))

    signal = process.variances if scaled else process.examples.y**2
    scan = np.linspace(*log_beta_range(float(signal.mean())), SCAN).tolist()
    peak = min(range(SCAN), key=lambda k: loss(scan[k]))
    near = [evidence(log_beta) for log_beta in scan[max(peak - 1, 0) : peak + 2]]
    unsure = any(
        own.stderr > RIVAL_NATS * (1 + abs(own.value - evidence(scan[peak]).value)) for own in near
    )
    if unsure and process.refine(math.exp(scan[-1])):
        return best_beta(process, scaled=scaled, visit=visit)
    # At an end of the range, one step inwards tells whether the peak lies inside.
    inwards = {0: scan[0] + 0.5, SCAN - 1: scan[-1] - 0.5}.get(peak)
    if inwards is not None and loss(inwards) >= loss(scan[peak]):
        return math.exp(scan[peak])
    bounds = scan[max(peak - 1, 0)], scan[min(peak + 1, SCAN - 1)]
    step = 0.2 / math.sqrt(process.examples.scatter.size)
    refined = minimize_scalar(loss, bounds=bounds, method="bounded", options={"xatol": step}).x
    return math.exp(min(float(refined), scan[peak], key=loss))
