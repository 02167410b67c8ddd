"""The sequential sampler on the GPU: a thread for each draw, and a matrix product per few rows."""

from typing import Any

import numpy as np
from numba import cuda

from funcspace.numerics.normal import FAR
from funcspace.numerics.random import uniform32, word
from funcspace.runtime.cuda import gpu_kernel, launch
from funcspace.runtime.device import cupy, on_host
from funcspace.runtime.runner import spans
from funcspace.solvers.orthants.sequential import TILE, Proposals, draw_step, row_terms

ROWS = 64  # between two products


class CudaWeights:
    """Does the job of `sequential.log_weights` for the proposal of one problem."""

    def __init__(self, proposals: Proposals) -> None:
        self._steps = proposals.step[0]
        self._on_card = [cupy().asarray(array[0]) for array in proposals[:3]]

    def __call__(self, problems: np.ndarray, key: np.uint64) -> np.ndarray:
        xp, count, (lower, step, terms) = cupy(), len(problems) * TILE, self._on_card
        draws = xp.zeros((lower.shape[1], count), np.float32)
        open_step, total = xp.zeros((4, count), np.float32), xp.zeros(count)
        for rows in spans(len(terms), ROWS):
            known = max(int(self._steps[rows.start]), 0)
            shifts = lower[rows, : known + 1] @ draws[: known + 1]  # the last draw is still zero
            arrays = (lower, step, terms, shifts, draws, open_step, total)
            launch(_take_rows, count, *arrays, rows.start, known, key)
        return on_host(total).reshape(-1, TILE)


@gpu_kernel
def _take_rows(
    lower: Any, step: Any, terms: Any, shifts: Any, draws: Any, open_step: Any, total: Any,
    first: int, known: int, key: Any,
) -> None:  # fmt: skip
    s, zero = cuda.grid(1), np.float32(0)
    if s >= len(total):
        return
    low, high, pull, gain = open_step[0, s], open_step[1, s], open_step[2, s], open_step[3, s]
    for i in range(first, first + len(shifts)):
        k, shift = step[i], shifts[i - first, s]
        if i == 0 or step[i - 1] != k:
            low, high, pull, gain = np.float32(-FAR), np.float32(FAR), zero, zero
        for j in range(known, k):
            shift += lower[i, j] * draws[j, s]
        entry = lower[i, k]
        more, pulled = row_terms(shift, entry, terms[i, 1], terms[i, 2])
        gain, pull, bound = gain + more, pull + pulled, -(terms[i, 0] + shift) / entry
        low, high = (max(low, bound), high) if entry > 0 else (low, min(high, bound))
        if step[i + 1] != k:
            uniform = uniform32(word(key, k * len(total) + s))
            draws[k, s], log_mass = draw_step(low, high, pull, terms[i, 3], uniform)
            total[s] += gain + log_mass
    open_step[0, s], open_step[1, s], open_step[2, s], open_step[3, s] = low, high, pull, gain
