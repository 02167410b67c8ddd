"""E φ(u)φ(v) and E φ′(u)φ′(v) on arrays, for every activation."""

from typing import Any

import numpy as np

from funcspace.machines.activations.traits import Activation
from funcspace.runtime.compiled import compiled
from funcspace.runtime.runner import spans
from funcspace.solvers.kernels.quadrature import integrated_moments, integrated_squares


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
        distinct, index = np.unique(points.T, axis=0, return_inverse=True)
        values = [integrated_moments(phi, *point) for point in distinct.tolist()]
        result = np.reshape(values, (-1, 2))[index.ravel()].T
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
