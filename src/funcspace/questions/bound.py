"""How well a machine must generalise, given how probable it finds the labels."""

import dataclasses
import math
from typing import Any

from funcspace import checks
from funcspace.data.targets import Targets
from funcspace.errors import InputError, shown
from funcspace.estimate import Estimate
from funcspace.machines.circuit import Circuit
from funcspace.machines.network import Network
from funcspace.questions.arguments import checked_machine, checked_rows
from funcspace.questions.log_probability import log_probability
from funcspace.runtime.streams import Seed

DEFAULT_ERROR = 5e-4  # of the bound
MAX_LOG_ERROR = 0.25  # nats; beyond this, the error bar of a logarithm is itself unsure


@dataclasses.dataclass(frozen=True, repr=False, kw_only=True)
class Bound(Estimate):
    """A bound on the test error, with the log P(labels) and the delta that it rests on."""

    log_probability: Estimate
    delta: float


def bound(
    machine: Network | Circuit,
    x: Any,
    y: Any,
    delta: float = 0.05,
    *,
    compared: int = 1,
    error: float | None = None,
    max_draws: int | None = None,
    rng: Seed = None,
    threads: int | None = None,
    executor: Any = None,
) -> Bound:
    """Return the PAC-Bayes bound on the test error of two-class labels.

    With probability 1 − delta over the draw of the m rows, the machines that reproduce their
    labels have a mean test error below 1 − exp(−(−log P + log(2m/delta)) / (m − 1))
    (Valle-Pérez, Camargo and Louis 2019). The machine must be chosen before the labels are seen.

    Args:
        compared: If the machine is the best of a list fixed beforehand, the length of that list.
        error: The standard error to reach in the bound.
    """
    delta = checked_delta(delta) / checks.integer("compared", compared, 1, 10**100)
    (rows,) = checked_rows(checked_machine(machine), x=x)
    targets = Targets.checked(y, len(rows), "classification")
    assert targets.classes is not None
    if len(targets.classes) > 2:
        raise InputError(
            f"The bound needs two classes, but y has {len(targets.classes):,}: "
            f"{shown(targets.classes.tolist())}. Set one against the rest, or ask predict for "
            "the leave-one-out error."
        )
    wanted = DEFAULT_ERROR if error is None else checks.positive("error", error)
    log_error = min(wanted * max(len(rows) - 1, 1), MAX_LOG_ERROR)
    effort = {"max_draws": max_draws, "rng": rng, "threads": threads, "executor": executor}
    log_p = log_probability(machine, targets.bits(), x, depths=None, error=log_error, **effort)
    return pac_bayes(log_p, len(rows), delta)


def checked_delta(delta: Any) -> float:
    if not 0 < (value := checks.number("delta", delta)) < 1:
        raise InputError(
            f"delta is a chance of failure between 0 and 1, such as 0.05, not {value:g}."
        )
    return value


def pac_bayes(log_p: Estimate, rows: int, delta: float) -> Bound:
    """Turn log P(labels) on some rows into the bound."""

    def bound_at(log_probability: float) -> float:
        if rows == 1:
            return 1.0
        return -math.expm1((log_probability - math.log(2 * rows) + math.log(delta)) / (rows - 1))

    value = bound_at(log_p.value)
    stderr = (1 - value) * log_p.stderr / (rows - 1) if value < 1 else 0.0
    lower = upper = None
    if log_p.is_range and value < 1:
        upper, lower = map(bound_at, log_p.span())
        value = upper  # no smaller bound is known to hold
    useless = "no better than guessing" if value >= 0.5 else ""
    note = "; ".join(filter(None, [useless, log_p.note]))
    method = f"PAC-Bayes, from {log_p.method}"
    fields = value, stderr, method, log_p.kind, note, log_p.converged
    return Bound(*fields, lower=lower, upper=upper, log_probability=log_p, delta=delta)
