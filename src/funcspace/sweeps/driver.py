"""Running a sweep's jobs on threads or a cluster, and storing what each finds."""

import collections
import concurrent.futures
import dataclasses
import functools
import queue
import threading
import time
import warnings
from typing import Any, NamedTuple

from funcspace.errors import AccuracyWarning, InputError
from funcspace.runtime.cluster import ClusterError
from funcspace.runtime.progress import Progress
from funcspace.runtime.runner import Runner, kept_by
from funcspace.sweeps.answers import Answer
from funcspace.sweeps.jobs import Job
from funcspace.sweeps.journal import Journal, OutOfTimeError
from funcspace.sweeps.store import Store, StoreError

# A job runs whole on one worker for this long, and then goes on with its blocks spread over all.
WORKER_SECONDS = 20.0
LAST_JOBS_SECONDS = 2.0  # the same, once there are too few jobs to keep the workers busy
SENT_BYTES = 2**24  # a job with more stored blocks is spread from the start
SPREAD_JOBS = 8
TINY_SECONDS = 0.004  # such jobs are mostly Python, and side by side they only hinder each other
MANY_ROWS = 2000  # from here on, a job fills the threads, and two might not fit in memory
_FATAL = (ClusterError, StoreError, concurrent.futures.CancelledError)


class Attempt(NamedTuple):
    """What came of a job: answers, a failure, or neither if its time ran out."""

    answers: list[Answer] | None = None
    failure: str = ""
    computed: int = 0
    reused: int = 0
    seconds: float = 0.0
    packs: tuple[bytes, ...] = ()


@dataclasses.dataclass
class Findings:
    """Answers and reasons for failure by the names of their points, and a count of blocks."""

    answers: dict[str, Answer] = dataclasses.field(default_factory=dict)
    failures: dict[str, str] = dataclasses.field(default_factory=dict)
    blocks_computed: int = 0
    blocks_reused: int = 0


class Driver:
    """Keeps a few jobs in flight. Only this process writes, so workers need no shared disk."""

    def __init__(self, jobs: list[Job], store: Store | None, runner: Runner) -> None:
        self._waiting, self._to_spread = collections.deque(jobs), collections.deque[Job]()
        self._store, self._runner = store, runner
        large = any(job.rows > MANY_ROWS for job in jobs)
        self._at_once = 1 if large else SPREAD_JOBS if runner.cluster else runner.threads
        self._here: dict[Any, tuple[Job, Journal]] = {}
        self._away: dict[Any, Job] = {}
        self._shared: dict[tuple[Any, ...], Any] = {}
        self._finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._stop, self._tiny = threading.Event(), False
        self._points = sum(len(job.points) for job in jobs)
        self._findings = Findings()

    def run(self) -> Findings:
        pool = concurrent.futures.ThreadPoolExecutor(self._at_once, "funcspace-sweep")
        start = time.monotonic()
        try:
            with Progress("Sweep") as bar, warnings.catch_warnings():
                warnings.simplefilter("ignore", AccuracyWarning)  # the sweep gives one for all
                while self._waiting or self._to_spread or self._here or self._away:
                    self._start_jobs(pool)
                    self._wait()
                    self._show(bar, time.monotonic() - start)
        finally:
            self._stop.set()
            pool.shutdown(wait=False, cancel_futures=True)
            # Jobs save their last blocks as they stop.
            concurrent.futures.wait([future for future in self._here if future.running()], 0.5)
            if self._runner.cluster:
                self._runner.cluster.cancel(self._away)
            self._away.clear()
        return self._findings

    def _start_jobs(self, pool: concurrent.futures.Executor) -> None:
        cluster, local = self._runner.cluster, self._waiting
        if cluster:
            local, slots = self._to_spread, cluster.slots()
            while self._waiting and len(self._away) < 2 * slots and len(local) < self._at_once:
                seconds = WORKER_SECONDS if len(self._waiting) > slots else LAST_JOBS_SECONDS
                self._send(self._waiting.popleft(), seconds)
        while local and len(self._here) < (1 if self._tiny else self._at_once):
            job, store = local.popleft(), self._store
            packs = [functools.partial(store.read, p) for p in self._packs(job)] if store else []
            save = functools.partial(store.add_blocks, job.family) if store else None
            journal = Journal(packs, save, self._stop, cluster)
            future = pool.submit(_attempt, job, journal, self._runner.threads)
            self._here[future] = job, journal
            future.add_done_callback(self._finished.put)

    def _packs(self, job: Job) -> list[Any]:
        return self._store.blocks(job.family) if self._store else []

    def _send(self, job: Job, seconds: float) -> None:
        cluster = self._runner.cluster
        known: dict[str, bytes] = {}
        assert cluster is not None
        for path in self._packs(job):
            known |= self._store.read(path) if self._store else {}
            if sum(len(record) for record in known.values()) > SENT_BYTES:
                self._to_spread.append(job)
                return
        key = tuple((name, id(table)) for name, table in job.tables.items())
        if key not in self._shared:  # the data travel once, and not with each job
            self._shared[key] = cluster.share(functools.partial(_attempt_on_worker, job.tables))
        order = dataclasses.replace(job, tables={}), known, seconds
        future = cluster.submit(self._shared[key], [order])
        self._away[future] = job
        future.add_done_callback(self._finished.put)

    def _wait(self) -> None:
        try:
            future = self._finished.get(timeout=TINY_SECONDS if self._tiny else 0.1)
        except queue.Empty:
            self._tiny = False
            return
        if future in self._here:
            job, attempt = self._here.pop(future)[0], future.result()
            self._tiny = attempt.seconds < TINY_SECONDS
        else:
            job, attempt = self._away.pop(future), self._received(future)
        self._finish(job, attempt)

    def _finish(self, job: Job, attempt: Attempt) -> None:
        self._findings.blocks_computed += attempt.computed
        self._findings.blocks_reused += attempt.reused
        if self._store:
            for pack in attempt.packs:
                self._store.add_blocks(job.family, pack)
        if attempt.answers is not None:
            pairs = list(zip(job.points, attempt.answers, strict=True))
            if self._store:
                self._store.add_answers({p.name: {"point": p.about, "answer": a} for p, a in pairs})
            self._findings.answers.update((point.name, answer) for point, answer in pairs)
        elif not attempt.failure:
            self._to_spread.append(job)
        elif len(job.points) > 1:  # one bad depth must not take the others with it
            self._waiting.extend(job.halves())
        else:
            self._findings.failures[job.points[0].name] = attempt.failure

    def _received(self, future: Any) -> Attempt:
        assert self._runner.cluster is not None
        try:
            return self._runner.cluster.results(future)[0][0]
        except _FATAL:
            raise
        except Exception as cause:  # such as a job that killed every worker that it was given to
            return Attempt(failure=_reason(cause))

    def _show(self, bar: Progress, seconds: float) -> None:
        failed = len(self._findings.failures)
        done = len(self._findings.answers) + failed
        share = (done + sum(j.progress.fraction for _, j in self._here.values())) / self._points
        note = f"{done:,} of {self._points:,} points" + f", {failed:,} failed" * (failed > 0)
        left = f", about {in_time(seconds * (1 - share) / share)} left" if share else ""
        bar.update(share, note + left)


def in_time(seconds: float) -> str:
    """Write a length of time as, say, "3 min"."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def _attempt(job: Job, journal: Journal, threads: int) -> Attempt:
    answers, failure, start = None, "", time.monotonic()
    try:
        with kept_by(journal):
            answers = job.answers(threads)
    except OutOfTimeError:
        pass
    except _FATAL:
        raise
    except Exception as cause:
        failure = _reason(cause)
    finally:
        journal.flush()
    return Attempt(answers, failure, journal.computed, journal.reused, time.monotonic() - start)


def _attempt_on_worker(
    tables: dict[str, Any], order: tuple[Job, dict[str, bytes], float]
) -> Attempt:
    job, known, seconds = order
    packs: list[bytes] = []
    journal = Journal([known.copy], packs.append, threading.Event(), seconds=seconds)
    attempt = _attempt(dataclasses.replace(job, tables=tables), journal, 1)
    return attempt._replace(packs=tuple(packs))


def _reason(cause: Exception) -> str:
    return str(cause) if isinstance(cause, InputError) else f"{type(cause).__name__}: {cause}"
