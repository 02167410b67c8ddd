"""The settings of a training, and all that it has reached."""

import dataclasses
from typing import Self

import numpy as np

from funcspace.runtime.streams import Streams
from funcspace.solvers.training.model import Model


@dataclasses.dataclass(frozen=True)
class Settings:
    """How to descend. `fs.train` describes the fields."""

    loss: str
    optimizer: str
    learning_rate: float
    momentum: float
    batch_size: int
    clip: float | None
    until_fitted: bool

    @property
    def moments(self) -> tuple[str, ...]:
        """The running averages that the optimiser keeps of each gradient."""
        if self.optimizer == "adam":
            return ("mean", "square")
        return ("mean",) if self.momentum else ()


@dataclasses.dataclass(frozen=True)
class State:
    """Runs at the end of an epoch. Every array's first axis is the run.

    Attributes:
        arrays: The model's parameters, and the optimiser's as, say, "mean_weights0".
        history: Each score by epoch from 0; NaN once a run has diverged. Empty before the start.
        diverged: The step, counted from 1, at which a run stopped being finite, or 0.
    """

    arrays: dict[str, np.ndarray]
    history: dict[str, np.ndarray]
    diverged: np.ndarray

    @classmethod
    def start(cls, model: Model, settings: Settings, streams: Streams, runs: int) -> Self:
        drawn = [model.drawn(streams, run) for run in range(runs)]
        arrays = {name: np.stack([one[name] for one in drawn]) for name in model.shapes}
        for moment in settings.moments:
            arrays |= {f"{moment}_{name}": np.zeros_like(arrays[name]) for name in model.trained}
        return cls(arrays, {}, np.zeros(runs, np.int64))

    @property
    def epochs(self) -> int:
        return self.history["loss"].shape[1] - 1
