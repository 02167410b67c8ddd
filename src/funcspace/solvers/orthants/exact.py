"""Exact probabilities on up to four rows, by Plackett's identity.

Along the path C(t) = (1 − t) I + tC, the probability grows at the rate

    Σ_{i<j} C_ij / (2π √(1 − t²C_ij²)) · (1/4 + asin(ρ_kl·ij) / 2π),

where ρ_kl·ij is the correlation of the other two rows given rows i and j.
"""

import itertools
import math

import numpy as np

MAX_ROWS = 4
RELIABLE = 1e-8  # the error is under 1e-16, so above this a probability has eight digits

_I, _J = np.array(list(itertools.combinations(range(4), 2))).T
_K, _L = _I[::-1], _J[::-1]
# The trapezoid rule in log(t / (1 − t)) converges at one rate however singular C is.
_STEP = 0.5
_LOGITS = np.arange(-19, 74, _STEP)[:, None, None]
_T, _REST = 1 / (1 + np.exp(-_LOGITS)), 1 / (1 + np.exp(_LOGITS))


def probabilities(factor: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Return the chance of each row of signs, for a factor of at most four unit rows."""
    size = len(factor)
    i, j = np.triu_indices(size, 1)
    pairs = signs[:, i] * signs[:, j] @ _arcsine(factor[i], factor[j])
    result = (1 + 2 / math.pi * pairs) / 2**size
    return result + signs.prod(axis=1) * _fourth_order(factor) if size == 4 else result


def _fourth_order(factor: np.ndarray) -> float:
    """Return the term that only changes sign between functions."""
    rows = np.concatenate([np.sqrt(_T) * factor, np.sqrt(_REST) * np.eye(4)], axis=2)
    first = rows[:, _I]
    second, third, fourth = (_without(rows[:, index], first) for index in (_J, _K, _L))
    sine = np.sqrt(_dot(second, second))
    second = _unit(second)
    partial = _arcsine(_unit(_without(third, second)), _unit(_without(fourth, second)))
    rates = (_dot(factor[_I], factor[_J]) * _T * _REST / sine)[:, :, 0] * partial
    return rates.sum() * _STEP / (4 * math.pi**2)


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i->...", a, b)[..., None]


def _unit(a: np.ndarray) -> np.ndarray:
    return a / np.sqrt(_dot(a, a))


def _without(a: np.ndarray, unit: np.ndarray) -> np.ndarray:
    return a - _dot(a, unit) * unit


def _arcsine(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return asin(a·b) for unit vectors, accurately even if they are nearly parallel."""
    apart, together = np.sqrt(_dot(a - b, a - b)), np.sqrt(_dot(a + b, a + b))
    return math.pi / 2 - 2 * np.arctan2(apart, together)[..., 0]
