"""A short formula for a truth table.

The search expands a function on one variable at a time and uses the freedom that earlier terms
leave, as in the irredundant covers of Minato and Morreale. Sets of patterns are Python integers,
with bit g for pattern g. A variable is known by its step, the power of two that it adds to g, and
a set that does not involve it holds only patterns where it is false.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

# Longer formulas are past what the parser takes.
MAX_LITERALS = 8000
MAX_WORK = 2**31  # literals times patterns
ALL_VARIABLES_UP_TO = 4  # the search is wider for functions of few variables
ALL_FORMS_UP_TO = 6
BEST_VARIABLE_UP_TO = 12

Steps = tuple[int, ...]


class Term(NamedTuple):
    """A formula, its outermost operator, and the patterns on which it is true."""

    literals: int
    text: str
    operator: str
    true: int


class _TooLongError(Exception):
    pass


def short_formula(bits: np.ndarray, most: int = MAX_LITERALS) -> str | None:
    """Return a formula of at most so many literals, or None if the search finds none."""
    n = len(bits).bit_length() - 1
    most = min(most, MAX_WORK >> n)
    on = int.from_bytes(np.packbits(bits, bitorder="little").tobytes(), "little")
    steps = tuple(1 << k for k in reversed(range(n)))
    off = on ^ _everything(steps)
    steps, on, off = _without_idle(steps, on, off)
    forms = (_Search.sum_form, _Search.product_form, _Search.parity_form)
    best = None
    for chosen in [forms] if len(steps) <= ALL_FORMS_UP_TO else [(form,) for form in forms]:
        with contextlib.suppress(_TooLongError):
            found = _Search(n, chosen, len(steps) <= ALL_VARIABLES_UP_TO, most).best(steps, on, off)
            best, most = found.text, found.literals - 1
    return best


@functools.lru_cache(maxsize=512)
def _everything(steps: Steps) -> int:
    return functools.reduce(lambda patterns, step: patterns | patterns << step, steps[::-1], 1)


def _halves(steps: Steps, step: int, on: int, off: int) -> tuple[Steps, int, int, int, int]:
    """Return the other variables, then both sets where this one is false and where it is true."""
    rest = tuple(other for other in steps if other != step)
    low = _everything(rest)
    return rest, on & low, off & low, on >> step & low, off >> step & low


def _without_idle(steps: Steps, on: int, off: int) -> tuple[Steps, int, int]:
    for step in steps:
        rest, on0, off0, on1, off1 = _halves(steps, step, on, off)
        if not (on0 & off1 or on1 & off0):
            steps, on, off = rest, on0 | on1, off0 | off1
    return steps, on, off


def _influence(steps: Steps, on: int, off: int, step: int) -> int:
    _, on0, off0, on1, off1 = _halves(steps, step, on, off)
    return (on0 & off1 | on1 & off0).bit_count()


def _widened(term: Term, *steps: int) -> Term:
    """Return a term as one of more variables."""
    true = functools.reduce(lambda patterns, step: patterns | patterns << step, steps, term.true)
    return Term(term.literals, term.text, term.operator, true)


def _joined(operator: str, left: Term, right: Term) -> Term:
    for constant, other in ((left, right), (right, left)):
        if constant.text == ("1" if operator == "&" else "0"):
            return other
        if not constant.literals and operator != "^":
            return constant
    a, b = left.true, right.true
    true = a & b if operator == "&" else a | b if operator == "|" else a ^ b
    texts = [t.text if t.operator in ("", operator) else f"({t.text})" for t in (left, right)]
    return Term(left.literals + right.literals, f" {operator} ".join(texts), operator, true)


class _Search:
    """Finds terms that are true on the patterns `on` and false on the patterns `off`."""

    def __init__(self, n: int, forms: tuple[Callable[..., Term], ...], wide: bool, most: int):
        self.n, self.forms, self.wide, self.most = n, forms, wide, most
        self.known: dict[tuple[Steps, int, int], Term] = {}

    def best(self, steps: Steps, on: int, off: int) -> Term:
        if not (on and off):
            return Term(0, "1", "", _everything(steps)) if on else Term(0, "0", "", 0)
        if (steps, on, off) not in self.known:
            needed, *sets = _without_idle(steps, on, off)
            term = min(self._candidates(needed, *sets), key=lambda t: (t.literals, len(t.text)))
            self.known[steps, on, off] = _widened(term, *set(steps).difference(needed))
        term = self.known[steps, on, off]
        if term.literals > self.most:
            raise _TooLongError
        return term

    def _candidates(self, steps: Steps, on: int, off: int) -> Iterator[Term]:
        simple = self._peeled(steps, on, off) or self._majority(steps, on, off)
        if simple is not None:
            yield simple
            return
        chosen = steps if self.wide else steps[:1]
        if not self.wide and len(steps) <= BEST_VARIABLE_UP_TO:
            chosen = (max(steps, key=functools.partial(_influence, steps, on, off)),)
        found = False
        for step in chosen:
            for form in self.forms:
                with contextlib.suppress(_TooLongError):
                    yield form(self, step, *_halves(steps, step, on, off))
                    found = True
        if not found:
            raise _TooLongError

    def _literal(self, step: int, rest: Steps, positive: object) -> Term:
        name, low = f"x{self.n + 1 - step.bit_length()}", _everything(rest)
        return Term(1, name, "", low << step) if positive else Term(1, f"~{name}", "", low)

    def _part(self, step: int, rest: Steps, on: int, off: int) -> Term:
        return _widened(self.best(rest, on, off), step)

    def _peeled(self, steps: Steps, on: int, off: int) -> Term | None:
        """Return one literal joined to a function of the other variables, if that will do."""
        for step in steps:
            rest, on0, off0, on1, off1 = _halves(steps, step, on, off)
            for operator, positive, fits, inner in (
                ("&", True, not on0, (on1, off1)),
                ("&", False, not on1, (on0, off0)),
                ("|", True, not off1, (on0, off0)),
                ("|", False, not off0, (on1, off1)),
                ("^", True, not (on0 & on1 or off0 & off1), (on0 | off1, off0 | on1)),
            ):
                if fits:
                    literal = self._literal(step, rest, positive)
                    return _joined(operator, literal, self._part(step, rest, *inner))
        return None

    def _majority(self, steps: Steps, on: int, off: int) -> Term | None:
        """Return a vote among literals, with constants to shift its threshold, if that will do."""
        literals = []
        for step in steps:
            rest, on0, off0, on1, off1 = _halves(steps, step, on, off)
            if on0 & off1 and on1 & off0:
                return None
            literals.append(self._literal(step, rest, on1 & off0))
        at_least = [_everything(steps)] + [0] * len(steps)
        for literal in literals:
            for votes in range(len(steps), 0, -1):
                at_least[votes] |= at_least[votes - 1] & literal.true
        for votes, true in enumerate(at_least):
            if true & on == on and not true & off:
                spare = 2 * votes - 1 - len(steps)
                names = [literal.text for literal in literals] + ["0"] * spare + ["1"] * -spare
                return Term(len(names), f"maj({', '.join(names)})", "", true)
        return None

    def sum_form(self, step: int, rest: Steps, on0: int, off0: int, on1: int, off1: int) -> Term:
        """Return (x & high) | (~x & low) | shared."""
        high, low = (
            self._part(step, rest, on1 & off0, off1),
            self._part(step, rest, on0 & off1, off0),
        )
        shared = self._part(step, rest, on0 & ~low.true | on1 & ~high.true, off0 | off1)
        high = _joined("&", self._literal(step, rest, True), high)
        low = _joined("&", self._literal(step, rest, False), low)
        return _joined("|", _joined("|", high, low), shared)

    def product_form(
        self, step: int, rest: Steps, on0: int, off0: int, on1: int, off1: int
    ) -> Term:
        """Return (x | low) & (~x | high) & shared."""
        low, high = self._part(step, rest, on0, off0 & on1), self._part(step, rest, on1, off1 & on0)
        shared = self._part(step, rest, on0 | on1, off0 & low.true | off1 & high.true)
        low = _joined("|", self._literal(step, rest, True), low)
        high = _joined("|", self._literal(step, rest, False), high)
        return _joined("&", _joined("&", low, high), shared)

    def parity_form(self, step: int, rest: Steps, on0: int, off0: int, on1: int, off1: int) -> Term:
        """Return (x & change) ^ low."""
        low = self._part(step, rest, on0, off0)
        differs, agrees = on1 & ~low.true | off1 & low.true, on1 & low.true | off1 & ~low.true
        change = self._part(step, rest, differs, agrees)
        return _joined("^", _joined("&", self._literal(step, rest, True), change), low)
