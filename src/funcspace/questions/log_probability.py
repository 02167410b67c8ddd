"""The probability of chosen functions, or of labels on chosen rows."""

from collections.abc import Iterable
from typing import Any, overload

import numpy as np

from funcspace.boolean.function import BooleanFunction, table_bits
from funcspace.boolean.labels import two_class_bits
from funcspace.boolean.patterns import Labelled, spin_patterns
from funcspace.boolean.spins import in_one_convention
from funcspace.errors import InputError, shown
from funcspace.estimate import Estimate
from funcspace.machines.circuit import Circuit
from funcspace.machines.network import Network
from funcspace.questions.arguments import (
    checked_depths,
    checked_machine,
    checked_rows,
    warn_if_unconverged,
)
from funcspace.questions.routes import by_depth
from funcspace.runtime.effort import Effort
from funcspace.runtime.streams import Seed


@overload
def log_probability(
    machine: Network | Circuit, f: Any, x: Any = None, *, depths: None = None, **more: Any
) -> Estimate: ...
@overload
def log_probability(
    machine: Network | Circuit, f: Any, x: Any = None, *, depths: Iterable[int], **more: Any
) -> list[Estimate]: ...
def log_probability(  # type: ignore[misc]
    machine: Network | Circuit,
    f: Any,
    x: Any = None,
    *,
    n: int | None = None,
    depths: Iterable[int] | None = None,
    error: float | None = None,
    max_draws: int | None = None,
    rng: Seed = None,
    threads: int | None = None,
    executor: Any = None,
) -> Estimate | list[Estimate]:
    """Return the natural logarithm of the probability that the machine computes f.

    An impossible function gives −inf, with the reason in the estimate's `note`.

    Args:
        f: A table (`?` leaves a pattern open), an expression or an array of outputs. With `x`,
            the two-class labels of its rows.
        x: Rows on which to ask, in place of all patterns.
        n: The number of variables, for an expression that does not use the last one.
        error: The standard error to reach, in nats; by default 0.01 up to 1,024 patterns and 0.05
            above. A machine that must be drawn, such as a finite one, has 0.01 up to 32 patterns
            and 0.1 above.

    The other keywords are those of `distribution`.
    """
    effort = Effort.checked(error, max_draws, rng, threads, executor)
    answers = [row[0] for row in _solve(machine, [f], x, n, depths, effort)]
    warn_if_unconverged(answers)
    return answers[0] if depths is None else answers


def log_probabilities(
    machine: Network | Circuit,
    functions: Iterable[Any],
    x: Any = None,
    *,
    n: int | None = None,
    depths: Iterable[int] | None = None,
    error: float | None = None,
    max_draws: int | None = None,
    rng: Seed = None,
    threads: int | None = None,
    executor: Any = None,
) -> list[Any]:
    """Return `log_probability` for each function, sharing the work between them.

    With `depths`, the result holds one such list per depth.
    """
    if isinstance(functions, str) or not isinstance(functions, Iterable):
        raise InputError(f"functions must be a list of functions, got {shown(functions)}.")
    effort = Effort.checked(error, max_draws, rng, threads, executor)
    answers = _solve(machine, in_one_convention(functions), x, n, depths, effort)
    warn_if_unconverged(estimate for row in answers for estimate in row)
    return answers[0] if depths is None else answers


def _solve(
    machine: Any, functions: list[Any], x: Any, n: int | None, depths: Any, effort: Effort
) -> list[list[Estimate]]:
    wanted = checked_depths(checked_machine(machine), depths)
    if not functions:
        return [[] for _ in wanted]
    if x is not None and n is not None:
        raise InputError("Give either n or x, not both.")
    problem = _on_patterns(functions, n) if x is None else _on_rows(machine, functions, x)
    return by_depth(
        machine,
        wanted,
        "log_probability",
        lambda solver, m, d: solver.log_probabilities(m, problem, d, effort),
    )


def _on_patterns(functions: list[Any], n: int | None) -> Labelled:
    parsed = [BooleanFunction(function, n) for function in functions]
    n = max(function.n for function in parsed)
    if n == 0:
        raise InputError("A function needs at least one variable. Give n, or a longer table.")
    # An expression that stops short of the last variable is read again, with all of them.
    pairs = zip(parsed, functions, strict=True)
    bits = [(f if f.n == n else BooleanFunction(given, n)).bits for f, given in pairs]
    return Labelled(spin_patterns(n), np.array(bits), n)


def _on_rows(machine: Network | Circuit, labellings: list[Any], x: Any) -> Labelled:
    (rows,) = checked_rows(machine, x=x)
    bits = []
    for given in labellings:
        as_text = isinstance(given, str | BooleanFunction)
        labels = table_bits(str(given)) if as_text else two_class_bits(given)
        if labels is None or labels.shape != (len(rows),):
            raise InputError(
                f"x has {len(rows)} rows and needs as many labels, got {shown(given)}."
            )
        bits.append(labels)
    return Labelled(rows, np.array(bits))
