"""The chance of labels on rows of data, where rounding can decide the answer.

The float64 field comes first. What its rounding spoils, and what it calls impossible without a
proof, is asked again of a field in more digits, or marked as hidden if that would take too long.
"""

import dataclasses
import math
import sys
from collections.abc import Callable

import numpy as np

from funcspace.machines.network import Network
from funcspace.numerics.distinct import distinct_rows
from funcspace.numerics.neighbours import close_pairs
from funcspace.runtime.blas import single_threaded_blas
from funcspace.solvers import precise
from funcspace.solvers.kernels.layers import Layers
from funcspace.solvers.kernels.pairs import Pairs
from funcspace.solvers.orthants.field import ROUNDING, SMALLEST_GAP, Field, field_of_vectors
from funcspace.solvers.orthants.proofs import is_proved
from funcspace.solvers.orthants.results import EXACT, hide

EPSILON = sys.float_info.epsilon
SLIP = 4 * EPSILON  # how far rounding moves a row's unit vector
GARBLED = 1e-5  # a slip of this share of the rows' spread is not worth solving for
NEAR, NARROW = 1e-6, 1e-3  # a distance of rows, and a spread, that call for a look at the layers
LEAST_ANGLE = 0.03  # between close rows, as a share of their distance
EXACT_ERROR = 1e-7  # nats
FAINTEST = 1e-60  # the least spread of a mode that the samplers can work with
# Under a smooth activation, ordinary rows often have labels that need faint detail. Those are
# improbable in any case, and a ranking meets them for many machines, so they get little work.
DETAIL_WORK = 1e5

Solver = Callable[[Field, np.ndarray], np.ndarray]


def solve_on_rows(
    network: Network, rows: np.ndarray, field: Field, bits: np.ndarray, error: float, solve: Solver
) -> tuple[np.ndarray, Field]:
    """Return a RESULT for each row of bits, and the field that explains the impossible ones."""
    field = dataclasses.replace(field, slip=_slip(network, rows, field))
    garbled = field.slip > GARBLED * field.spread
    if garbled and (better := _precise_field(network, rows, field, precise.MAX_WORK)):
        return _judged(network, rows, better, bits, error, solve)[0], better
    results, unproved = _judged(network, rows, field, bits, error, solve)
    if garbled or not (spoilt := results["hidden"].copy()).any():
        return results, field
    ordinary = network.phi.traits.degree is None and field.spread >= NARROW and not unproved
    better = _precise_field(network, rows, field, DETAIL_WORK if ordinary else precise.MAX_WORK)
    if better is None:
        return results, field
    results[spoilt] = _judged(network, rows, better, bits[spoilt], error, solve)[0]
    return results, better


def _judged(
    network: Network, rows: np.ndarray, field: Field, bits: np.ndarray, error: float, solve: Solver
) -> tuple[np.ndarray, bool]:
    """Solve and mark what rounding spoils. Also tell if an impossibility lacked its proof."""
    results = solve(field, bits)
    possible = results["value"] > -np.inf
    hide(results, np.where(possible, _bias(field, results), 0), _allowed(results, error))
    # A user's function cannot be worked out in more digits, so its traits must answer for it.
    trusted = not (network.phi.traits.compiled or precise.is_linear(network))
    if trusted and field.slip <= GARBLED * field.spread and _least_distance(rows) > NEAR:
        return results, False
    with single_threaded_blas():
        lost = [
            f for f in np.flatnonzero(~possible) if not is_proved(network, rows, field, bits[f])
        ]
    if lost:
        results[lost] = solve(_unmerged(field), bits[lost])
        hide(results, np.where(np.isin(np.arange(len(bits)), lost), np.inf, 0), error)
    return results, bool(lost)


def _allowed(results: np.ndarray, error: float) -> np.ndarray:
    """Return the bias that each result can bear: one that its stderr hides, if it has one."""
    return np.where(results["method"] == EXACT, EXACT_ERROR, error / 3)


def _bias(field: Field, results: np.ndarray) -> np.ndarray:
    """Return what the field's rounding may do to each log P, to first order."""
    sharpness = results["sharpness"]
    bias = sharpness * field.noise + np.sqrt(sharpness) * field.slip
    exact = results["method"] == EXACT
    if exact.any() and 1 < len(field.factor) <= 4:
        # P is a sum of angles. Noise moves the least of them by its share of that one's square.
        least = np.linalg.svd(field.factor, compute_uv=False)[-1]
        moved = field.slip + field.noise / max(least, math.sqrt(field.noise), FAINTEST)
        moved += math.sqrt(field.doubt) * (field.factor.shape[1] < len(field.factor))
        log_share = np.minimum(field.log_shrink - results["value"], -math.log(FAINTEST))
        bias = np.where(exact, moved * np.exp(log_share), bias)
    return bias


def _slip(network: Network, rows: np.ndarray, field: Field) -> float:
    """Return how far rounding may have moved a row of the factor.

    Layers that draw close rows together, or pull them apart, do the same to their rounding.
    """
    log_slip = math.log(SLIP) - field.log_shrink
    narrow, may_part = field.spread < NARROW, network.phi.traits.degree != 1
    if network.depth > 1 and (narrow or may_part):
        distance = _least_distance(rows)
        if narrow or distance < NEAR:
            most = max(field.spread / (LEAST_ANGLE * distance), 1.0)  # rows part no further
            log_slip += min(_log_growth(network, rows) / 2, math.log(most))
    return math.exp(min(log_slip, 0))


def _least_distance(rows: np.ndarray) -> float:
    distances = close_pairs(rows)[2]
    return float(distances[distances > 0].min(initial=1))


def _log_growth(network: Network, rows: np.ndarray) -> float:
    """Return the log of the factor by which the layers multiply a small gap."""
    return float(
        Layers.of(network, Pairs.of(network, rows).lengths, network.depth).log_growth()[-1]
    )


def _precise_field(network: Network, rows: np.ndarray, field: Field, work: float) -> Field | None:
    first, group = distinct_rows(rows)
    factor = precise.PreciseFactor.whole(
        network,
        rows[first],
        least_rank=_least_rank(network, rows[first], field),
        log_shrink=field.log_shrink,
        work=work,
    )
    if factor is None:
        return None
    vectors, log_shrink = factor.correlation_factor(math.sqrt(SMALLEST_GAP))
    if (vectors[factor.pivots].diagonal() < FAINTEST).any():
        return None
    with single_threaded_blas():
        return dataclasses.replace(field_of_vectors(vectors[group]), log_shrink=log_shrink)


def _least_rank(network: Network, rows: np.ndarray, field: Field) -> int:
    """Return a rank that the kernel of distinct rows surely has."""
    traits = network.phi.traits
    polynomial = network.depth == 1 or isinstance(traits.powers, tuple)
    if network.sigma_b and not polynomial:
        return len(rows)
    return 1 if field.slip > GARBLED * field.spread else field.factor.shape[1]


def _unmerged(field: Field) -> Field:
    """Return the field with every live row on its own, and in doubt, so that any signs can be."""
    alive = field.source >= 0
    factor = (field.factor[field.source] * field.flip[:, None])[alive]
    source = np.where(alive, np.cumsum(alive) - 1, -1)
    doubt = ROUNDING * max(field.spread**2, SMALLEST_GAP)
    return Field(factor, source, np.ones(len(source)), field.log_shrink, doubt)
