"""Annealed importance sampling (Neal 2001) over the hidden weights, with independent chains.

The error bar is honest only while the log weights vary little. So short trials first find a
schedule that keeps their variance low, and are then thrown away: a schedule that adapted to the
chains that it is judged by would bias them.
"""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import numpy as np

from funcspace.errors import InputError
from funcspace.runtime.effort import Effort
from funcspace.runtime.streams import Streams
from funcspace.solvers.evidence.chains import Chains
from funcspace.solvers.evidence.draws import Regression, hidden_features
from funcspace.solvers.evidence.problem import LOG_2PI, WORK, Problem
from funcspace.solvers.evidence.schedule import PILOT_MOVES, Schedule, spread
from funcspace.solvers.evidence.tally import Goal, Tally, extended, total
from funcspace.solvers.evidence.target import Target

# The variance of the log weights to aim for, and the fewest chains. A lower variance would cost
# more, and a higher one gives worse error bars. The second pair serves errors of 0.1 and up.
FINE, ROUGH = (0.3, 96), (0.45, 64)
TRIAL_CHAINS = 32
MAX_GROWTH = 10  # of a schedule from one run to the next
MAX_MOVES = 2_000_000  # per chain
SNAPSHOTS = 8


class Run(NamedTuple):
    """Some chains' tally, their log weights after each leg, and each leg's rate of acceptance."""

    tally: Tally
    log_weights: np.ndarray
    acceptance: np.ndarray


@dataclasses.dataclass(frozen=True)
class Plan:
    """All that a block needs. Calling it runs one group of chains and returns their tally."""

    target: Target
    schedule: Schedule
    betas: tuple[float, ...]
    precisions: tuple[float, ...]  # the betas, with a large number in place of infinity
    streams: Streams
    rows: Any = None  # this and the next are the goal's
    observe: Any = None

    @property
    def pause(self) -> int:
        """How many more moves chains make at each beta, to average what is observed there."""
        share = 16 if self.observe is None else 3
        moves = int(self.schedule.moves.sum()) // share // len(self.betas)
        return max(moves, 2 if self.observe is None else 2 * SNAPSHOTS)

    def __call__(self, index: int) -> Tally:
        return self.run(index).tally

    def run(self, index: int) -> Run:
        chains, schedule = Chains(self.target, self.streams.generator(index)), self.schedule
        legs, path = schedule.path()
        angles, steps = schedule.angles[legs], schedule.steps[legs]
        stops = np.searchsorted(legs, np.searchsorted(schedule.ends, self.precisions), "right")
        traces, seen = [], []
        for beta, start, stop in zip(self.betas, np.r_[0, stops], stops, strict=False):
            traces.append(chains.move(path[start:stop], angles[start:stop], steps[start:stop]))
            last = [np.full(self.pause, column[stop - 1]) for column in (path, angles, steps)]
            seen.append(self._paused(chains, beta, last, traces[-1][-1, 0]))
        trace, ends = np.concatenate(traces), np.cumsum(schedule.moves)
        acceptance = np.bincount(legs, trace[:, 1].mean(axis=1)) / schedule.moves
        log_weights, values = zip(*seen, strict=True)
        tally = Tally.of(np.stack(log_weights, axis=1)[..., None], np.stack(values, axis=2))
        return Run(tally, trace[ends - 1, 0], acceptance)

    def _paused(
        self, chains: Chains, beta: float, moves: list[np.ndarray], log_weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the chains' estimates of log Z at beta, and their observables there."""
        target, precision = self.target, moves[0][0]
        log_weights = log_weights + target.y.size / 2 * (math.log(precision) - LOG_2PI)
        if beta == math.inf:  # the rest of the way is one step
            last = hidden_features(target.network, *chains.snapshot(target.x))[-1]
            fits = Regression(last, len(target.y)).fit(target.y[None], (precision, beta))[0, :, 0]
            return log_weights + fits[:, 1] - fits[:, 0], np.zeros((1, target.lanes, 1))
        if self.observe is None:
            return log_weights, chains.move(*moves)[:, 2].mean(axis=0)[None, :, None]
        values = np.zeros(())
        for _ in range(SNAPSHOTS):
            chains.move(*(column[: self.pause // SNAPSHOTS] for column in moves))
            first, weights = chains.snapshot(self.rows)
            layers = hidden_features(target.network, first, weights)
            values = values + self.observe(layers, weights, beta) / SNAPSHOTS
        return log_weights, values


class Budget:
    """The work that is left: multiply-adds, or moves of one chain if the user gave max_draws."""

    def __init__(self, max_draws: int | None) -> None:
        self._in_moves = max_draws is not None
        self.left = max_draws or WORK

    def price(self, plan: Plan) -> float:
        """Return the cost of one block."""
        schedule, target = plan.schedule, plan.target
        moves = int(schedule.moves.sum())
        each = 1 if self._in_moves else (schedule.evaluations / moves * target.cost + 2e4)
        return (moves + plan.pause * len(plan.betas)) * each * target.lanes

    def affordable(self, plan: Plan, chains: int) -> Plan:
        """Return the plan, shortened until that many chains fit."""
        room = self.left / self.price(plan) * plan.target.lanes / chains
        room = min(room, MAX_MOVES / plan.schedule.moves.sum())
        return dataclasses.replace(plan, schedule=plan.schedule.shrunk(room)) if room < 1 else plan


def annealed(problem: Problem, goal: Goal, effort: Effort) -> Tally:
    """Anneal for one target. The tally's cells are (betas, observed)."""
    budget = Budget(effort.max_draws)
    aim, chains = ROUGH if goal.error >= 0.1 else FINE
    plan, before, variance = _tuned(problem, aim, budget, effort)
    for attempt in range(1, 100):
        streams = effort.streams.child(2, attempt)
        plan = dataclasses.replace(plan, streams=streams, rows=goal.rows, observe=goal.observe)
        plan = budget.affordable(plan, chains)
        most = max(1, int(budget.left / budget.price(plan)))
        first = min(most, chains // plan.target.lanes)
        run = _joined(list(effort.runner.map(plan.run, range(first), "Annealing")))
        budget.left -= first * budget.price(plan)
        growth, now = plan.schedule.moves.sum() / before, spread(run.log_weights[-1])
        # Where chains settle in modes of unlike weight, more of them help and longer ones do not.
        helped = now < variance / growth**0.4 or growth < 2
        if now < 1.2 or not helped or most < 4 * first:
            break
        before, variance = plan.schedule.moves.sum(), now
        plan = _lengthened(plan, run, now / aim)
    return extended(run.tally, plan, first, most, goal, effort.runner)


def _tuned(problem: Problem, aim: float, budget: Budget, effort: Effort) -> tuple[Plan, int, float]:
    """Return a plan, with the moves and the variance of the last trial that led to it."""
    plan = _first_plan(problem, effort)
    worst = dataclasses.replace(plan.schedule, angles=plan.schedule.angles / 10)
    if effort.max_draws is None and 100 * worst.evaluations * plan.target.cost > WORK:
        raise InputError(
            f"Annealing this network on {problem.examples:,} rows would take hours. Use fewer "
            "rows, or ask for method='1/n' or 'gp'. To try all the same, set max_draws."
        )
    schedule, log_weights = plan.schedule.piloted(Chains(plan.target, plan.streams.generator()))
    plan = dataclasses.replace(plan, schedule=schedule)
    budget.left -= budget.price(plan)
    variance, stalls = spread(log_weights[-1]), 0
    schedule = schedule.stretched(min(max(variance / 2, 1 / PILOT_MOVES), MAX_GROWTH), log_weights)
    plan = dataclasses.replace(plan, schedule=schedule)
    before = PILOT_MOVES * len(schedule.ends)
    for trial in range(1, 100):
        plan = dataclasses.replace(plan, streams=effort.streams.child(1, trial))
        if 8 * TRIAL_CHAINS / plan.target.lanes * budget.price(plan) > budget.left:
            break
        blocks = range(TRIAL_CHAINS // plan.target.lanes)
        run = _joined(list(effort.runner.map(plan.run, blocks, "Tuning the sampler")))
        budget.left -= len(blocks) * budget.price(plan)
        moves, now = int(plan.schedule.moves.sum()), spread(run.log_weights[-1])
        stalls = stalls + 1 if moves > 2 * before and now > variance / 1.5 else 0
        before, variance = moves, now
        if stalls == 2:
            break
        if now < MAX_GROWTH * aim:
            return _lengthened(plan, run, now / aim), before, variance
        plan = _lengthened(plan, run, max(now / 2, 3))
    return plan, before, variance


def _first_plan(problem: Problem, effort: Effort) -> Plan:
    precisions = problem.betas
    make = functools.partial(Target.of, problem, threads=effort.runner.threads)
    target = make(precisions[-1], effort.streams.generator(0))
    if precisions[-1] == math.inf:  # one example, whose noise must hide under its own variance
        square = float((target.y**2).mean()) or target.variance
        noise = 1e-3 * min(square, target.prior_variance**2 / target.variance)
        precisions = (*precisions[:-1], max([1 / noise, *(2 * beta for beta in precisions[:-1])]))
        target = make(precisions[-1], effort.streams.generator(0))
    schedule = Schedule.first(target, precisions)
    return Plan(target, schedule, problem.betas, precisions, effort.streams.child(1))


def _lengthened(plan: Plan, run: Run, factor: float) -> Plan:
    schedule = plan.schedule.retuned(run.acceptance)
    schedule = schedule.stretched(min(factor, MAX_GROWTH), run.log_weights)
    return dataclasses.replace(plan, schedule=schedule)


def _joined(runs: list[Run]) -> Run:
    tallies, log_weights, acceptance = zip(*runs, strict=True)
    return Run(total(tallies), np.hstack(log_weights), np.mean(acceptance, axis=0))
