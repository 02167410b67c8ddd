"""Choosing a sampler for each problem, by how even its weights turn out."""

import dataclasses
import functools
import math
import sys
from typing import Any

import numpy as np

from funcspace.runtime.effort import Effort
from funcspace.solvers.orthants import annealing, sequential
from funcspace.solvers.orthants.propagation import (
    Posteriors,
    Sites,
    first_sites,
    posteriors_of,
    settle,
)
from funcspace.solvers.orthants.results import ANNEALED, LINE, RESULT, SEQUENTIAL, hide
from funcspace.solvers.orthants.rounds import Rounds, Sampler

PILOT = 256
# Nearly even weights have a few low ones, which so short a pilot can miss. With no more signs than
# this in all, a longer one costs next to nothing.
FEW_SIGNS = 64
LONG_PILOT = 16 * PILOT  # for a thin orthant, whose weights are even but for a rare few
LOOSE = 0.25  # an error for which roughly fitted sites will do
LIKELY = -12.0  # above this log probability a single line may do
HEAVY = 10.0  # a relative variance from which on the sequential weights may hide much
REDUNDANT, VERY_REDUNDANT = 5.0, 20.0  # see `Sites.redundancy`; both call for more care
PREMIUM = 150  # how many times dearer a chain may be than the sequential draws that it replaces
STEPS_PER_NAT = 6  # the fewest that annealing needs, found by trial
SHARP = 1e10  # the precision of a site, over that of its row, up to which any basis will do
MAX_TURNS = 30
SINGLE_PRECISION = 2e-7  # the error that it may leave for each row: a few of float32's last bits


@dataclasses.dataclass(frozen=True)
class Job:
    """Problems that share a factor. Each asks for its signs, to its own error.

    `thin` says that the signs force some rows to be far smaller than the prior has them.
    """

    factor: np.ndarray
    posteriors: Posteriors
    signs: np.ndarray
    errors: np.ndarray
    effort: Effort
    rough: bool = False
    thin: bool = False

    def of(self, problems: Any, *path: Any) -> "Job":
        """Return some of the problems, with random streams of their own."""
        signs, errors = self.signs[problems], self.errors[problems]
        return dataclasses.replace(self, signs=signs, errors=errors, effort=self.effort.part(*path))

    @property
    def work_limit(self) -> float:
        """The work that one problem may take: seconds for small ones, two minutes for large."""
        return min(max(len(self.factor), 64), 1024) * 1.2e8

    def settle(self, sites: Sites, ceiling: np.ndarray) -> np.ndarray:
        """Fit the sites in place, and tell which problems stopped at a ceiling on τ."""
        rough = self.rough or bool(self.errors.min() >= LOOSE)
        with self.effort.runner.progress("Fitting a Gaussian") as bar:
            return settle(self.posteriors, self.signs, sites, ceiling, rough, bar)

    def rounds(self, sampler: Sampler, pilot: int = PILOT) -> Rounds:
        """Start a sampler on the problems."""
        errors = np.maximum(self.errors, SINGLE_PRECISION * len(self.factor))
        pilot = pilot // 4 if self.rough else pilot
        return Rounds(sampler, errors, pilot, self.work_limit, self.effort)


def solve(job: Job) -> np.ndarray:
    """Return a RESULT for each problem. All of them must be possible."""
    results = np.zeros(len(job.signs), RESULT)
    rest = np.ones(len(results), bool)
    limit = min(len(job.factor) / 40, 3.0)  # on few rows, sites are cheap and do better
    for f in np.flatnonzero(abs(job.signs.sum(axis=1)) == len(job.factor)):
        # A constant often needs no sites: the sum of the rows points into its orthant.
        nothing = np.zeros_like(job.signs[f])
        found = _by_line(job.of([f], 0, f), Sites(nothing, job.signs[f], nothing, nothing), limit)
        if found is not None:
            results[f], rest[f] = found[0], False
    if rest.any():
        results[rest] = _with_sites(job.of(rest, 1))
    return results


def _with_sites(job: Job) -> np.ndarray:
    own = np.einsum("ij,ij->i", job.factor[:, 1:], job.factor[:, 1:])
    # Where signs differ, a mode that all rows share is pinned down at once: it takes many sweeps.
    mixed = abs(job.signs @ np.sign(job.factor[:, 0])) < len(own)
    sites = first_sites(job.posteriors, mixed * (1 / own.sum() if 0 < own.mean() < 0.01 else 0.0))
    sharp = job.settle(sites, SHARP / (own + 1e-100))
    results = np.zeros(len(sharp), RESULT)
    if not sharp.all():
        results[~sharp] = _guided(job.of(~sharp, 0), sites.of(~sharp))
    for f in np.flatnonzero(sharp):
        results[f] = _in_turned_bases(job.of([f], 1, f), sites.of([f]))[0]
    return results


def _in_turned_bases(job: Job, sites: Sites) -> np.ndarray:
    """Solve a problem whose signs force some rows to be tiny, such as XOR on a nearly linear field.

    Beside such sites the prior would be lost in rounding, unless they have the first columns of the
    factor to themselves. So the factor is turned to suit them whenever they have grown much.
    """
    from scipy.linalg import qr

    original = job.factor
    for _ in range(MAX_TURNS):
        weight = np.sqrt(1 + sites.tau[0])[:, None]
        upper, order = qr((original * weight).T, mode="r", pivoting=True)
        factor = np.ascontiguousarray(upper.T[np.argsort(order)] / weight)
        job = dataclasses.replace(
            job, factor=factor, posteriors=posteriors_of(factor, None, job.effort.runner)
        )
        if not job.settle(sites, 1e7 * (1 + sites.tau[0]))[0]:
            break
    results = _guided(dataclasses.replace(job, thin=True), sites)
    # Rounding in the factor leaks from the widest row into the narrowest.
    widths = math.sqrt(sites.tau.sum() * (sites.mean**2 + sites.variance).max())
    hide(results, np.array([sys.float_info.epsilon * widths]), job.errors / 3)
    return results


def _guided(job: Job, sites: Sites) -> np.ndarray:
    """Sample sequentially, and hand on the problems whose weights are, or would be, uneven."""
    results, uneven = np.zeros(len(job.signs), RESULT), sites.redundancy > REDUNDANT
    if (plain := np.flatnonzero(~uneven)).size:
        first, own = job.of(plain, 0), sites.of(plain)
        rounds = _in_sequence(first, own.softened(np.minimum(0.3, 1 / np.sqrt(own.dimensions))))
        limit = (0.15 + own.dimensions / 150) * (5 if job.rough else 1)
        rounds.advance(limit)
        results[plain] = _results(first, rounds, SEQUENTIAL)
        uneven[plain] = (rounds.tally.variance > limit) & rounds.can_go_on
        del rounds  # its proposals are as large as the kernel
    if uneven.any():
        results[uneven] = _guarded(job.of(uneven, 1), sites.of(uneven))
    results["sharpness"] = sites.tau.sum(axis=1)
    return results


def _guarded(job: Job, sites: Sites) -> np.ndarray:
    """Sample with wide proposals. The heavier their weights, the more a safer sampler may cost."""
    rounds = _in_sequence(job, sites.softened(np.minimum(0.7, 2.2 / np.sqrt(sites.dimensions))))
    tally, safer = rounds.tally, {}
    limit = np.where((sites.redundancy > VERY_REDUNDANT) & (not job.rough), 1.0, HEAVY)
    for attempt in range(10**6):
        rounds.advance(limit)
        heavy = np.flatnonzero((tally.variance > limit) & (limit > 0) & rounds.can_go_on)
        if not heavy.size:
            break
        for f in heavy:
            variance = max(tally.variance[f], HEAVY)
            # A small error needs so many draws that they meet the heavy weights anyway.
            budget = PREMIUM * min(1, job.errors[f] / 0.02) * variance * rounds.sampler.work
            found = _safely(job.of([f], 2, f, attempt), sites.of(f), tally.value[f], budget)
            limit[f] = 3 * variance if found is None else -1
            if found is not None:
                safer[f] = found[0]
    results = _results(job, rounds, SEQUENTIAL)
    results[list(safer)] = list(safer.values())
    return results


def _safely(job: Job, sites: Sites, guess: float, budget: float) -> np.ndarray | None:
    """Try the samplers whose weights are tame, given a guess at the answer."""
    found = _by_line(job, sites, 50.0) if guess > LIKELY else None
    return _by_annealing(job, sites, guess, budget) if found is None else found


def _in_sequence(job: Job, sites: Sites) -> Rounds:
    proposals = sequential.propose(job.posteriors, job.signs, sites)
    size, rank = job.factor.shape
    draw = functools.partial(sequential.log_weights, proposals)
    work = 3 * rank + size * (0.3 + 0.004 * rank)
    # Rare heavy weights show only in many draws, and this many cost less than the sites did.
    pilot = min(max(PILOT, int(8 * rank * size * rank * 0.004 / work)), 32 * PILOT)
    if job.signs.size <= FEW_SIGNS and not job.rough:
        pilot = max(pilot, 8 * PILOT)
    if job.thin and not job.rough:
        pilot = max(pilot, LONG_PILOT)
    return job.rounds(Sampler(draw, proposals.log_scale, sequential.TILE, work, job.rough), pilot)


def _by_line(job: Job, sites: Sites, limit: float) -> np.ndarray | None:
    """Integrate along one direction, unless the weights' variance passes a limit."""
    ladder = _line(job, sites, pinched=False)
    if ladder is None:
        return None
    rounds = job.rounds(annealing.sampler(ladder), 4 * PILOT)
    rounds.advance(limit)
    return _results(job, rounds, LINE) if rounds.tally.variance[0] <= limit else None


def _by_annealing(job: Job, sites: Sites, guess: float, limit: float) -> np.ndarray | None:
    """Anneal, unless one chain would take more than a limit of work."""
    limit = min(limit, job.work_limit / PILOT)
    steps = STEPS_PER_NAT * -guess if math.isfinite(guess) else 1
    if steps * annealing.move_work(job.factor, 0) > limit:
        return None
    ladder = _line(job, sites, pinched=True)
    if ladder is not None:
        ladder = annealing.with_steps(
            ladder, job.effort.streams.generator(1), limit, job.effort.runner
        )
    if ladder is None:
        return None
    rounds = job.of([0], 2).rounds(annealing.sampler(ladder), PILOT // 2)
    rounds.advance()
    return _results(job, rounds, ANNEALED)


def _line(job: Job, sites: Sites, *, pinched: bool) -> annealing.Ladder | None:
    (signs,) = job.signs
    signed = sites._replace(nu=signs * sites.nu, mean=signs * sites.mean)
    return annealing.line(job.factor * signs[:, None], signed, pinched, job.effort.runner)


def _results(job: Job, rounds: Rounds, method: int) -> np.ndarray:
    results, tally = np.zeros(len(job.errors), RESULT), rounds.tally
    results["value"], results["method"] = tally.value, method
    results["stderr"] = np.maximum(tally.stderr, SINGLE_PRECISION * len(job.factor))
    results["converged"] = (tally.wanted(job.errors) == 0) & (results["stderr"] <= job.errors)
    return results
