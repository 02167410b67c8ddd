"""Which machines suit some data best."""

from typing import Any

from funcspace import checks
from funcspace.errors import InputError
from funcspace.questions.arguments import warn_if_unconverged
from funcspace.questions.criteria import Criterion, chosen_criterion
from funcspace.questions.grids import by_family, checked_machines
from funcspace.questions.ranking import Ranked, Ranking, placed
from funcspace.questions.tune import checked_tunable, tuned
from funcspace.runtime.effort import Effort
from funcspace.runtime.streams import Seed
from funcspace.solvers.kernels.layers import VarianceError

FAMILY_BYTES = 2**29  # for the kernels of the depths that share a pass through the layers
SIDE_BY_SIDE = 1000  # up to this many rows threads take a family each, and above it share one
ROUGH_ERROR, FINE_ERROR = 0.3, 0.1  # nats: for every machine, and for those that might be first
MAX_REFINED = 8


def rank(
    machines: Any,
    x: Any,
    y: Any,
    *,
    task: str = "auto",
    measure: str = "auto",
    beta: float | None = None,
    tune: bool = False,
    error: float | None = None,
    max_draws: int | None = None,
    rng: Seed = None,
    threads: int | None = None,
) -> Ranking:
    """Return the machines in order of their evidence on rows x with targets y.

    Two classes are ranked by log P(labels). More classes, or numbers, are ranked by the Gaussian
    evidence of one-hot or standardised targets. `ranking.measure` says which.

    Args:
        machines: A list; a grid such as {"depth": [2, 3], "activation": ["relu", "tanh"]}; or
            None for a grid that spans common practice.
        task: "classification" or "regression", if y's values should not decide.
        measure: "gaussian" uses the Gaussian evidence for two classes too, which is far cheaper.
        beta: A fixed noise precision for the Gaussian evidence; by default each machine's best.
        tune: First fit each machine's sigma_w and sigma_b by evidence.
        error: The standard error of each sampled evidence. By default it is 0.3 nat, and 0.1 for
            the machines that might be first.
    """
    listed = checked_machines(machines)
    effort = Effort.checked(error, max_draws, rng, threads)
    criterion, notes = chosen_criterion(x, y, task, measure, beta)
    for machine in listed:
        criterion.check(checked_tunable(machine) if checks.flag("tune", tune) else machine)
    if tune:
        # Machines that differ only in what is tuned would climb to the same place.
        starts = list({own.replace(sigma_w=1, sigma_b=0): own for own in listed[::-1]}.values())
        entries = _map(
            lambda own, part: tuned(own, criterion, part), starts[::-1], criterion, effort
        )
        notes.append("sigma_w and sigma_b were fitted to these targets, so no bound holds.")
    else:
        entries = _scored(listed, criterion, effort, notes)
    warn_if_unconverged(entry.evidence for entry in entries)
    return Ranking(placed(entries), criterion.name, bool(tune), tuple(notes))


def _scored(
    machines: list[Any], criterion: Criterion, effort: Effort, notes: list[str]
) -> list[Ranked]:
    def score(family: list[Any], part: Effort) -> list[Ranked]:
        try:
            return criterion.scores(family, part)
        except VarianceError:  # the shallower ones may still be in range
            return score(family[:-1], part) if len(family) > 1 else []

    families = by_family(machines, max(1, FAMILY_BYTES // (8 * len(criterion.x) ** 2)))
    rough = effort.part(0, error=effort.error or ROUGH_ERROR)
    found = {own.machine: own for row in _map(score, families, criterion, rough) for own in row}
    if lost := [machine for machine in machines if machine not in found]:
        reason = f"{len(lost):,} machine(s) whose variance leaves the range of floats"
        if not found:
            raise InputError(f"There are only {reason}. Use a smaller depth, sigma_w or rows.")
        notes.append(f"Left out {reason}, such as: {lost[0].describe()}")
    if effort.error is None:
        close = [[entry.machine] for entry in _contenders(list(found.values()))]
        again = _map(score, close, criterion, effort.part(1, error=FINE_ERROR))
        found |= {entry.machine: entry for (entry,) in again}
    return [found[machine] for machine in machines if machine in found]


def _contenders(entries: list[Ranked]) -> list[Ranked]:
    """Return the sampled entries that might be first. Fresh draws also undo the winner's luck."""
    leaders = sorted(entries, key=lambda entry: -entry.evidence.value)[:MAX_REFINED]
    top = leaders[0].evidence
    return [
        entry
        for entry in leaders
        if (own := entry.evidence).converged
        and own.stderr > FINE_ERROR
        and top.value - own.value < 3 * (top.stderr + own.stderr)
    ]


def _map(task: Any, items: list[Any], criterion: Criterion, effort: Effort) -> list[Any]:
    """Return task(item, its own effort) for each item."""

    def run(index: int) -> Any:
        return task(items[index], effort.part(index))

    if len(criterion.x) <= SIDE_BY_SIDE and len(items) >= effort.runner.threads:
        return list(effort.runner.map(run, range(len(items)), "Ranking"))
    results = []
    with effort.runner.progress("Ranking") as bar:
        for index in range(len(items)):
            results.append(run(index))
            bar.update(len(results) / len(items))
    return results
