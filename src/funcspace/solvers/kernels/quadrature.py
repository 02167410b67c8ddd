"""Gaussian integrals of an activation that is known only by its values.

Gauss–Hermite rules converge badly at a kink or a large variance. These are Gauss–Legendre
panels, cut both at the Gaussian's scale and wherever the activation needs a cut.
"""

import functools
import math

import numpy as np
from numpy.polynomial import chebyshev, legendre

from funcspace.errors import InputError
from funcspace.machines.activations.traits import Activation

REACH = 12.0  # standard deviations
MAX_PANELS = 400
_NODES, _WEIGHTS = legendre.leggauss(16)
# Probes reach almost to a panel's ends, so that no kink hides there.
_PROBES = chebyshev.chebpts2(17) * (1 - 1e-12)
_LAST_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_PROBES, 16))[-3:]


def normal_rule(cuts: np.ndarray, panels: int = 8) -> tuple[np.ndarray, np.ndarray]:
    """Return nodes and weights for a standard normal, for each list of extra cuts (last axis)."""
    useful = cuts[..., (abs(cuts) < REACH).any(axis=tuple(range(cuts.ndim - 1)))]
    even = np.broadcast_to(np.linspace(-REACH, REACH, panels + 1), (*cuts.shape[:-1], panels + 1))
    edges = np.sort(np.concatenate([even, np.clip(useful, -REACH, REACH)], axis=-1))[..., None]
    half = np.diff(edges, axis=-2) / 2
    z = edges[..., :-1, :] + half * (1 + _NODES)
    weights = half * (_WEIGHTS / math.sqrt(2 * math.pi)) * np.exp(-z * z / 2)
    return z.reshape(*cuts.shape[:-1], -1), weights.reshape(*cuts.shape[:-1], -1)


def field_rule(phi: Activation, std: np.ndarray, panels: int = 8) -> tuple[np.ndarray, np.ndarray]:
    """Return a `normal_rule` that suits φ(std · z), for each standard deviation."""
    return normal_rule(breaks(phi, std.max())[0] / np.maximum(std, 1e-300)[:, None], panels)


def breaks(phi: Activation, std: float) -> tuple[np.ndarray, np.ndarray]:
    """Return cuts between which φ is like a polynomial, and those of them that are kinks."""
    return _breaks(phi, max(4, math.frexp(REACH * std)[1]))


@functools.lru_cache(maxsize=256, typed=True)
def _breaks(phi: Activation, octaves: int) -> tuple[np.ndarray, np.ndarray]:
    floor = abs(phi.value(np.array([-1.0, -0.3, 0.3, 1.0]))).max()

    def smooth(low: float, high: float, tolerance: float = 1e-10) -> bool:
        values = phi.value((high + low) / 2 + (high - low) / 2 * _PROBES)
        return abs(_LAST_COEFFICIENTS @ values).max() <= tolerance * max(abs(values).max(), floor)

    cuts = [0.0]
    for sign in (1.0, -1.0):
        # From each cut, go as far as φ stays smooth: double the step, then bisect.
        start, limit = 0.0, 2.0**octaves
        while start < limit:
            good, bad = 1e-13 * max(start, 1), math.inf
            while good < limit and bad - good > 1e-11 * max(start + good, 1e-3):
                trial = max(2 * good, 0.25) if bad == math.inf else (good + bad) / 2
                fits = smooth(sign * start, sign * (start + trial))
                good, bad = (trial, bad) if fits else (good, trial)
            start += good
            cuts.append(sign * start)
            if len(cuts) > MAX_PANELS:
                raise InputError(
                    f"The activation is too rough to integrate over fields of size {limit:g}. "
                    "Use a smaller sigma_w or smaller rows, and compute it in float64."
                )
    edges = np.array(sorted(cut for cut in cuts if abs(cut) < limit))
    near = 0.01 * np.maximum(abs(edges), 1)
    return edges, edges[[not smooth(a, b) for a, b in zip(edges - near, edges + near, strict=True)]]


def integrated_squares(phi: Activation, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return E φ² and E φ′² at each variance."""
    std = np.sqrt(variances)
    z, weights = field_rule(phi, std)
    fields = std[:, None] * z
    with np.errstate(over="ignore"):
        squares = weights * phi.value(fields) ** 2
    total = squares.sum(axis=1)
    if ((squares * (abs(z) > REACH - 1)).sum(axis=1) > 1e-10 * total).any():
        raise InputError(
            f"The activation grows too fast to average over fields of size {std.max():.3g}. "
            "Use a smaller sigma_w, smaller rows or fewer layers."
        )
    return total, (weights * phi.slope(fields) ** 2).sum(axis=1)


def integrated_moments(
    phi: Activation, a: float, b: float, c: float, delta: float
) -> tuple[float, float]:
    """Return E φ(u)φ(v) and E φ′(u)φ′(v): an integral over v given u, inside one over u."""
    std = math.sqrt(max(a, b))
    mean, spread = (c / std, math.sqrt(delta) / std) if std else (0.0, 0.0)
    cuts, kinks = breaks(phi, std)
    # Given u, a kink in v is blurred over the conditional spread. Seen from afar, 0 is one too.
    blurred = (np.append(kinks, 0)[:, None] + spread * np.linspace(-9, 9, 7)).ravel()
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        z, weights = normal_rule(np.unique(np.r_[cuts / std, cuts / mean, blurred / mean]))
    centres = mean * z[:, None]
    if spread == 0:
        v, inner = centres, np.ones_like(centres)
    else:
        offsets, inner = normal_rule((cuts - centres) / spread)
        v = centres + spread * offsets
    product, slope = (
        float(weights @ (f(std * z) * (inner * f(v)).sum(axis=1))) for f in (phi.value, phi.slope)
    )
    return product, slope
