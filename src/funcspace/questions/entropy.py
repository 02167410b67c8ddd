"""The entropy of the functions that a machine computes."""

from collections.abc import Iterable
from typing import Any, overload

from funcspace import checks
from funcspace.boolean.patterns import MAX_VARIABLES
from funcspace.estimate import Estimate
from funcspace.machines.circuit import Circuit
from funcspace.machines.network import Network
from funcspace.questions.arguments import checked_depths, checked_machine, warn_if_unconverged
from funcspace.questions.routes import by_depth
from funcspace.runtime.effort import Effort
from funcspace.runtime.streams import Seed

ERROR_PER_PATTERN = 0.002


@overload
def entropy(
    machine: Network | Circuit, n: int, *, depths: None = None, **effort: Any
) -> Estimate: ...
@overload
def entropy(
    machine: Network | Circuit, n: int, *, depths: Iterable[int], **effort: Any
) -> list[Estimate]: ...
def entropy(  # type: ignore[misc]
    machine: Network | Circuit,
    n: int,
    *,
    depths: Iterable[int] | None = None,
    error: float | None = None,
    max_draws: int | None = None,
    rng: Seed = None,
    threads: int | None = None,
    executor: Any = None,
) -> Estimate | list[Estimate]:
    """Return the total entropy, in nats, of the distribution over functions of n variables.

    The standard `error` to reach is 0.002 · 2ⁿ by default. The other keywords are those of
    `distribution`.
    """
    wanted = checked_depths(checked_machine(machine), depths)
    n = checks.integer("n", n, 1, MAX_VARIABLES)
    error = ERROR_PER_PATTERN * 2**n if error is None else error
    effort = Effort.checked(error, max_draws, rng, threads, executor)
    answers = by_depth(
        machine, wanted, "entropy", lambda solver, m, d: solver.entropies(m, n, d, effort)
    )
    warn_if_unconverged(answers)
    return answers[0] if depths is None else answers
