"""The probability that a Gaussian network computes a function, or fits labels."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from funcspace.boolean.patterns import OPEN, Labelled
from funcspace.errors import InputError
from funcspace.estimate import Estimate
from funcspace.machines.network import Network
from funcspace.runtime.effort import Effort
from funcspace.solvers.orthants.field import ROUNDING, Field
from funcspace.solvers.orthants.networks import fields_on_cube, fields_on_rows, why_impossible
from funcspace.solvers.orthants.orthant import as_estimate, blurred, default_error, log_orthants
from funcspace.solvers.orthants.strategy import EXACT, METHODS, PILOT

MAX_ROWS = 10_000
HIDDEN = (
    "the labels depend on detail of the kernel that is below double precision, so the true value "
    "is finite but may be far lower. Use fewer rows, a rougher activation such as relu, or evidence."
)


def log_probabilities(
    network: Network, problem: Labelled, depths: Sequence[int], effort: Effort
) -> list[list[Estimate]]:
    """Return log P for each depth and function. Those that ask about the same rows share work."""
    asked = problem.bits != OPEN
    if (most := int(asked.sum(axis=1).max())) > MAX_ROWS:
        raise InputError(
            f"A network's probability takes at most {MAX_ROWS:,} rows or patterns, got {most:,}. "
            "Ask about a part of them: fewer rows, or a table with `?` for the other patterns."
        )
    groups: dict[bytes, list[int]] = {}
    for f, mask in enumerate(asked):
        groups.setdefault(mask.tobytes(), []).append(f)
    certain = Estimate.exact(0.0, METHODS[EXACT])
    answers = [[certain] * len(asked) for _ in depths]
    for functions in groups.values():
        rows = np.flatnonzero(asked[functions[0]])
        if not rows.size:
            continue
        if problem.n is not None and len(rows) == len(problem.rows):
            fields = fields_on_cube(network, problem.n, depths, effort.runner)
        else:
            fields = fields_on_rows(network, problem.rows[rows], depths, effort.runner)
        bits, word = (
            problem.bits[np.ix_(functions, rows)],
            "row" if problem.n is None else "pattern",
        )
        for depth, field, row in zip(depths, fields, answers, strict=True):
            found = _estimates(field, bits, effort.part(depth, functions[0]))
            for f, own, estimate in zip(functions, bits, found, strict=True):
                if estimate.value == -np.inf:
                    reason = why_impossible(network.at_depth(depth), field, rows, word, own)
                    estimate = dataclasses.replace(estimate, note=reason)
                row[f] = estimate
    return answers


def _estimates(field: Field, bits: np.ndarray, effort: Effort) -> list[Estimate]:
    error = effort.error or default_error(bits.shape[1])
    results = log_orthants(field, bits, np.full(len(bits), error), effort)
    note = "Raise max_draws, or allow a larger error; until then the stderr may be too small."
    estimates = [as_estimate(result, "" if result["converged"] else note) for result in results]
    # A function is never called impossible for want of digits or of luck.
    unlucky = (results["value"] == -np.inf) & (results["method"] != EXACT)
    if not field.resolved:
        consistent = (field.bits(field.signs(bits)) == bits).all(axis=1)
        unlucky |= consistent & (
            (results["value"] == -np.inf) | (results["sharpness"] * ROUNDING > error)
        )
    if unlucky.any():
        brief = Effort(error, PILOT, effort.streams.child(len(bits)), effort.runner)
        guesses = log_orthants(
            blurred(field, effort.runner), bits[unlucky], np.ones(unlucky.sum()), brief
        )
        for f, (value, _, method, *_) in zip(
            np.flatnonzero(unlucky), guesses.tolist(), strict=True
        ):
            reason = note if field.resolved else HIDDEN
            estimates[f] = Estimate(value, np.inf, METHODS[method], "approximate", reason, False)
    return estimates
