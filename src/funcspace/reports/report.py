"""One page about a machine, or about the machines that suit a table of data."""

import warnings
from typing import Any

from funcspace import checks
from funcspace.errors import AccuracyWarning, InputError
from funcspace.machines.circuit import Circuit
from funcspace.machines.network import Network
from funcspace.questions.arguments import checked_machine
from funcspace.reports.page import Report
from funcspace.runtime.effort import Effort
from funcspace.runtime.files import FilePath, require_separate, writable_path
from funcspace.runtime.streams import Seed

MAX_VARIABLES = 10


def report(
    machine: Network | Circuit | None = None,
    n: int | None = None,
    out: FilePath | None = None,
    *,
    data: Any = None,
    target: Any = None,
    error: float | None = None,
    max_draws: int | None = None,
    rng: Seed = None,
    threads: int | None = None,
    executor: Any = None,
) -> Report:
    """Make a self-contained HTML page about the functions of n ≤ 10 variables a machine computes.

    Args:
        out: The file to write. The page is also in the answer's `html`.
        data, target: In place of a machine and n: a file and the column to predict, or what
            `read_data` returned. The page then ranks networks by how well they suit the data.
        error: The relative standard error of each probability, where it is not counted.
        max_draws: How many machines to draw, where functions are counted.

    The other keywords are those of `distribution`.
    """
    if out is not None:
        writable_path(out)
        inputs = [("data", getattr(data, "source", data)), ("target", target)]
        require_separate([("out", out)], inputs)
    seed = Effort.checked(error, max_draws, rng, threads, executor).streams.seed
    if data is not None:
        if any(given is not None for given in (machine, n, error, max_draws)):
            raise InputError("A report on data takes no machine, n, error or max_draws.")
        page = _of_data(data, target, seed, threads)
    elif target is not None:
        raise InputError("target names a column of data. Give data too.")
    else:
        from funcspace.reports.machine_report import machine_report

        machine, n = checked_machine(machine), checks.integer("n", n, 1, MAX_VARIABLES)
        effort: dict[str, Any] = {"error": error, "max_draws": max_draws}
        # The footer shows the seed, so a fresh one is kept short.
        effort |= {"rng": seed if seed == rng else seed % 10**9}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", AccuracyWarning)  # the page says so, by the figure
            page = machine_report(machine, n, effort | {"threads": threads, "executor": executor})
    return page if out is None else page.save(out)


def _of_data(data: Any, target: Any, seed: int, threads: int | None) -> Report:
    from funcspace.data.read import Data, read_data
    from funcspace.reports.data_report import data_report

    if not isinstance(data, Data):
        data = read_data(data, target)
    return data_report(data, rng=seed, threads=threads)
