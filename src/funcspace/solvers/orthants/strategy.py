"""Choosing a sampler for each problem, and running it until the error is reached."""

import dataclasses
import functools
import math
from typing import Any

import numpy as np

from funcspace.runtime.effort import Effort
from funcspace.runtime.runner import spans
from funcspace.solvers.orthants import annealing, sequential
from funcspace.solvers.orthants.propagation import Posteriors, Sites, fit_sites
from funcspace.solvers.orthants.tally import Tally, summarised

EXACT, SEQUENTIAL, LINE, ANNEALED = range(4)
METHODS = (
    "Gaussian orthant integral",
    "sequential importance sampling",
    "line sampling",
    "annealed line sampling",
)
# What is found for one problem. `sharpness` is Σ τ, which says how fine a detail matters.
RESULT = np.dtype(
    [
        ("value", float),
        ("stderr", float),
        ("method", int),
        ("converged", bool),
        ("sharpness", float),
    ]
)

PILOT = 256
BLOCK_WORK = 5e6  # work is counted in rough nanoseconds
LIKELY = -12.0  # above this log probability a single line may do
HEAVY = 10.0  # a relative variance from which on the sequential weights hide too much
ROUNDING = 2e-8  # the error that single precision may leave, for each row


@dataclasses.dataclass(frozen=True)
class Job:
    """Problems that share a factor. Each asks for its signs, to its own error."""

    factor: np.ndarray
    posteriors: Posteriors
    signs: np.ndarray
    errors: np.ndarray
    effort: Effort
    rough: bool = False

    @property
    def pilot(self) -> int:
        """The number of draws in the first round."""
        return sequential.TILE if self.rough else PILOT

    def of(self, problems: Any, *path: int) -> "Job":
        """Return some of the problems, with random streams of their own."""
        signs, errors = self.signs[problems], self.errors[problems]
        return Job(self.factor, self.posteriors, signs, errors, self.effort.part(*path), self.rough)

    def allowed(self, work: float) -> float:
        """Return how many draws a problem may have, given the work of one."""
        return self.effort.max_draws or self.work_limit / work

    @property
    def work_limit(self) -> float:
        return min(len(self.factor), 1024) * 1.2e8


def solve(job: Job) -> np.ndarray:
    """Return a RESULT for each problem. All of them must be possible."""
    results = np.zeros(len(job.signs), RESULT)
    rest = np.ones(len(results), bool)
    for f in np.flatnonzero(abs(job.signs.sum(axis=1)) == len(job.factor)):
        # A constant often needs no sites: the sum of the rows points into its orthant.
        nothing = np.zeros_like(job.signs[f])
        sites = Sites(nothing, job.signs[f], nothing)
        if (found := _by_line(job.of([f], 0, f), sites, 3.0)) is not None:
            results[f], rest[f] = found[0], False
    if rest.any():
        job = job.of(rest, 1)
        sites = fit_sites(job.posteriors, job.signs, job.rough)
        results[rest] = _guided(job, sites)
        results["sharpness"][rest] = sites.tau.sum(axis=1)
    return results


def _guided(job: Job, sites: Sites) -> np.ndarray:
    """Sample sequentially, with wider proposals and then other samplers where weights are uneven."""
    size = len(job.factor)
    even = 0.15 * max(1, size / 64) * (5 if job.rough else 1)
    results, variance = _in_sequence(job, sites, 1 - min(0.25, 2 / math.sqrt(size)), even)
    if (again := np.flatnonzero(variance > even)).size:
        share = 1 - min(0.55, 6 / math.sqrt(size))
        results[again], variance[again] = _in_sequence(
            job.of(again, 1), sites.of(again), share, HEAVY
        )
    for f in np.flatnonzero(variance > HEAVY):
        alone, found = job.of([f], 2, f), None
        if results["value"][f] > LIKELY:
            found = _by_line(alone, sites.of(f), 50.0)
        if found is None:
            found = _by_annealing(alone, sites.of(f))
        if found is None:
            found, _ = _in_sequence(alone, sites.of([f]), share, math.inf)
        results[f] = found[0]
    return results


def _in_sequence(
    job: Job, sites: Sites, share: float, limit: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return results and variances, giving up on a problem whose variance passes a limit."""
    proposals = sequential.propose(job.posteriors, job.signs, sites.softened(share))
    size, rank = job.factor.shape
    work = 3 * rank + size * (0.3 + 0.004 * rank)
    sample = functools.partial(sequential.log_weights, proposals)
    tally = _rounds(job, sample, proposals.log_scale, sequential.TILE, work, job.pilot, limit)
    return _results(job, tally, SEQUENTIAL), tally.variance


def _by_line(job: Job, sites: Sites, limit: float) -> np.ndarray | None:
    ladder = _line(job, sites, pinched=False)
    if ladder is None:
        return None
    tally = _chains(job, ladder, 1024 if limit > 10 else job.pilot, limit)
    return _results(job, tally, LINE) if tally.variance[0] <= limit else None


def _by_annealing(job: Job, sites: Sites) -> np.ndarray | None:
    ladder = _line(job, sites, pinched=True)
    if ladder is not None:
        rng, limit = job.effort.streams.generator(1), job.work_limit / PILOT
        ladder = annealing.with_steps(ladder, rng, limit, job.effort.runner)
    if ladder is None:
        return None
    return _results(job, _chains(job.of([0], 2), ladder, min(job.pilot, 128), math.inf), ANNEALED)


def _line(job: Job, sites: Sites, *, pinched: bool) -> annealing.Ladder | None:
    (signs,) = job.signs
    signed = Sites(sites.tau, signs * sites.nu, signs * sites.mean)
    return annealing.line(job.factor * signs[:, None], signed, pinched, job.effort.runner)


def _chains(job: Job, ladder: annealing.Ladder, pilot: int, limit: float) -> Tally:
    sample = functools.partial(annealing.log_weights, ladder)
    return _rounds(
        job, sample, np.array([ladder.log_scale]), annealing.TILE, ladder.work, pilot, limit
    )


def _rounds(
    job: Job, sample: Any, log_scale: np.ndarray, tile: int, work: float, pilot: int, limit: float
) -> Tally:
    """Draw until each problem has its error, has used up its draws or passes a variance limit.

    `sample(problems, key)` returns a row of `tile` log weights for each entry of `problems`.
    """
    tally, runner = Tally(log_scale), job.effort.runner
    allowed = max(1, job.allowed(work) // tile)
    tiles = np.full(len(log_scale), min(pilot // tile, allowed), int)
    with runner.progress("Sampling") as bar:
        for round_ in range(10**6):
            problems = np.repeat(np.arange(len(tiles)), tiles)
            cuts = spans(len(problems), math.ceil(BLOCK_WORK / (work * tile)))
            keys = job.effort.streams.words(len(cuts), 0, round_)
            blocks = [(problems[cut], key) for cut, key in zip(cuts, keys, strict=True)]
            done, summaries = tally.draws.sum(), []
            needed = (tally.draws * (tally.stderr / job.errors) ** 2).sum() if round_ else math.inf
            for summary in runner.map(functools.partial(_block, sample), blocks):
                summaries.append(summary)
                done += summary[0].sum()
                bar.update(done / max(min(needed, allowed * tile * len(tiles)), 1))
            tally.add(problems, np.hstack(summaries))
            wanted = np.where(tally.variance > limit, 0, np.ceil(tally.wanted(job.errors) / tile))
            tiles = np.minimum(wanted, allowed - tally.draws // tile).astype(int)
            if not tiles.any():
                break
    return tally


def _block(sample: Any, block: tuple[np.ndarray, np.uint64]) -> np.ndarray:
    return summarised(sample(*block))


def _results(job: Job, tally: Tally, method: int) -> np.ndarray:
    results = np.zeros(len(job.errors), RESULT)
    results["value"], results["method"] = tally.value, method
    results["stderr"] = np.maximum(tally.stderr, ROUNDING * len(job.factor))
    results["converged"] = (tally.wanted(job.errors) == 0) & (results["stderr"] <= job.errors)
    return results
