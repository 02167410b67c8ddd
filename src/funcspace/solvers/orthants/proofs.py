"""Proof that labels are impossible, which rounding cannot fake.

They are impossible if and only if a combination of the signed fields with positive weights is
always zero (Gordan's theorem). Floats find such a combination. It is a proof if its rows are
dependent in exact arithmetic, and its weights are too large to owe their signs to rounding.
"""

import numpy as np

from funcspace.machines.network import Network
from funcspace.numerics.distinct import distinct_rows
from funcspace.solvers.orthants.field import Field
from funcspace.solvers.precise import PreciseFactor, greatest_rank

NO_WEIGHT = 1e-10  # of weights that sum to 1
CLEAR_SIGN = 1e-13  # the error of an orthonormal basis, with a margin


def is_proved(network: Network, rows: np.ndarray, field: Field, bits: np.ndarray) -> bool:
    """Tell whether the bits, which the rounded field cannot have, are truly impossible."""
    wrong = np.flatnonzero(field.bits(field.signs(bits[None]))[0] != bits)
    if (field.source[wrong] < 0).any():
        return True  # a variance is followed by its logarithm, so only a true zero is zero
    if wrong.size:
        _, group = distinct_rows(rows)
        if len(np.unique(2 * group + bits)) > group.max() + 1:
            return True  # equal rows with different labels
        return _are_dependent(network, rows[[field.leaders[field.source[wrong[0]]], wrong[0]]])
    support = _vanishing_combination(field, field.signs(bits[None])[0])
    return support is not None and _are_dependent(network, rows[field.leaders[support]])


def _are_dependent(network: Network, rows: np.ndarray) -> bool:
    if greatest_rank(network, rows) < len(rows):
        return True
    factor = PreciseFactor.whole(network, rows, least_rank=len(rows) - 1)
    return factor is not None and len(factor.pivots) < len(rows)


def _vanishing_combination(field: Field, signs: np.ndarray) -> np.ndarray | None:
    """Return signed rows that have one null vector, if it is clearly positive."""
    from scipy.optimize import nnls

    basis, upper = np.linalg.qr(field.factor)
    basis *= (signs / np.linalg.norm(basis, axis=1))[:, None]
    system = np.vstack([basis.T, np.ones(len(basis))])
    try:
        weights, _ = nnls(system, np.eye(len(system))[-1])
    except RuntimeError:  # it ran out of steps
        return None
    support = np.flatnonzero(weights > NO_WEIGHT)
    if len(support) < 2:
        return None
    left, values, _ = np.linalg.svd(basis[support])
    null = left[:, -1] * np.sign(left[0, -1])
    error = CLEAR_SIGN + field.slip / abs(upper.diagonal()).min()
    return support if null.min() * values[len(support) - 2] > error else None
