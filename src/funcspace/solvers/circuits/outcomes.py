"""A limit's kind, support, entropy and description, from the laws in the steps of its cycle."""

import itertools
import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from funcspace.boolean.function import BooleanFunction
from funcspace.estimate import Estimate
from funcspace.solvers.asymptotics import MAX_NAMED, LimitKind, LimitLaw
from funcspace.solvers.circuits.arithmetic import entropy_of, log_fraction
from funcspace.solvers.circuits.laws import Family

METHOD = "fixed points"
WANDERING = (
    "The chance that an output is True reaches no fixed point or short cycle: the gates' map is "
    "chaotic, or nearly so. Ask for distribution at the depths that you need."
)
AFFINE = "Parity gates without noise compute only affine functions."
CORRELATED = "All patterns share the random choice of gates, which keeps their outputs correlated."
TOO_LARGE = "Their joint law takes the full recursion, which is too large or too slow to rest here."


class Piece(NamedTuple):
    """With probability `share`, outputs are independent and True with `chances[true variables]`."""

    share: Fraction
    chances: tuple[Fraction, ...]


def of_pieces(steps: list[list[Piece]], tie: str, scale: float) -> LimitLaw:
    """Sum up a limit whose steps are mixtures of pieces that share no function.

    Args:
        tie: "odd" or "even" if each output follows that on the negated pattern.
    """
    copies = 2 if tie else 1
    faces = list(dict.fromkeys(_face(piece.chances) for step in steps for piece in step))
    support = sum(2 ** (_open_patterns(face) // copies) for face in faces)
    if len(steps) > 1 and len(faces) == 2 and (0, 1) not in map(_sorted_pair, *faces):
        support -= 2 ** (_open_patterns(tuple(map(min, *faces))) // copies)
    entropy = sum(_piece_entropy(piece, copies) for step in steps for piece in step) / len(steps)
    random = {p for piece in steps[0] for p in piece.chances if 0 < p < 1}
    even = random <= {Fraction(1, 2)} and len({piece.share for piece in steps[0]}) == 1
    functions = []
    if support <= MAX_NAMED:
        ordered = [_face(step[0].chances) for step in steps] if support == len(steps) else faces
        functions = list(dict.fromkeys(t for face in ordered for t in _tables(face, tie)))
    return LimitLaw(
        _kind(len(steps), support, even),
        _in_words(steps, tie),
        support,
        Estimate.exact(entropy, METHOD),
        tuple(functions if len(steps) > 1 else sorted(functions)),
        scale,
        len(steps),
    )


def of_families(steps: Sequence[Family], reason: str, scale: float | None) -> LimitLaw:
    """Sum up a limit whose steps are laws on the same classes of functions."""
    log_p, sizes = np.array([step.log_p for step in steps]), steps[0].sizes
    possible = np.isfinite(log_p)
    support = int(sizes[possible.any(axis=0)].sum())
    kind = _kind(len(steps), support, np.ptp(log_p[possible]) < 1e-9)
    functions = []
    if support <= MAX_NAMED:
        tables = (bits for k in np.nonzero(possible)[1].tolist() for bits in steps[0].members(k))
        functions = list(dict.fromkeys(BooleanFunction(bits).table for bits in tables))
    words = {
        "single": "The limit is a single function.",
        "uniform": f"The limit is uniform on {support:,} functions.",
        "cycle": f"The law cycles with period {len(steps)} among {support:,} functions.",
        "other": f"The limit is a law on {support:,} functions that are not equally likely.",
    }
    entropy = Estimate.exact(entropy_of(log_p, sizes) / len(steps), METHOD)
    named = tuple(functions if len(steps) > 1 else sorted(functions))
    return LimitLaw(kind, f"{words[kind]} {reason}", support, entropy, named, scale, len(steps))


def _kind(period: int, support: int, even: bool) -> LimitKind:
    if period > 1:
        return "cycle"
    return "single" if support == 1 else "uniform" if even else "other"


def _face(chances: Sequence[Fraction]) -> tuple[int, ...]:
    """Return the output for each number of true variables: 0, 1, or 2 if it is random."""
    return tuple(int(p) if p in (0, 1) else 2 for p in chances)


def _sorted_pair(a: int, b: int) -> tuple[int, int]:
    return min(a, b), max(a, b)


def _open_patterns(face: tuple[int, ...]) -> int:
    return sum(math.comb(len(face) - 1, ones) for ones, value in enumerate(face) if value == 2)


def _piece_entropy(piece: Piece, copies: int) -> float:
    n = len(piece.chances) - 1
    logs = np.array([[log_fraction(p), log_fraction(1 - p)] for p in piece.chances])
    patterns = np.array([[math.comb(n, ones) / copies] for ones in range(n + 1)])
    return float(piece.share) * (entropy_of(logs, patterns) - log_fraction(piece.share))


def _tables(face: tuple[int, ...], tie: str) -> Iterator[str]:
    bits = np.array(face, np.uint8)[np.bitwise_count(np.arange(2 ** (len(face) - 1)))]
    random = np.flatnonzero(bits == 2)
    free = random[: len(random) // 2] if tie else random
    for values in itertools.product((0, 1), repeat=len(free)):
        bits[free] = values
        if tie:
            bits[-1 - free] = bits[free] ^ (tie == "odd")
        yield BooleanFunction(bits).table


def _in_words(steps: list[list[Piece]], tie: str) -> str:
    if len(steps) > 1:
        names = (
            ["even depths", "odd depths"]
            if len(steps) == 2
            else [f"depths {d} modulo {len(steps)}" for d in range(len(steps))]
        )
        parts = [
            f"at {name}, {_piece_words(step[0].chances, tie)}"
            for name, step in zip(names, steps, strict=True)
        ]
        return f"The law cycles with period {len(steps)}: {'; '.join(parts)}."
    pieces = steps[0]
    if len(pieces) > 1:
        parts = [
            f"with probability {float(p.share):.6g}, {_piece_words(p.chances, tie)}" for p in pieces
        ]
        shown = parts if len(parts) <= 4 else [*parts[:2], "…", parts[-1]]
        return f"The limit is, {'; '.join(shown)}. {CORRELATED}"
    reason = "The chance of True tends to 0 or 1 on every pattern."
    if 2 in _face(pieces[0].chances):
        reason = "Where the chance of True rests between 0 and 1, the gates wear correlations away."
    return f"The limit is {_piece_words(pieces[0].chances, tie)}. {reason}"


def _piece_words(chances: tuple[Fraction, ...], tie: str) -> str:
    n, face = len(chances) - 1, _face(chances)
    if 2 not in face:
        return _function_words(face)
    if set(chances) == {Fraction(1, 2)}:
        return f"uniform on all {({'odd': 'self-dual ', 'even': 'even '}).get(tie, '')}functions"
    rule = {"odd": " but for f(¬x) = ¬f(x)", "even": " but for f(¬x) = f(x)", "": ""}[tie]
    words = f"a law of outputs that are independent{rule}, each True with probability "
    if len(set(chances)) == 1:
        return f"{words}{float(chances[0]):.6g}"
    if all(p * n == ones for ones, p in enumerate(chances)):
        return f"{words}t/{n} where t variables are true"
    counts = {p: [ones for ones in range(n + 1) if chances[ones] == p] for p in chances}
    parts = [f"{float(p):.6g} where {_count_words(ones)}" for p, ones in counts.items()]
    return f"{words}{', '.join(parts)} variables are true"


def _function_words(face: tuple[int, ...]) -> str:
    n, ones = len(face) - 1, [count for count, value in enumerate(face) if value]
    names = {n + 1: "the constant False", 0: "the constant True"}
    if n > 1:
        names |= {n: "the AND of all variables", 1: "the OR of all variables"}
        names |= {(n + 1) // 2: "the majority of the variables"} if n % 2 else {}
    if list(face) == sorted(face) and face.count(0) in names:
        return names[face.count(0)]
    return f"the function that is True where {_count_words(ones)} variables are true"


def _count_words(counts: list[int]) -> str:
    if len(counts) > 2 and counts[-1] - counts[0] == len(counts) - 1:
        return f"{counts[0]} to {counts[-1]}"
    return " or ".join(map(str, counts))
