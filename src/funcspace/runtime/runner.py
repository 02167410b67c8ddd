"""The one driver: it runs blocks of work on threads or an executor and returns them in order."""

import collections
import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from funcspace import checks
from funcspace.errors import InputError, shown
from funcspace.runtime.blas import single_threaded_blas
from funcspace.runtime.device import cupy
from funcspace.runtime.progress import Progress

Block = TypeVar("Block")
Result = TypeVar("Result")

MAX_THREADS = 1024
EXECUTOR_WINDOW = 256  # blocks handed to an executor ahead of the one awaited

# Inside a block, `stop` is the event that its driver sets on Ctrl-C or an error.
_worker = threading.local()


class Runner:
    """Runs blocks. How work is cut never depends on the runner, so neither does a result.

    A block should take 5 ms to 0.3 s, since Ctrl-C waits for it. A block may itself use a
    runner, whose blocks then run in place, with a check for Ctrl-C between them.

    Attributes:
        device: "cpu", or "cuda" if solvers should keep their large arrays on the card. Blocks
            then run one after another, since each fills the card.
    """

    def __init__(
        self, threads: int | None = None, executor: Any = None, device: str = "cpu"
    ) -> None:
        self.threads = checks.integer(
            "threads", available_threads() if threads is None else threads, 1, MAX_THREADS
        )
        if executor is not None and not callable(getattr(executor, "submit", None)):
            raise InputError(f"executor must have a submit method, got {shown(executor)}.")
        if executor is not None and device == "cuda":
            raise InputError("device='cuda' runs on this machine's card. Leave out the executor.")
        self.executor = executor
        self.device = device
        self._showing_progress = False

    @property
    def xp(self) -> Any:
        """The module that makes arrays on the device: NumPy or CuPy."""
        return cupy() if self.device == "cuda" else np

    def __reduce__(self) -> tuple[Any, ...]:
        return Runner, (1,)  # sent along with a block, it runs inner blocks in place

    def map(
        self, task: Callable[[Block], Result], blocks: Iterable[Block], label: str = ""
    ) -> Iterator[Result]:
        """Yield task(block) for each block, in order, with a progress bar if there is a label.

        The task may run in another process, so it must pickle and return all that it makes.
        Blocks are taken lazily; leaving the loop early drops those that have not started.
        """
        return self._run(task, blocks, label, self.executor)

    def each(
        self, task: Callable[[Block], object], blocks: Iterable[Block], label: str = ""
    ) -> None:
        """Run every block on this machine's threads. Tasks may write into shared arrays."""
        collections.deque(self._run(task, blocks, label, None), maxlen=0)

    @contextlib.contextmanager
    def progress(self, label: str) -> Iterator[Progress]:
        """Give a bar for work in rounds of unknown length. Only the outermost bar shows."""
        outermost = bool(label) and not self._showing_progress and not _inside_block()
        self._showing_progress |= outermost
        try:
            with Progress(label, visible=outermost) as bar:
                yield bar
        finally:
            if outermost:
                self._showing_progress = False

    def _run(
        self, task: Callable[[Block], Result], blocks: Iterable[Block], label: str, executor: Any
    ) -> Iterator[Result]:
        total = len(blocks) if isinstance(blocks, Sized) else None
        alone = self.threads == 1 or total == 1 or self.device == "cuda"
        if _inside_block() or (executor is None and alone):
            results = _in_place(task, blocks)
        elif executor is None:
            results = _submitted(_pool(self.threads), task, blocks, 4 * self.threads, local=True)
        else:
            results = _submitted(executor, task, blocks, EXECUTOR_WINDOW, local=False)
        with single_threaded_blas(), self.progress(label) as bar, contextlib.closing(results):
            for done, result in enumerate(results, 1):
                if total:
                    bar.update(done / total)
                yield result


def available_threads() -> int:
    """Return how many processors this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def spans(total: int, size: int) -> list[slice]:
    """Cut range(total) into slices of `size`; the last may be shorter."""
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]


def _inside_block() -> bool:
    return getattr(_worker, "stop", None) is not None


def _in_place(task: Callable[[Any], Any], blocks: Iterable[Any]) -> Any:
    for block in blocks:
        if _inside_block() and _worker.stop.is_set():
            raise CancelledError
        yield task(block)


def _submitted(
    executor: Any, task: Callable[[Any], Any], blocks: Iterable[Any], window: int, *, local: bool
) -> Any:
    stop = threading.Event()
    futures: collections.deque[Any] = collections.deque()
    try:
        for block in blocks:
            futures.append(executor.submit(_run_block, task, block, stop if local else None))
            if len(futures) >= window:
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()
    finally:
        stop.set()
        for future in futures:
            future.cancel()


def _run_block(task: Callable[[Any], Any], block: Any, stop: threading.Event | None) -> Any:
    _worker.stop = stop or threading.Event()
    try:
        with single_threaded_blas():
            return task(block)
    finally:
        _worker.stop = None


@functools.cache
def _pool(threads: int) -> ThreadPoolExecutor:
    """Return a pool that lives on, so that small questions do not pay for starting threads."""
    return ThreadPoolExecutor(threads, thread_name_prefix="funcspace")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child has none of the threads
