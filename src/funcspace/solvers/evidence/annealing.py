"""Annealed importance sampling over the hidden weights, from as many starts as a target needs."""

import dataclasses
import functools
import math

import numpy as np

from funcspace.errors import InputError
from funcspace.runtime.effort import Effort
from funcspace.solvers.evidence.plan import Plan, joined
from funcspace.solvers.evidence.problem import Problem, cheaper_ways, too_large_to_anneal
from funcspace.solvers.evidence.race import lower_bound, raced
from funcspace.solvers.evidence.starts import Start
from funcspace.solvers.evidence.survey import Survey
from funcspace.solvers.evidence.tally import Goal, Sampled, Tally, extended, total
from funcspace.solvers.evidence.tuning import Budget, Tuner

# A mode is dropped if its share of Z is under so much of the error, and under a fixed share.
NEGLIGIBLE, MAX_NEGLIGIBLE = 0.05, 0.003
BLOCK_CHAINS = 16  # from each stratum: a whole number of groups, in float32 and in float64


def annealed(
    problem: Problem, goal: Goal, effort: Effort, survey: Survey | None = None, target: int = 0
) -> list[Sampled]:
    """Anneal for one target, and return the sums at each beta.

    The betas that need no start but the prior share one run.
    """
    if effort.max_draws is None and too_large_to_anneal(problem):
        raise InputError(
            f"Annealing this network on {problem.examples:,} rows would take hours. "
            f"{cheaper_ways(problem)} To try all the same, set max_draws."
        )
    survey = survey or Survey(problem, effort.streams.child(0))
    problem, found, plain = problem.for_target(target), {}, []
    for j, beta in enumerate(problem.betas):
        if starts := survey.starts(target, j):
            alone = dataclasses.replace(problem, betas=(beta,))
            (found[beta],) = _from_starts(alone, starts, goal, effort.part(2, j))
        else:
            plain.append(beta)
    if plain:
        together = dataclasses.replace(problem, betas=tuple(plain))
        found |= zip(
            plain, _from_starts(together, [survey.prior], goal, effort.part(1)), strict=True
        )
    return [found[beta] for beta in problem.betas]


def _from_starts(
    problem: Problem, starts: list[Start], goal: Goal, effort: Effort
) -> list[Sampled]:
    budget = Budget(effort.max_draws)
    tuners = [Tuner(problem, start, goal, budget, effort.part(k)) for k, start in enumerate(starts)]
    negligible = min(NEGLIGIBLE * goal.relative_error, MAX_NEGLIGIBLE)
    strata = raced(tuners, negligible)
    runs = [stratum.tuner.run_in_earnest() for stratum in strata]
    if len(strata) == 1:
        plan, chains = strata[0].tuner.plan, len(runs[0].log_weights)
        done = chains // plan.target.lanes
        most = done + int(budget.left / budget.price(plan, plan.target.lanes))
        tally = extended(runs[0].tally, plan, done, most, goal, effort.runner)
    else:
        parts = [(stratum.tuner.plan, stratum.low, stratum.high) for stratum in strata]
        block = functools.partial(_stratified, parts)
        price = sum(budget.price(plan, BLOCK_CHAINS) for plan, _, _ in parts)
        done = min(len(run.log_weights) for run in runs) // BLOCK_CHAINS or 1
        most = done + int(budget.left / price)
        tally = total(effort.runner.map(block, range(done), "Annealing"))
        tally = extended(tally, block, done, most, goal, effort.runner)
    if len(tuners) == 1:
        return [Sampled(tally.at(j)) for j in range(len(problem.betas))]
    # A start that could not be tried may hide a mode of any mass.
    floors = [math.inf if tuner.trial is None else lower_bound(tuner.trial) for tuner in tuners]
    return [Sampled(tally.at(0), max(floors), negligible if len(strata) < len(tuners) else 0.0)]


def _stratified(parts: list[tuple[Plan, float, float]], index: int) -> Tally:
    """Run chains from every stratum. One draw is the sum of a chain from each."""
    log_weights, values = [], []
    for plan, low, high in parts:
        groups = BLOCK_CHAINS // plan.target.lanes
        run = joined([plan.run(index * groups + group) for group in range(groups)])
        own = (low <= run.log_fits) & (run.log_fits < high)
        log_weights.append(np.where(own[:, None], run.log_weights, -1e300)[..., None])
        values.append(run.values)
    together = np.logaddexp.reduce(log_weights)
    shares = np.exp(np.maximum(log_weights, -1e300) - np.maximum(together, -1e300))
    return Tally.of(together, (shares[:, None] * values).sum(axis=0))
