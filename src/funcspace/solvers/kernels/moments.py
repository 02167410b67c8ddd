"""E φ(u)φ(v) and E φ′(u)φ′(v) on arrays, for every activation."""

from typing import Any

import numpy as np

from funcspace.machines.activations.traits import Activation
from funcspace.runtime.compiled import compiled
from funcspace.runtime.runner import Runner, spans
from funcspace.solvers.kernels.interpolation import interpolated
from funcspace.solvers.kernels.quadrature import integrated_moments, integrated_squares

FEW_PAIRS = 100


def moments(
    phi: Activation, a: Any, b: Any, c: Any, delta: Any = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return both moments where u and v have variances a and b and covariance c.

    Give delta = ab − c² if it is known better than that difference is.
    """
    if delta is None:
        delta = np.maximum(np.multiply(a, b) - np.square(c), 0)
    arrays = np.broadcast_arrays(a, b, c, delta)
    points = np.array(arrays, dtype=float).reshape(4, -1)
    if phi.traits.degree is not None:
        result = _from_gaps(phi, *points)
    elif phi.traits.compiled:
        result = np.empty((2, points.shape[1]))
        _closed_forms(phi, points, result)
    else:
        result = _by_quadrature(phi, points)
    return result[0].reshape(arrays[0].shape), result[1].reshape(arrays[0].shape)


def diagonal_moments(phi: Activation, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return E φ² and E φ′² for a vector of variances."""
    if phi.traits.compiled:
        return moments(phi, variances, variances, variances, 0.0)
    distinct, index = np.unique(variances, return_inverse=True)
    parts = [integrated_squares(phi, distinct[span]) for span in spans(len(distinct), 128)]
    square, slope = np.concatenate(parts, axis=1)[:, index]
    return square, slope


@compiled
def _closed_forms(phi: Activation, points: np.ndarray, out: np.ndarray) -> None:
    a, b, c, delta, product, slope = points[0], points[1], points[2], points[3], out[0], out[1]
    for k in range(len(a)):
        product[k], slope[k] = phi.moments(a[k], b[k], c[k], delta[k])


def _by_quadrature(phi: Activation, points: np.ndarray) -> np.ndarray:
    def integrate(rows: np.ndarray) -> np.ndarray:
        distinct, index = np.unique(rows, axis=0, return_inverse=True)
        values = [integrated_moments(phi, *row) for row in Runner(1).steps(distinct.tolist())]
        return np.reshape(values, (-1, 2))[index.ravel()]

    def at_angles(places: np.ndarray) -> np.ndarray:
        (std, std2), angle = np.exp(places.T[:2]), places.T[2]
        both = std * std2
        return integrate(np.c_[std**2, std2**2, both * np.cos(angle), (both * np.sin(angle)) ** 2])

    # A pair takes a millisecond, but the moments are smooth in the log sizes and the angle.
    a, b, c, delta = points
    fit = (delta > 0) & (len(a) > FEW_PAIRS)
    result = np.empty((len(a), 2))
    result[~fit] = integrate(points.T[~fit])
    if fit.any():
        sizes = np.sort(np.log([a[fit], b[fit]]), axis=0).T / 2
        result[fit] = interpolated(at_angles, np.c_[sizes, np.arctan2(np.sqrt(delta[fit]), c[fit])])
    return result.T


def _from_gaps(
    phi: Activation, a: np.ndarray, b: np.ndarray, c: np.ndarray, delta: np.ndarray
) -> np.ndarray:
    traits, scale = phi.traits, np.sqrt(a) * np.sqrt(b)
    divisor = np.where(scale > 0, scale, 1)
    # A zero field is independent of every other, and equal to another zero field.
    gap = np.where(scale > 0, delta / divisor / (divisor + abs(c)), a + b > 0)
    d, e, slope = phi.gaps(np.where(c < 0, 2 - gap, gap), np.where(c < 0, gap, 2 - gap))
    product = traits.mean_square * scale**traits.degree * (e - d) / 2
    if traits.degree == 0:
        with np.errstate(divide="ignore"):
            return np.array([product, 2 / np.pi / np.sqrt(delta)])
    return np.array([product, np.broadcast_to(traits.mean_square * slope, product.shape)])
