"""The loop over epochs. Runs go in groups that share compiled calls, and groups share threads."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np

from funcspace.runtime.runner import Runner, spans
from funcspace.runtime.streams import Streams
from funcspace.solvers.training.model import SHUFFLE
from funcspace.solvers.training.state import State
from funcspace.solvers.training.steps import Program, compiled

# Work is counted in the multiplications of forward passes.
GROUP_WORK = 2**22  # of one step of a group
CALL_WORK = 2**33  # of one call, which Ctrl-C waits for
MAX_GROUP = 256
LAYER_WORK = 2**15  # what a layer costs however small it is
SCORED_ROWS = 1024

Scores = dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Group:
    """Some runs at the end of an epoch, with their arrays on the device."""

    runs: range
    arrays: dict[str, Any]
    scores: Scores
    diverged: np.ndarray


class Loop:
    """Trains runs on the first `rows` rows of x and y, and tests them on the rest."""

    def __init__(
        self,
        program: Program,
        x: np.ndarray,
        y: np.ndarray,
        rows: int,
        streams: Streams,
        runner: Runner,
    ) -> None:
        self.settings, self.rows, self.streams, self.runner = (
            program.settings,
            rows,
            streams,
            runner,
        )
        # The rate is an argument, so that another rate needs no compilation.
        without_rate = dataclasses.replace(self.settings, learning_rate=0.0)
        self.descend, self.evaluate = compiled(dataclasses.replace(program, settings=without_rate))
        self.data = jax.device_put((x, y))
        self.batch = min(self.settings.batch_size, rows)
        self.model = program.model
        size = min(max(rows, len(x) - rows), SCORED_ROWS)
        self.training_rows = list(jax.device_put(list(_batches(np.arange(rows), size))))
        self.test_rows = list(jax.device_put(list(_batches(np.arange(rows, len(x)), size))))

    def train(self, start: State, epochs: int, keep: Callable[..., None]) -> State:
        """Go on to `epochs`, or until no run is left to train.

        After each epoch, `keep(state)` gets a function that returns the state. If an interruption
        or an error ends the loop, `keep(state, last=True)` gets the last whole epoch.
        """
        groups = self._groups(start)
        if not start.history:
            groups = list(self.runner.map(self._scored, groups))
        history = [_joined(group.scores for group in groups)]
        reached = groups, 1

        def state() -> State:
            return _state(start, reached[0], history[: reached[1]])

        first = start.epochs if start.history else 0
        try:
            with self.runner.progress("Training") as bar:
                for epoch in range(first, epochs):
                    if not any(self._active(group).any() for group in groups):
                        break
                    groups = list(
                        self.runner.map(functools.partial(self._epoch, epoch=epoch), groups)
                    )
                    history.append(_joined(group.scores for group in groups))
                    reached = groups, len(history)
                    keep(state)
                    bar.update((epoch + 1) / epochs, f"epoch {epoch + 1}{_loss(history[-1])}")
        except BaseException:
            keep(state, last=True)
            raise
        return state()

    def _groups(self, state: State) -> list[Group]:
        size = GROUP_WORK // (self.model.products * self.batch)
        parts = spans(len(state.diverged), min(max(size, 1), MAX_GROUP))
        return [
            Group(
                range(part.start, part.stop),
                jax.device_put({name: array[part] for name, array in state.arrays.items()}),
                {name: curve[part, -1] for name, curve in state.history.items()},
                state.diverged[part],
            )
            for part in parts
        ]

    def _active(self, group: Group) -> np.ndarray:
        unfitted = group.scores["accuracy"] < 1 if self.settings.until_fitted else True
        return (group.diverged == 0) & unfitted

    def _scored(self, group: Group) -> Group:
        scores = self._means(group.arrays, self.training_rows, self.rows)
        return dataclasses.replace(group, scores=scores | self._tested(group.arrays))

    def _tested(self, arrays: dict[str, Any]) -> Scores:
        scores = self._means(arrays, self.test_rows, len(self.data[0]) - self.rows)
        return {f"test_{name}": values for name, values in scores.items()}

    def _means(self, arrays: dict[str, Any], batches: list[Any], rows: int) -> Scores:
        def sums(batch: Any) -> Scores:
            return jax.device_get(self.evaluate((arrays,), *self.data, batch))

        # Inside a group's block this runs in place, and looks for Ctrl-C between batches.
        return _mean(list(self.runner.map(sums, batches)), rows)

    def _epoch(self, group: Group, epoch: int) -> Group:
        active = self._active(group)
        if not active.any():
            return group
        orders = [self._order(run, epoch) for run in group.runs]
        batches = _batches(np.stack(orders), self.batch)
        steps = batches.shape[1]
        rates = np.where(active, self.settings.learning_rate, 0).astype(np.float32)
        arrays, diverged, totals = group.arrays, group.diverged, []

        def advance(part: slice) -> None:
            nonlocal arrays, diverged
            span = np.array([part.start, part.stop, epoch * steps], np.int32)
            arrays, sums, failed = self.descend((arrays, batches, rates), *self.data, span)
            totals.append(jax.device_get(sums))
            failed = np.asarray(failed)
            fresh = active & (diverged == 0) & (failed >= 0)
            diverged = np.where(fresh, epoch * steps + failed + 1, diverged)

        work = self.model.products * max(self.batch, 32) + LAYER_WORK * self.model.network.depth
        for part in spans(steps, max(CALL_WORK // (work * len(active)), 1)):
            self.runner.each(advance, [part])  # one at a time, with a look for Ctrl-C
        if self.settings.until_fitted:
            scores = self._means(arrays, self.training_rows, self.rows)
        else:
            scores = _mean(totals, self.rows)
        scores |= self._tested(arrays)
        scores = {name: np.where(diverged, np.nan, values) for name, values in scores.items()}
        return Group(group.runs, arrays, scores, diverged)

    def _order(self, run: int, epoch: int) -> np.ndarray:
        if self.batch == self.rows:
            return np.arange(self.rows)
        return self.streams.generator(SHUFFLE, run, epoch).permutation(self.rows)


def _batches(order: np.ndarray, size: int) -> np.ndarray:
    """Cut the last axis into batches, and pad the last batch with −1 to keep the shape fixed."""
    *leading, rows = order.shape
    padded = np.full((*leading, -(-rows // size) * size), -1, np.int32)
    padded[..., :rows] = order
    return padded.reshape(*leading, -1, size)


def _mean(sums: list[Scores], rows: int) -> dict[str, Any]:
    with np.errstate(invalid="ignore"):
        return {
            name: np.sum([part[name] for part in sums], axis=0, dtype=np.float64) / rows
            for name in (sums[0] if sums else ())
        }


def _joined(parts: Iterable[dict[str, Any]]) -> Scores:
    parts = list(parts)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _state(start: State, groups: list[Group], history: list[Scores]) -> State:
    curves = {name: np.stack([epoch[name] for epoch in history], axis=1) for name in history[0]}
    for name, earlier in start.history.items():
        curves[name] = np.hstack([earlier[:, :-1], curves[name]])
    diverged = np.concatenate([group.diverged for group in groups])
    return State(_joined(group.arrays for group in groups), curves, diverged)


def _loss(scores: Scores) -> str:
    finite = scores["loss"][np.isfinite(scores["loss"])]
    return f", loss {finite.mean():.4g}" if len(finite) else ""
