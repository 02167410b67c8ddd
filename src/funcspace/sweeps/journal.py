"""Keeping a solver's blocks as they finish, and giving them back to it in a later run."""

import contextlib
import functools
import hashlib
import itertools
import math
import pickle
import threading
import time
import types
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

import funcspace
from funcspace.runtime.cluster import Cluster
from funcspace.runtime.progress import Progress
from funcspace.runtime.runner import Results, Task
from funcspace.sweeps import records

SAVE_SECONDS = 1.0
SAVE_BYTES = 2**25

Reader = Callable[[], dict[str, bytes]]


class OutOfTimeError(Exception):
    """A journal's time is up. Its blocks are saved, so the work can go on elsewhere."""


class Share(Progress):
    """Notes how far a question is, in place of showing a bar."""

    def __init__(self) -> None:
        super().__init__("", visible=False)
        self.fraction = 0.0

    def update(self, fraction: float, note: str = "") -> None:
        self.fraction = min(fraction, 1.0)


class Journal:
    """A `Keeper` that knows a block by all that goes into it: its task, arrays and streams.

    The solver runs from its start every time, and merges the same blocks in the same order. So it
    cannot count one twice, and ends as it would have without the journal.

    Args:
        packs: Each returns the records of a pack from an earlier run.
        save: Takes a new pack. With None, nothing is kept.
        seconds: After this long, stop at the end of a block.
    """

    def __init__(
        self,
        packs: Sequence[Reader],
        save: Callable[[bytes], object] | None,
        stop: threading.Event,
        cluster: Cluster | None = None,
        seconds: float = math.inf,
    ) -> None:
        self.stop, self.cluster, self.progress = stop, cluster, Share()
        self.computed = self.reused = 0
        self._packs, self._save = packs, save
        self._read = functools.lru_cache(2)(lambda index: packs[index]())
        self._unsaved: dict[str, bytes] = {}
        self._bytes, self._saved_at = 0, time.monotonic()
        self._deadline = self._saved_at + seconds

    def replay(
        self, task: Task, blocks: Iterable[Any], run: Callable[[Iterable[Any]], Results]
    ) -> Results:
        """Yield each block's result, with run(blocks) for those that are not known."""
        # Blocks hold the solvers' inner classes, so they belong to one release.
        prefix = fingerprint((funcspace.__version__, task)) if self._save else ""
        named, ahead = itertools.tee((prefix and fingerprint((prefix, b)), b) for b in blocks)
        missing = (block for name, block in ahead if name not in self._places)
        with contextlib.closing(run(missing)) as fresh:
            for name, block in named:
                if name not in self._places:
                    yield self._noted(name, next(fresh))
                elif record := self._read(self._places[name]).get(name):
                    self.reused += 1
                    yield records.decoded(record)
                else:  # its pack has gone since it was listed
                    yield from (self._noted(name, result) for result in run([block]))

    def flush(self) -> None:
        """Save the blocks that have finished since the last time."""
        if self._save and self._unsaved:
            pack, self._unsaved = records.packed(self._unsaved), {}
            self._save(pack)
        self._bytes, self._saved_at = 0, time.monotonic()

    @functools.cached_property
    def _places(self) -> dict[str, int]:
        return {name: index for index in range(len(self._packs)) for name in self._read(index)}

    def _noted(self, name: str, result: Any) -> Any:
        self.computed += 1
        if name:
            with contextlib.suppress(TypeError):  # it has no stored form, and is computed again
                self._unsaved[name] = records.encoded(result)
                self._bytes += len(self._unsaved[name])
        now = time.monotonic()
        if now > self._saved_at + SAVE_SECONDS or self._bytes > SAVE_BYTES:
            self.flush()
        if now > self._deadline:
            raise OutOfTimeError
        return result


class _Hasher(pickle.Pickler):
    """Walks through an object as pickle does, only to hash it."""

    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        super().__init__(types.SimpleNamespace(write=self.hash.update), protocol=5)
        self.fast = True  # equal objects give equal bytes, whether or not they are one object

    def reducer_override(self, value: Any) -> Any:
        if hasattr(value, "py_func"):  # a compiled function would bring a random id along
            return str, (f"{value.__module__}:{value.__qualname__}",)
        if type(value) is np.ndarray and not value.dtype.hasobject:  # read-only or not
            digest = hashlib.sha256(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
            return str, (f"{value.dtype.descr}{value.shape}{digest.hexdigest()}",)
        return NotImplemented


def fingerprint(value: Any) -> str:
    """Return a hash of an object's content; "" if it holds something like a closure."""
    hasher = _Hasher()
    try:
        hasher.dump(value)
    except (pickle.PicklingError, AttributeError, TypeError, ValueError, RecursionError):
        return ""
    return hasher.hash.hexdigest()[:40]
