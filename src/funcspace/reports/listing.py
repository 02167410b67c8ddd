"""Functions and their probabilities, from whichever method a report could afford."""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np

from funcspace.boolean.complexity import measured, packed_tables
from funcspace.boolean.function import BooleanFunction
from funcspace.boolean.patterns import bit_patterns
from funcspace.estimate import Estimate
from funcspace.questions.complexity import complexity
from funcspace.questions.counts import Counts
from funcspace.questions.distribution import Distribution
from funcspace.questions.log_probability import log_probabilities
from funcspace.runtime.runner import Runner

ROWS = 10  # in the table of the likeliest functions
PER_LEVEL = 2  # of which so many may be equally likely, unless there are no others
LISTED_BITS = 2**22  # in all the tables that are taken from a distribution
WELL_COUNTED = 400  # draws of a function that give its probability to 5%
SCORED = {5: 400, 6: 300, 7: 150, 8: 80, 9: 40, 10: 20}  # drawn functions that get their own log P
SCORING_ERROR, SCORING_DRAWS = 0.1, 2000


class Entry(NamedTuple):
    """A likely function, and how many are as likely, if that is known."""

    function: BooleanFunction
    log_p: Estimate
    ties: int | None = None


@dataclasses.dataclass(frozen=True)
class Listing:
    """What a page shows of a distribution.

    Attributes:
        source: Where `rank` plots and entropies come from.
        complexities, log_p: The points of the plot against complexity.
        top_note, points_note: How `top` and those points were found.
    """

    source: Distribution | Counts
    top: list[Entry]
    complexities: np.ndarray
    log_p: np.ndarray
    top_note: str
    points_note: str


def of_distribution(law: Distribution) -> Listing:
    levels, sizes = law.law.levels()
    bits = np.array(law.law.top(LISTED_BITS >> law.n))
    ends = np.cumsum(np.asarray(sizes, float))
    log_p = levels[np.searchsorted(ends, np.arange(len(bits)), side="right")]
    # Classes that differ by rounding alone are one level.
    level = np.r_[0, np.cumsum(-np.diff(log_p) > 1e-10)]
    place = np.arange(len(bits)) - np.searchsorted(level, level)
    top = []
    for k in np.sort(np.argsort(place >= PER_LEVEL, kind="stable")[:ROWS]):
        ties = sum(sizes[abs(levels - log_p[k]) <= 1e-10].tolist())
        top.append(Entry(BooleanFunction(bits[k]), law.law.log_probability(bits[k]), ties))
    which = "All" if len(bits) == law.support else "The likeliest"
    return Listing(
        law,
        top,
        measured(packed_tables(bits), 2**law.n, "lempel_ziv", Runner(1)),
        log_p,
        "Of equally likely functions, only the first few are shown.",
        f"{which} {len(bits):,} possible functions, with the method and errors of the table.",
    )


def of_counts(counts: Counts) -> Listing:
    top = [_counted(counts, table) for table, _ in counts.top(ROWS)]
    rare = (
        "" if counts.counts.max() >= 20 else " None came up often, so the order is mostly chance."
    )
    return Listing(
        counts,
        top,
        complexity(counts),
        np.log(counts.counts / counts.draws),
        f"The commonest in {counts.draws:,} draws.{rare}",
        f"Counted in {counts.draws:,} draws: a function seen k times has a relative error of "
        "1/√k, and the lowest row of points was seen once and may be far rarer.",
    )


def of_scored_counts(counts: Counts, effort: dict[str, Any]) -> Listing:
    """Give a Gaussian network's simple, common and typical functions their own probabilities."""
    n = counts.n or 0
    tables = [*_simple_tables(n), *dict(counts.top(ROWS)), *counts.tables(slice(SCORED[n]))]
    known = {table: counts[table] >= WELL_COUNTED for table in tables}
    rare = [table for table, is_known in known.items() if not is_known]
    effort = effort | {"error": effort["error"] or SCORING_ERROR, "max_draws": SCORING_DRAWS}
    found = log_probabilities(counts.machine, rare, **effort)
    entries = [_counted(counts, table) for table, is_known in known.items() if is_known]
    entries += [Entry(BooleanFunction(t), log_p) for t, log_p in zip(rare, found, strict=True)]
    entries = [entry for entry in entries if entry.log_p.value > -math.inf]
    entries.sort(key=lambda entry: -entry.log_p.value)
    spread = max(entry.log_p.stderr for entry in entries)
    tried = f"simple ones, the commonest in {counts.draws:,} draws, and the first that were drawn"
    return Listing(
        counts,
        entries[:ROWS],
        complexity([entry.function for entry in entries]),
        np.array([entry.log_p.value for entry in entries]),
        f"The likeliest of the {len(known)} functions tried: {tried}.",
        f"{len(entries)} functions: {tried}. Each is counted or integrated, with a standard error "
        f"of at most {spread:.2g} in log P.",
    )


def _counted(counts: Counts, table: str) -> Entry:
    p = counts.probability(table)
    log_p = dataclasses.replace(p, value=math.log(p.value), stderr=p.stderr / p.value)
    return Entry(BooleanFunction(table), log_p)


def _simple_tables(n: int) -> list[str]:
    """Return the constants, one variable, AND and OR of all, and a majority."""
    bits = bit_patterns(n)
    ones, odd = bits.sum(axis=1), bits[:, : n - 1 + n % 2]
    functions = [ones < 0, ones >= 0, bits[:, 0], ones == n, ones > 0, odd.mean(axis=1) > 0.5]
    return [BooleanFunction(function).table for function in functions]
