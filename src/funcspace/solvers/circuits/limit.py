"""The distribution at infinite depth, from the fixed points of one and of two patterns.

Given the gates of a deep tree, its outputs on different patterns become independent. So patterns
stay correlated only through a random choice of gates whose mean outputs differ, or by parity.
"""

import collections
import contextlib
import dataclasses
import itertools
import math
from fractions import Fraction

import numpy as np

from funcspace.boolean.symmetry import MAX_LISTED
from funcspace.machines.circuit import Circuit
from funcspace.runtime.runner import Runner
from funcspace.solvers.asymptotics import LimitKind, LimitLaw, depth_scale
from funcspace.solvers.circuits import outcomes
from funcspace.solvers.circuits.exact import on_cube
from funcspace.solvers.circuits.fates import SAME, Fate, fate, noise_threshold
from funcspace.solvers.circuits.gates import is_affine, negation
from funcspace.solvers.circuits.laws import Symmetric
from funcspace.solvers.circuits.marginals import (
    exact_mixture,
    exact_noise,
    layer_weights,
    true_leaves,
    true_weights,
    weighted_sum,
)
from funcspace.solvers.circuits.pairs import pair_terms
from funcspace.solvers.circuits.parities import Parities, signed_sum
from funcspace.solvers.circuits.recursion import PERIOD, TooCostly
from funcspace.solvers.circuits.tables import layer_cost
from funcspace.solvers.circuits.ties import is_noisy, mirror_tie

MAX_ITERATED = 6000  # layers
MAX_ITERATED_TERMS = 2e11


def limit(circuit: Circuit, n: int) -> LimitLaw:
    """Return the limit of the distribution over functions of n variables."""
    threshold = noise_threshold(true_weights(exact_mixture(circuit)))
    return dataclasses.replace(_limit(circuit, n), noise_threshold=threshold)


def _limit(circuit: Circuit, n: int) -> LimitLaw:
    fates = _fates(layer_weights(circuit), circuit.inputs, n)
    if not fates:
        return LimitLaw("undecided", outcomes.WANDERING)
    if not is_noisy(circuit) and all(is_affine(table) for table, _ in circuit.gates):
        return _affine_limit(circuit, n, fates)
    period = math.lcm(*(len(found.points) for found in fates))
    slope = max(found.slope for found in fates)
    cycles = {found.points for found in fates if 0 < found.points[0] < 1}
    coupled = sorted(cycle[0] for cycle in cycles if not _is_free(circuit, cycle))
    if coupled and period > 1:
        return _iterated(circuit, n, period, None)
    if _has_correlated_pair(circuit, n, fates):
        free = [cycle for cycle in cycles if cycle[0] not in coupled]
        slope = max([slope, *(_free_slope(circuit, Fate(cycle, 0.0)) for cycle in free)])
    pairs = {(a, b): _pair_fate(circuit, a, b) for a, b in _distinct_pairs(coupled)}
    slope = max([slope, *(found.slope for found in pairs.values() if found)])
    bounds = {pair: found and found.points for pair, found in pairs.items()}
    if not _is_chain(bounds):
        return _iterated(circuit, n, period, depth_scale(slope))
    steps = [_pieces([found.at(step) for found in fates], bounds) for step in range(period)]
    return outcomes.of_pieces(steps, mirror_tie(circuit), depth_scale(slope))


def _fates(weights: tuple[Fraction, ...], inputs: str, n: int) -> list[Fate]:
    """Return the fate of patterns with 0 to n true variables; none if one has no limit."""
    fates: list[Fate] = []
    for ones in range(n + 1):
        if not (found := fate(weights, Fraction(*true_leaves(inputs, n, ones)))):
            return []
        # Orbits that meet are given one and the same cycle, to compare by equality.
        twins = (f.points for f in fates if all(abs(f.at(i) - found.at(i)) < SAME for i in (0, 1)))
        fates.append(Fate(next(twins, found.points), found.slope))
    return fates


def _is_free(circuit: Circuit, chances: tuple[Fraction, ...]) -> bool:
    """Tell whether all gates have one mean output if inputs are True with any of these chances."""
    maps = [true_weights(((table, Fraction(1)),)) for table, _ in exact_mixture(circuit)]
    means = ([weighted_sum(weights, 1 - p, p) for weights in maps] for p in chances)
    return all(max(row) - min(row) < SAME for row in means)


def _has_correlated_pair(circuit: Circuit, n: int, fates: list[Fate]) -> bool:
    """Tell whether two patterns stay random, untied, and were not independent all along."""
    tied = bool(mirror_tie(circuit))
    if (n, circuit.inputs) == (1, "literals") or (tied and (n, circuit.inputs) == (2, "negated")):
        return False
    return sum(math.comb(n, t) for t, f in enumerate(fates) if 0 < f.points[0] < 1) > 1 + tied


def _pair_weights(circuit: Circuit, low: list[Fraction], high: list[Fraction]) -> list[Fraction]:
    """Return the next cell 11 for cells (1 − s) low + s high, as weights of s^j (1 − s)^(k − j)."""
    powers, factors = pair_terms(exact_mixture(circuit), exact_noise(circuit))
    degree, total = powers.sum(axis=1).max(), 0
    lines = np.array([[*low, 1], [*high, 1]], object).T
    for row, factor in zip(powers, factors[:, 3], strict=True):
        term = np.array([factor])
        for cell in np.repeat(range(5), [*row, degree - row.sum()]):
            term = np.convolve(term, lines[cell])
        total = total + term
    return list(np.atleast_1d(total))


def _cells(a: Fraction, b: Fraction, both: Fraction) -> list[Fraction]:
    return [1 - a - b + both, b - both, a - both, both]


def _free_slope(circuit: Circuit, cycle: Fate) -> float:
    """Return the factor by which a layer shrinks a small covariance of two such patterns."""
    factor = 1.0
    for p in (Fraction(float(point)) for point in cycle.points):
        weights = _pair_weights(circuit, _cells(p, p, p * p), _cells(p, p, p * p + 1))
        factor *= float(sum(weights[1:2]) - (len(weights) - 1) * weights[0])
    return 0.0 if factor < 1e-25 else factor ** (1 / len(cycle.points))


def _distinct_pairs(chances: list[Fraction]) -> list[tuple[Fraction, Fraction]]:
    return list(itertools.combinations_with_replacement(chances, 2))


def _pair_fate(circuit: Circuit, a: Fraction, b: Fraction) -> Fate | None:
    """Return the fate of P(both True) for fixed marginals, on a scale from least to greatest."""
    least, most = max(Fraction(0), a + b - 1), min(a, b)
    weights = _pair_weights(circuit, _cells(a, b, least), _cells(a, b, most))
    binomials = [math.comb(len(weights) - 1, j) for j in range(len(weights))]
    scaled = [(w - least * c) / (most - least) for w, c in zip(weights, binomials, strict=True)]
    start = ((a * b - least) / (most - least)).limit_denominator(10**30)
    return fate(tuple(map(_tidy, scaled)), start)


def _tidy(value: Fraction) -> Fraction:
    """Undo the rounding of irrational marginals where it has blurred a simple fraction."""
    simple = value.limit_denominator(10**9)
    return simple if abs(simple - value) < SAME else value.limit_denominator(10**50)


def _is_chain(bounds: dict) -> bool:
    """Tell whether one random number decides all coupled patterns, some with the order reversed."""
    if not set(bounds.values()) <= {(0,), (1,)}:
        return False
    first = min(bounds, default=(0, 0))[0]
    return all(end[0] == (bounds[first, a] == bounds[first, b]) for (a, b), end in bounds.items())


def _pieces(chances: list[Fraction], bounds: dict) -> list[outcomes.Piece]:
    """Cut the range of that random number where a coupled pattern changes its output."""
    first = min(bounds, default=(0, 0))[0]
    rising = {b: end == (0,) for (a, b), end in bounds.items() if a == first}
    cuts = sorted({Fraction(0), Fraction(1), *(1 - p if up else p for p, up in rising.items())})
    pieces = []
    for low, high in itertools.pairwise(cuts):
        u = (low + high) / 2
        outputs = {p: Fraction(u > 1 - p if up else u < p) for p, up in rising.items()}
        if high - low > SAME * min(high, 1 - low):
            pieces.append(outcomes.Piece(high - low, tuple(outputs.get(p, p) for p in chances)))
    return pieces


def _affine_limit(circuit: Circuit, n: int, fates: list[Fate]) -> LimitLaw:
    """Follow f(x) and f(x) ⊕ f(0), whose means are the law's Fourier transform."""
    upright = tuple((t if t[0] == "0" else negation(t), w) for t, w in exact_mixture(circuit))
    inputs = "bias" if circuit.inputs in ("bias", "literals") else "plain"
    if not (changes := _fates(true_weights(upright), inputs, n)):
        return LimitLaw("undecided", outcomes.WANDERING)
    steps = []
    for step in range(math.lcm(*(len(found.points) for found in fates + changes))):
        even, odd = ([1 - 2 * found.at(step) for found in part] for part in (changes, fates))
        sums = [(signed_sum(even, size), signed_sum(odd, size)) for size in range(n + 1)]
        chances = [(e + sign * o) / 2 ** (n + 1) for e, o in sums for sign in (1, -1)]
        steps.append(Parities(n, np.array([math.log(p) if p > SAME else -np.inf for p in chances])))
    slope = max(found.slope for found in fates + changes)
    return outcomes.of_families(steps, outcomes.AFFINE, depth_scale(slope))


def _iterated(circuit: Circuit, n: int, period: int, scale: float | None) -> LimitLaw:
    """Run the exact recursion until it rests, where n allows."""
    layers = min(MAX_ITERATED, MAX_ITERATED_TERMS / layer_cost(circuit, 2**n, cube=True))
    if n <= MAX_LISTED and (steps := _resting_laws(circuit, n, period, int(layers))):
        families = [Symmetric(n, circuit.inputs, log_p) for log_p in steps]
        return outcomes.of_families(families, outcomes.CORRELATED, scale)
    if not is_noisy(circuit):
        return LimitLaw(
            "undecided", f"{outcomes.CORRELATED} {outcomes.TOO_LARGE}", depth_scale=scale
        )
    words = f"Noise keeps every function possible. {outcomes.CORRELATED} {outcomes.TOO_LARGE}"
    kind: LimitKind = "other" if period == 1 else "cycle"
    return LimitLaw(kind, words, 2**2**n, depth_scale=scale, period=period)


def _resting_laws(circuit: Circuit, n: int, period: int, layers: int) -> list[np.ndarray]:
    """Return the laws of one cycle, without the functions that fade; none if they still move."""
    stride = math.lcm(PERIOD, period)
    recent: collections.deque[np.ndarray] = collections.deque(maxlen=stride + period)
    with contextlib.suppress(TooCostly):
        for depth, log_p in enumerate(
            on_cube(circuit.at_depth(layers), n, range(layers), Runner())
        ):
            recent.append(log_p)
            if depth % period == period - 1 and len(recent) == recent.maxlen:
                before, after = np.array(list(recent)[:period]), np.array(list(recent)[-period:])
                lasting = np.isclose(before, after, rtol=0, atol=1e-10)
                if (lasting | ((after < -35) & (after < before - 0.01))).all():
                    return list(np.where(lasting, after, -np.inf))
    return []
