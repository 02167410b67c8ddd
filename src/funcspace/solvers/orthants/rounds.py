"""Drawing importance weights in rounds, until each of several problems has its error."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from funcspace.runtime.effort import Effort
from funcspace.runtime.runner import spans
from funcspace.solvers.orthants.tally import Tally, summarised

BLOCK_WORK = 5e6  # work is counted in rough nanoseconds


class Sampler(NamedTuple):
    """A source of weights.

    Attributes:
        draw: Takes problems and a key, and returns `tile` log weights for each of those problems.
        log_scale: What each problem's weights are relative to.
        work: That of one draw.
        tame: Whether the weights are free of rare outliers, or those do not matter.
    """

    draw: Callable[[np.ndarray, np.uint64], np.ndarray]
    log_scale: np.ndarray
    tile: int
    work: float
    tame: bool


class Rounds:
    """A sampler's run on its problems, which can be taken up again."""

    def __init__(
        self, sampler: Sampler, errors: np.ndarray, pilot: int, work_limit: float, effort: Effort
    ) -> None:
        self.sampler, self.errors, self.tally = (
            sampler,
            errors,
            Tally(sampler.log_scale, sampler.tame),
        )
        self._effort, self._round = effort, 0
        draws = effort.max_draws or work_limit / sampler.work
        self._allowed = max(1, draws // sampler.tile)
        self._draw(np.full(len(errors), min(math.ceil(pilot / sampler.tile), self._allowed)))

    @property
    def can_go_on(self) -> np.ndarray:
        """Whether each problem has draws left."""
        return self.tally.draws < self._allowed * self.sampler.tile

    def advance(self, limit: Any = math.inf) -> None:
        """Draw until each problem has its error, runs out of draws or passes a variance limit."""
        tally, tile = self.tally, self.sampler.tile
        with self._effort.runner.progress("Sampling") as bar:
            while True:
                wanted = np.ceil(tally.wanted(self.errors) / tile) * (tally.variance <= limit)
                tiles = np.minimum(wanted, self._allowed - tally.draws // tile)
                if not tiles.any():
                    return
                needed = np.minimum(tally.needed(self.errors), self._allowed * tile)
                self._draw(tiles, bar, np.maximum(needed, tally.draws + tiles * tile).sum())

    def _draw(self, tiles: np.ndarray, bar: Any = None, total: float = math.inf) -> None:
        sampler = self.sampler
        problems = np.repeat(np.arange(len(tiles)), tiles.astype(int))
        cuts = spans(len(problems), math.ceil(BLOCK_WORK / (sampler.work * sampler.tile)))
        keys = self._effort.streams.words(len(cuts), 0, self._round)
        blocks = [(problems[cut], key) for cut, key in zip(cuts, keys, strict=True)]
        found = self._effort.runner.map(functools.partial(_block, sampler.draw), blocks)
        for (own, _), summary in zip(blocks, found, strict=True):
            self.tally.add(own, summary)
            if bar is not None:
                bar.update(self.tally.draws.sum() / total)
        self._round += 1


def _block(draw: Any, block: tuple[np.ndarray, np.uint64]) -> np.ndarray:
    return summarised(draw(*block))
