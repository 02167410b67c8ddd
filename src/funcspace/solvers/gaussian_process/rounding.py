"""How far rounding can move a Gaussian process's answers, to first order.

Entry (i, j) of C = K + I/beta is taken to be off by up to δ sᵢsⱼ, where sᵢ² = Kᵢᵢ, with signs that
are independent. That covers both the kernel's own error and that of its factorisation. With
α = C⁻¹y and S = diag(s), the change in log N(y; 0, C) is tr[(ααᵀ − C⁻¹) δC] / 2, of size

    δ (‖Sα‖² + ‖SC⁻¹S‖) / 2,   in Frobenius norms.

`Sensitivity` measures that, and `log_density_bound` bounds it for next to no work.
"""

import functools
import math
import sys
from collections.abc import Callable

import numpy as np

from funcspace.machines.network import Network
from funcspace.numerics.neighbours import close_pairs

# δ for a kernel of products. Errors are a few times smaller, so that bounds made from it hold.
ACCURACY = 4 * sys.float_info.epsilon
TABULATED_ACCURACY, TABULATED_ROWS = 1e-13, 350  # from so many rows on, a table may fill a kernel
INTEGRATED_ACCURACY = 1e-12  # a user's activation goes through quadrature and interpolation
FIRST_ORDER = 0.5  # the relative change in C⁻¹ beyond which nothing is known
PROBES = 8  # they put a norm at under a third of its size once in a thousand times

# An answer is exact if it has six digits. An evidence must also be good to a thousandth of a nat,
# unless it is so large that it would need more than seven.
EXACT_SHARE, EXACT_NATS, AMPLE_SHARE = 1e-6, 1e-3, 2e-7
USABLE_SHARE = 1e-5  # of an evidence that is too large for a fixed error in nats to matter
USABLE_EXCESS = 1e3  # how many times the error of an exact prediction a converged one may have

LOST_DIGITS = (
    "rounding has beaten the kernel, whose detail is too faint beside its size. Centre and scale "
    "the columns of x, as in (x - x.mean(0)) / x.std(0), merge nearly equal rows, or give a "
    "smaller beta"
)
FEW_DIGITS = "rounding in the kernel leaves an error of up to the stderr"


def kernel_accuracy(network: Network, x: np.ndarray, kernel: np.ndarray) -> float:
    """Return δ for a network's kernel of the rows x."""
    traits, variances = network.phi.traits, kernel.diagonal()
    accuracy = ACCURACY * math.sqrt(network.depth)
    if network.depth == 1 or traits.powers == (1,):
        return accuracy
    if traits.degree != 1:
        accuracy *= _magnification(x, kernel)
    if not traits.compiled:
        return max(accuracy, INTEGRATED_ACCURACY)
    if network.depth < 3 or len(x) < TABULATED_ROWS:
        return accuracy
    one_norm = np.ptp(variances) <= 1e-12 * variances.max()
    scale_free = traits.degree == 1 and not network.sigma_b
    return max(accuracy, TABULATED_ACCURACY) if one_norm or scale_free else accuracy


def _magnification(x: np.ndarray, kernel: np.ndarray) -> float:
    """Return how far a chaotic or sign network has pulled close rows apart, with their rounding."""
    i, j, distance = close_pairs(x)
    stds = np.sqrt(kernel.diagonal())
    both = stds[i] * stds[j]
    apart = (distance > 0) & (both > 0)
    gaps = 1 - abs(kernel[i, j][apart]) / both[apart]
    return float((gaps / distance[apart]).max(initial=1.0))


def harmless_nats(value: float, targets: int, error: float) -> float:
    """Return the rounding error that an exact log density of so many targets may have."""
    size = max(abs(value), targets)  # its terms may cancel
    return max(min(EXACT_SHARE * size, EXACT_NATS, error), AMPLE_SHARE * size)


def mean_excess(errors: np.ndarray, means: np.ndarray, y: np.ndarray) -> float:
    """Return the worst error of a row's predicted means, over what exact ones may have."""
    return worst_ratio(errors, EXACT_SHARE * (abs(means).max(axis=1) + abs(y).max()))


def worst_ratio(errors: np.ndarray, allowed: np.ndarray) -> float:
    """Return the largest ratio of an error to what is allowed, which may be 0."""
    with np.errstate(over="ignore"):
        return float((errors / np.maximum(allowed, 1e-300)).max(initial=0))


def log_density_bound(
    variances: np.ndarray, beta: float, fit: float, outputs: int = 1, accuracy: float = ACCURACY
) -> float:
    """Bound the rounding error of log N(y; 0, K + I/beta), in nats, from K's diagonal alone.

    `fit` is yᵀC⁻¹y, summed over the outputs. The bound is tight if K is nearly singular, and far
    too large if K is well-conditioned and beta is huge: then ask `Sensitivity`.
    """
    change = accuracy * float(variances.max()) * beta  # since C⁻¹ ≤ beta
    spread = math.sqrt(len(variances))
    return change * (fit + outputs * spread) / 2 if change * spread < FIRST_ORDER else math.inf


class Sensitivity:
    """The response of a posterior to rounding in its kernel.

    Norms of C⁻¹ come from its products with a few fixed random vectors, which cost far less than
    the inverse.

    Attributes:
        push: The size of the error in Cα, over that of its row's s.
    """

    def __init__(
        self,
        solve: Callable[[np.ndarray], np.ndarray],
        alpha: np.ndarray,
        variances: np.ndarray,
        accuracy: float,
    ) -> None:
        self._solve, self._stds = solve, np.sqrt(variances)
        self.accuracy, self._outputs = accuracy, alpha.shape[1]
        self.push = accuracy * _norm(self._stds[:, None] * alpha)

    @functools.cached_property
    def probes(self) -> np.ndarray:
        """C⁻¹Sz for standard normal z, one in each column."""
        normals = np.random.default_rng(0).standard_normal((PROBES, len(self._stds)))
        return self._solve(normals * self._stds).T

    @functools.cached_property
    def change(self) -> float:
        """The relative change that rounding can make in C⁻¹."""
        return self.accuracy * _norm(self._stds[:, None] * self.probes) / math.sqrt(PROBES)

    def log_density(self, scale: float = 1.0) -> float:
        """Return the error of the log density, if C is multiplied by `scale`."""
        if not self.change < FIRST_ORDER:
            return math.inf
        return (self.push * self.push / self.accuracy / scale + self._outputs * self.change) / 2

    def predictions(self, stds: np.ndarray, probed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the errors of means and variances, given test rows' s and their kᵀ·probes."""
        if not self.change < FIRST_ORDER:
            return np.full(len(stds), np.inf), np.full(len(stds), np.inf)
        reach = stds + np.sqrt(np.mean(probed**2, axis=1))
        return self.push * reach, self.accuracy * reach**2

    def prediction_bounds(self, stds: np.ndarray, beta: float) -> tuple[np.ndarray, np.ndarray]:
        """Bound those errors without probes, if C has the noise 1/beta: ‖C⁻¹k‖² ≤ beta · s²."""
        gain = beta * float(self._stds.max()) ** 2
        if not self.accuracy * gain * math.sqrt(len(self._stds)) < FIRST_ORDER:
            return np.full(len(stds), np.inf), np.full(len(stds), np.inf)
        reach = stds * (1 + math.sqrt(gain))
        return self.push * reach, self.accuracy * reach**2


def _norm(values: np.ndarray) -> float:
    largest = float(abs(values).max(initial=0))
    if not 0 < largest < math.inf:
        return largest
    return largest * math.sqrt(((values / largest) ** 2).sum())
