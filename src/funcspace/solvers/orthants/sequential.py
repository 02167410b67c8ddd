"""Sequential importance sampling, steered by the Gaussian of expectation propagation.

Write that Gaussian as x = μ + Le, tightest rows first. Step k removes the sites of the rows that
e_k completes and draws e_k under their true constraints, while later sites go on steering. The
mean weight is an unbiased estimate of the probability.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from funcspace.numerics.elementary import like, where
from funcspace.numerics.lanes import aligned_zeros, filled, load, store
from funcspace.numerics.normal import FAR, draw_between
from funcspace.numerics.random import uniform32, word
from funcspace.runtime.compiled import compiled, inlined
from funcspace.solvers.orthants.propagation import Posteriors, Sites

TILE = 64  # draws made side by side
ROWS = 4  # rows whose means one pass over the draws computes
SPENT = 1e-11  # a row with less than this share of its variance left is complete
HOPELESS = 200.0  # a draw this many standard deviations out has no weight


class Proposals(NamedTuple):
    """The proposals of several problems. Rows are in order of completion, with unit variance.

    Attributes:
        lower: L, signed so that every constraint is x > 0; shape (problems, rows, steps).
        step: The step that completes each row, followed by −1.
        terms: For each row its mean μ, then τ/2 and τμ − ν, then the spread of its step.
        log_scale: The logarithm of what the sampler's weights are relative to.
    """

    lower: np.ndarray
    step: np.ndarray
    terms: np.ndarray
    log_scale: np.ndarray


def propose(posteriors: Posteriors, signs: np.ndarray, sites: Sites) -> Proposals:
    """Lay out the Gaussians of some sites for the sampler."""
    mean, log_det, lower = posteriors.pivoted(sites.tau, sites.nu, SPENT)
    count, size, rank = lower.shape
    spread = np.sqrt(np.einsum("fik,fik->fi", lower, lower))
    matters = abs(lower) > (0.9 * math.sqrt(SPENT)) * spread[:, :, None]
    step = rank - 1 - matters[:, :, ::-1].argmax(axis=2)
    order = np.argsort(step, axis=1, kind="stable")
    slope = sites.tau * mean - sites.nu
    rows = np.stack([signs * mean / spread, sites.tau * spread**2 / 2, signs * slope * spread], 2)
    result = Proposals(
        np.zeros((count, size + ROWS, rank), np.float32),
        np.full((count, size + 1), -1),
        np.zeros((count, size, 4), np.float32),
        np.einsum("fi,fi->f", slope, mean) / 2 - log_det,
    )
    _arrange(lower, signs / spread, rows, step, order, *result)
    return result


def log_weights(proposals: Proposals, problems: np.ndarray, key: np.uint64) -> np.ndarray:
    """Draw a tile for each entry of `problems`, and return log weights of shape (tiles, TILE)."""
    draws = aligned_zeros((proposals.lower.shape[2] + ROWS + 4, TILE), np.float32)
    result = np.zeros((len(problems), TILE))
    _sample(*proposals[:3], problems, key, draws, result)
    return result


@compiled
def _arrange(
    factor: np.ndarray, scale: np.ndarray, rows: np.ndarray, last: np.ndarray, order: np.ndarray,
    lower: np.ndarray, step: np.ndarray, terms: np.ndarray, log_scale: np.ndarray,
) -> None:  # fmt: skip
    count, size = order.shape
    for f in range(count):
        precision = 1.0
        for place in range(size):
            i = order[f, place]
            k = step[f, place] = last[f, i]
            for j in range(k + 1):
                lower[f, place, j] = factor[f, i, j] * scale[f, i]
            for j in range(3):
                terms[f, place, j] = rows[f, i, j]
            precision -= 2 * rows[f, i, 1] * (factor[f, i, k] * scale[f, i]) ** 2
            if place == size - 1 or last[f, order[f, place + 1]] != k:
                terms[f, place, 3] = spread = 1 / math.sqrt(max(precision, 1e-12))
                log_scale[f] += math.log(spread)
                precision = 1.0


@inlined
def draw_step(low: Any, high: Any, pull: Any, spread: Any, uniform: Any) -> tuple[Any, Any]:
    """Draw e between two bounds from exp(pull·e − e²/2 spread²); return it and the log mass."""
    centre, scale = spread * pull, like(spread, 1) / spread
    z, log_mass = draw_between(low * scale - centre, high * scale - centre, uniform)
    e = spread * (centre + z)
    alive = abs(e) < like(e, HOPELESS)
    gain = like(e, 0.5) * centre * centre + log_mass
    return where(alive, e, like(e, 0)), where(alive, gain, like(e, -FAR))


@compiled
def _sample(
    lower: np.ndarray, step: np.ndarray, terms: np.ndarray, problems: np.ndarray, key: Any,
    draws: np.ndarray, result: np.ndarray,
) -> None:  # fmt: skip
    size, rank = terms.shape[1], lower.shape[2]
    low, high, pull, gain = draws[-1], draws[-2], draws[-3], draws[-4]
    far = np.float32(FAR)
    for tile in range(len(problems)):
        f, total, known = problems[tile], result[tile], 0
        for i in range(size):
            k = step[f, i]
            if i == 0 or step[f, i - 1] != k:
                for s in range(TILE):
                    low[s], high[s], pull[s], gain[s] = -far, far, 0, 0
            if i % ROWS == 0:
                known = k
                _multiply(lower[f], i, known, draws, rank * TILE)
            shift = draws[rank + i % ROWS]
            for j in range(known, k):
                entry, earlier = lower[f, i, j], draws[j]
                for s in range(TILE):
                    shift[s] += entry * earlier[s]
            mean, curve, slope, spread = (
                terms[f, i, 0],
                terms[f, i, 1],
                terms[f, i, 2],
                terms[f, i, 3],
            )
            entry = lower[f, i, k]
            reach, bounds = np.float32(-1) / entry, low if entry > 0 else high
            for s in range(TILE):
                bent = curve * shift[s]
                gain[s] += shift[s] * (bent + slope)
                pull[s] += entry * (bent + bent + slope)
                bound = (mean + shift[s]) * reach
                bounds[s] = bound if (bound > bounds[s]) == (entry > 0) else bounds[s]
            if step[f, i + 1] != k:
                first, out = (tile * rank + k) * TILE, draws[k]
                for s in range(TILE):
                    uniform = uniform32(word(key, first + s))
                    out[s], log_mass = draw_step(low[s], high[s], pull[s], spread, uniform)
                    gain[s] += log_mass
                for s in range(TILE):
                    total[s] += gain[s]


@compiled
def _multiply(lower: np.ndarray, row: int, count: int, draws: np.ndarray, at: int) -> None:
    """Store lower[row : row + 4, :count] @ draws[:count] in `draws`, from offset `at`."""
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = filled(draws, 0.0)
    c0 = c1 = c2 = c3 = d0 = d1 = d2 = d3 = filled(draws, 0.0)
    for j in range(count):
        e0, e1 = load(draws, j * TILE), load(draws, j * TILE + 16)
        e2, e3 = load(draws, j * TILE + 32), load(draws, j * TILE + 48)
        a, b, c, d = lower[row, j], lower[row + 1, j], lower[row + 2, j], lower[row + 3, j]
        a0, a1, a2, a3 = a0 + a * e0, a1 + a * e1, a2 + a * e2, a3 + a * e3
        b0, b1, b2, b3 = b0 + b * e0, b1 + b * e1, b2 + b * e2, b3 + b * e3
        c0, c1, c2, c3 = c0 + c * e0, c1 + c * e1, c2 + c * e2, c3 + c * e3
        d0, d1, d2, d3 = d0 + d * e0, d1 + d * e1, d2 + d * e2, d3 + d * e3
    sums = (a0, a1, a2, a3, b0, b1, b2, b3, c0, c1, c2, c3, d0, d1, d2, d3)
    for part in range(16):
        store(draws, at + 16 * part, sums[part])
