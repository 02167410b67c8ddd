"""The chance that a Gaussian field has given signs."""

import dataclasses
import functools
import math

import numpy as np

from funcspace.estimate import Estimate
from funcspace.numerics import cholesky
from funcspace.runtime.blas import single_threaded_blas
from funcspace.runtime.effort import Effort
from funcspace.runtime.runner import Runner, spans
from funcspace.solvers.orthants import exact, strategy
from funcspace.solvers.orthants.feasibility import possible
from funcspace.solvers.orthants.field import Field, field_of_vectors
from funcspace.solvers.orthants.large import LargePosteriors, gram, inverse_covariance
from funcspace.solvers.orthants.small import SmallPosteriors
from funcspace.solvers.orthants.strategy import EXACT, METHODS, RESULT, Job

SMALL = 160**3  # rows · rank², up to which compiled loops beat LAPACK
GROUP_WORK = 2**24
ONE_AT_A_TIME = 2**21  # entries of a factor from which on threads share one problem
BLUR = 1e-9  # the variance that stands in for detail which rounding has hidden


def default_error(rows: int) -> float:
    """Return the standard error of log P to reach if the user names none."""
    return 0.01 if rows <= 1024 else 0.05


def log_orthant(vectors: np.ndarray, bits: np.ndarray, effort: Effort) -> Estimate:
    """Return the log chance that vectors @ z, for a standard normal z, is negative just at `bits`.

    Any rank and zero rows are fine. With `max_draws=64` the number of draws is fixed, so that the
    exponential of the value is strictly unbiased; the value may then be −inf by chance.
    """
    with single_threaded_blas():
        field = field_of_vectors(vectors)
    errors = np.array([effort.error or default_error(len(bits))])
    return as_estimate(log_orthants(field, bits[None], errors, effort)[0])


def as_estimate(result: np.void, note: str = "") -> Estimate:
    """Return one RESULT as an estimate."""
    value, stderr, method, converged, _ = result.item()
    if method == EXACT:
        return Estimate.exact(value, METHODS[EXACT], note)
    return Estimate(value, stderr, METHODS[method], "sampled", note, converged)


def impossible(count: int) -> np.ndarray:
    """Return results that are all exactly −inf."""
    results = np.zeros(count, RESULT)
    results["value"], results["converged"] = -np.inf, True
    return results


def log_orthants(
    field: Field, bits: np.ndarray, errors: np.ndarray, effort: Effort, *, rough: bool = False
) -> np.ndarray:
    """Return a RESULT for each row of bits. An impossible one is exactly −inf.

    `rough` does less for each, when the results are only summed or averaged.
    """
    results = impossible(len(bits))
    signs = field.signs(bits)
    consistent = np.flatnonzero((field.bits(signs) == bits).all(axis=1))
    if consistent.size:
        signs = signs[consistent]
        with single_threaded_blas():
            found = _in_groups(field.factor, signs, errors[consistent], effort, rough)
        results[consistent] = _unstretched(found, signs, field.log_shrink)
    return results


def blurred(field: Field, runner: Runner) -> Field:
    """Return the field with a little independent noise on each row, which makes any sign possible."""
    covariance = gram(field.factor, runner)
    np.fill_diagonal(covariance, 1 + BLUR)
    cholesky.factor(covariance, runner)
    return dataclasses.replace(field, factor=np.tril(covariance), resolved=True)


def _in_groups(
    factor: np.ndarray, signs: np.ndarray, errors: np.ndarray, effort: Effort, rough: bool
) -> np.ndarray:
    size, rank = factor.shape
    if np.count_nonzero(factor) == size:  # independent rows
        results = impossible(len(signs))
        results["value"] = -size * math.log(2)
        return results
    small = size * rank**2 <= SMALL
    precision = None if small else inverse_covariance(factor, effort.runner)
    cuts = spans(len(signs), max(1, GROUP_WORK // (size * rank * (rank + 48))) if small else 1)
    groups = [(signs[cut], errors[cut], effort.part(k)) for k, cut in enumerate(cuts)]
    task = functools.partial(_solve_group, factor, precision, rough)
    if len(groups) == 1 or factor.size >= ONE_AT_A_TIME:
        return np.concatenate([task(group) for group in groups])
    return np.concatenate(list(effort.runner.map(task, groups, "Functions")))


def _solve_group(
    factor: np.ndarray,
    precision: np.ndarray | None,
    rough: bool,
    group: tuple[np.ndarray, np.ndarray, Effort],
) -> np.ndarray:
    signs, errors, effort = group
    size, rank = factor.shape
    results = impossible(len(signs))
    pending = np.ones(len(signs), bool)
    if size <= exact.MAX_ROWS:
        chances = exact.probabilities(factor, signs)
        pending = chances < exact.RELIABLE
        results["value"][~pending] = np.log(chances[~pending])
    pending[pending] = possible(factor, signs[pending], effort.runner)
    if pending.any():
        posteriors = (
            SmallPosteriors(factor)
            if size * rank**2 <= SMALL
            else LargePosteriors(factor, precision, effort.runner)
        )
        job = Job(factor, posteriors, signs[pending], errors[pending], effort, rough)
        results[pending] = strategy.solve(job)
    return results


def _unstretched(results: np.ndarray, signs: np.ndarray, log_shrink: float) -> np.ndarray:
    """Undo a stretch of the gaps. The two constants take up what the other functions lose."""
    if log_shrink:
        constant = abs(signs.sum(axis=1)) == signs.shape[1]
        lost = (0.5 - np.exp(results["value"][constant])) * math.exp(log_shrink)
        results["value"] += log_shrink
        results["value"][constant] = np.log(0.5 - lost)
        results["stderr"][constant] *= max(math.exp(log_shrink), 1e-8)
    return results
