"""Counting tables on the GPU, by sorting. Only the distinct ones come back."""

from typing import Any

import numpy as np
from numba import cuda

from funcspace.runtime.device import cupy, free_on_card, on_host
from funcspace.runtime.memory import available_bytes
from funcspace.runtime.runner import Runner
from funcspace.solvers.sampling.cuda import CudaSampler
from funcspace.solvers.sampling.tally import MAX_TABLES, Full, Tally

BATCH_COST = 1e8  # nanoseconds between checks for Ctrl-C
MERGE_WORDS = 2**25  # drawn before the first merge; later ones wait until the tally would double


class CudaCounts:
    """Draws and counts. What was drawn before an interruption is kept."""

    def __init__(self, machine: Any, rows: np.ndarray) -> None:
        self.sampler = CudaSampler.of(machine, rows)
        self._words = -(-self.sampler.length // 64)
        # The distinct tables, their counts, and batches that are not counted yet.
        xp = cupy()
        self._state: tuple[Any, Any, list[Any]]
        self._state = xp.empty((0, self._words), np.uint64), xp.empty(0, np.int64), []

    def draw(self, key: np.uint64, draws: int, runner: Runner) -> None:
        size = max(1, min(self.sampler.batch, int(BATCH_COST / self.sampler.cost)))
        waiting, room = 0, self._room()
        for start in runner.steps(range(0, draws, size), "Drawing"):
            tables, _, batches = self._state
            if (
                waiting * self._words > max(MERGE_WORDS, tables.size)
                or len(tables) + waiting > room
            ):
                self._merge()
                (tables, _, batches), waiting = self._state, 0
                if len(tables) > 0.9 * room:
                    raise Full(
                        f"There is no memory left to count more than {len(tables):,} distinct "
                        "functions. Draw fewer, or use fewer patterns."
                    )
            batches.append(self.sampler.draw(key, slice(start, min(start + size, draws))))
            waiting += len(batches[-1])
            cuda.synchronize()  # so that the bar and Ctrl-C keep pace with the card

    def tally(self) -> Tally:
        self._merge()
        return Tally.of_distinct(*map(on_host, self._state[:2]))

    def _room(self) -> int:
        """Return how many tables can be sorted on the card and then held in main memory."""
        on_card = free_on_card() // (32 * self._words + 64)
        return min(on_card, available_bytes() // (8 * self._words + 16), MAX_TABLES)

    def _merge(self) -> None:
        xp, (known, counts, batches) = cupy(), self._state
        if not batches:
            return
        tables = xp.concatenate([known, *batches])
        order = xp.arange(len(tables))
        for word in range(self._words):  # stable sorts, word by word, bring equal tables together
            order = order[xp.argsort(tables[order, word], kind="stable")]
        tables = tables[order]
        is_last = xp.ones(len(tables), bool)
        is_last[:-1] = False
        for word in range(self._words):
            is_last[:-1] |= tables[1:, word] != tables[:-1, word]
        weights = xp.concatenate([counts, xp.ones(len(tables) - len(counts), np.int64)])
        totals = weights[order].cumsum()[is_last]
        self._state = tables[is_last], xp.diff(totals, prepend=0), []
