"""Any question over a grid of machines and arguments."""

import contextlib
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from funcspace import checks
from funcspace.errors import AccuracyWarning
from funcspace.machines.activations.names import NotImported
from funcspace.machines.base import Machine
from funcspace.machines.network import Network
from funcspace.runtime.files import FilePath
from funcspace.runtime.interrupts import terminating_gently
from funcspace.runtime.runner import Runner
from funcspace.runtime.streams import Streams
from funcspace.sweeps.driver import Driver, Findings
from funcspace.sweeps.jobs import family_of, jobs_for
from funcspace.sweeps.points import points_of
from funcspace.sweeps.results import Results
from funcspace.sweeps.spec import Fixed, Spec, checked_spec, machine_keys, read_spec, table_of
from funcspace.sweeps.store import Store

if TYPE_CHECKING:
    import xarray


def sweep(
    spec: Any,
    machine: Any = None,
    arguments: Mapping[str, Any] | None = None,
    *,
    data: Mapping[str, Any] | None = None,
    out: FilePath | None = None,
    rng: Any = None,
    threads: int | None = None,
    executor: Any = None,
    dry_run: bool = False,
    trust: bool = False,
    **more: Any,
) -> "xarray.Dataset":
    """Ask a question at every point of a grid, in which each list is an axis.

    `sweep("entropy", activation=["relu", "sign"], depth=range(2, 9), n=7, out="runs")`

    The result has the axes as dimensions, and the variables `value`, `stderr`, `method`, `kind`,
    `converged`, `note`, `status` and `failure`. A point that fails does not stop the others.

    Args:
        spec: A question or its name; or a spec, as a file name or a dictionary.
        machine: A machine or its fields. Like all that follows, it overrides the spec.
        arguments: Those of the question.
        data: Those of `read_data`, for a question about rows.
        out: A folder in which results are kept, so that a later run computes only what is new.
        rng: The seed of every point, 0 by default, or a list of seeds.
        executor: A Dask `Client`, a scheduler's address or a pool. It never changes the answer.
        dry_run: Compute and write nothing; `status` tells which points are done.
        trust: Let a dry run import an activation named as "module:function". It needs the
            function to tell whether such a point is done.
        more: Further fields of the machine and arguments of the question.
    """
    checked = spec_from(spec, machine, arguments, data, rng, more)
    dry_run, trust = checks.flag("dry_run", dry_run), checks.flag("trust", trust)
    results = run(checked, out, threads, executor, dry_run, trust)
    for message, category in cautions(results):
        warnings.warn(message, category, stacklevel=2)
    return results.dataset()


def spec_from(
    spec: Any, machine: Any, arguments: Any, data: Any, rng: Any, more: dict[str, Any]
) -> Spec:
    """Gather the arguments of `sweep` into one checked spec."""
    keys, folder = {"question": spec}, Path()
    if isinstance(spec, Mapping):
        keys = dict(spec)
    elif isinstance(spec, os.PathLike) or (isinstance(spec, str) and set(spec) & set("./\\")):
        keys, folder = read_spec(spec), Path(spec).expanduser().parent
    fields = _fields(keys.get("machine")) | _fields(machine)
    known = machine_keys([*fields, *more])
    keys["machine"] = fields | {key: value for key, value in more.items() if key in known}
    rest = {key: value for key, value in more.items() if key not in known}
    rng = rest.pop("seed", rng)
    for section, given in (("arguments", [arguments or {}, rest]), ("data", [data or {}])):
        tables = [table_of(section, table) for table in (keys.get(section, {}), *given)]
        keys[section] = {key: value for table in tables for key, value in table.items()}
    if rng is not None:
        keys["seed"] = Streams.from_rng(rng).seed if isinstance(rng, np.random.Generator) else rng
    return checked_spec(keys, folder)


def _fields(machine: Any) -> dict[str, Any]:
    """Return a machine's fields as a spec has them."""
    if not isinstance(machine, Machine):
        return {} if machine is None else table_of("machine", machine)
    fields = machine.to_dict()
    if isinstance(machine, Network):
        fields["activation"] = machine.activation
        fields["sigma_w"] = machine.chosen_sigma_w
        if isinstance(machine.width, tuple):
            fields["width"] = Fixed(machine.width)
    return fields


def run(
    spec: Spec,
    out: FilePath | None,
    threads: int | None,
    executor: Any,
    dry_run: bool = False,
    trust: bool = False,
) -> Results:
    """Compute the points that the store lacks."""
    store = None if out is None else Store(out)
    (points, notes), known = points_of(spec, importing=trust or not dry_run), {}
    if store:
        known = store.answers({point.name for point in points})
        families = {p.name: family_of(spec.question, p) for p in points if p.name in known}
        damaged = store.damaged_families(dict.fromkeys(families.values()))
        known = {name: answer for name, answer in known.items() if families[name] not in damaged}
    jobs, found = jobs_for(spec.question, points, known), Findings()
    runner = Runner(threads, executor if jobs and not dry_run else None)
    if not dry_run:
        if store:
            store.prepare()
        with terminating_gently() if store else contextlib.nullcontext():
            found = Driver(jobs, store, runner).run()
        if store:
            store.prepare()  # jobs may have come upon more damage
    return Results(
        spec,
        points,
        notes,
        known | found.answers,
        found.failures,
        sum(point.name in known for point in points),
        found.blocks_computed,
        found.blocks_reused,
        tuple(store.damaged) if store else (),
    )


def cautions(results: Results) -> list[tuple[str, type[Warning]]]:
    """Return what a user must hear of: damage, failures, and errors that were not reached."""
    found: list[tuple[str, type[Warning]]] = [
        (f"The stored file {path} is damaged; what it held is computed again.", UserWarning)
        for path in results.damaged
    ]
    activations = (getattr(point.machine, "activation", None) for point in results.points)
    if name := next((name for name in activations if isinstance(name, NotImported)), None):
        message = (
            f"A dry run does not import {name!r}, so its points count as missing. "
            "To see which are done, add --trust (in Python, trust=True)."
        )
        found.append((message, UserWarning))
    total = f"of {len(results.cells):,} points"
    if failed := [cell["failure"] for cell in results.cells if cell["failure"]]:
        found.append((f"{len(failed):,} {total} failed. The first: {failed[0]}", UserWarning))
    if rough := [c["note"] for c in results.cells if c["status"] == "done" and not c["converged"]]:
        advice = rough[0] or "Raise max_draws, or allow a larger error."
        message = f"{len(rough):,} {total} did not converge. The first: {advice}"
        found.append((message, AccuracyWarning))
    return found
