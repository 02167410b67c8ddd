"""The points of a grid, each named by all that its answer depends on."""

import dataclasses
import hashlib
import itertools
import json
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

import funcspace as fs
from funcspace.errors import InputError
from funcspace.machines.activations.imports import modules_in
from funcspace.machines.files import machine_from_dict, without_imports
from funcspace.runtime.versions import METHOD_VERSIONS
from funcspace.sweeps.spec import TABLES, Spec

# Left out of a point's family, so that a larger budget finds the blocks of a smaller one.
BUDGET = ("error", "max_draws", "draws")


@dataclasses.dataclass(frozen=True, slots=True)
class Point:
    """One call of a question, or the reason why there can be none.

    Attributes:
        about: All that the answer depends on, as plain values. `name` is its hash.
        tables: The arguments that are arrays.
    """

    name: str
    about: dict[str, Any]
    machine: Any
    arguments: dict[str, Any]
    tables: dict[str, Any]
    failure: str = ""


def points_of(spec: Spec, *, importing: bool = True) -> tuple[list[Point], list[str]]:
    """Return all points, with the last axis changing fastest, and notes on how data were read.

    Without `importing`, a point whose activation is named as module:function matches no stored one.
    """
    question = spec.question
    head = {"question": question.name, "method_version": METHOD_VERSIONS[question.name]}
    grid = _combinations(spec, "machine")
    with modules_in(spec.folder):
        machines = [_machine(fields if importing else without_imports(fields)) for fields in grid]
    if all(machine is None for machine, _, _ in machines):
        raise InputError(machines[0][2])
    digests: dict[int, str] = {}
    data = [_read(spec, keys) for keys in _combinations(spec, "data")]
    calls = [
        _call({key: value for key, value in (read | given).items() if value is not None}, digests)
        for given in _combinations(spec, "arguments")
        for read, _ in data
    ]
    seeds = [int(seed) if "rng" in question.parameters else None for seed in _seeds(spec)]
    points = []
    for (machine, fields, failure), (arguments, tables, plain), seed in itertools.product(
        machines, calls, seeds
    ):
        about = head | {"machine": fields, "arguments": plain, "seed": seed}
        points.append(Point(name_of(about), about, machine, arguments, tables, failure))
    return points, list(dict.fromkeys(note for _, notes in data for note in notes))


def name_of(about: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(about, sort_keys=True).encode()).hexdigest()


def without(about: Mapping[str, Any], section: str, keys: Any) -> dict[str, Any]:
    """Return a point's description less some keys of one section."""
    return {**about, section: {k: v for k, v in about[section].items() if k not in keys}}


def _seeds(spec: Spec) -> list[Any]:
    return [keys["seed"] for keys in _combinations(spec, "")]


def _combinations(spec: Spec, section: str) -> list[dict[str, Any]]:
    settings = [setting for setting in spec.settings if setting.section == section]
    names = [setting.name for setting in settings]
    grid = itertools.product(*(setting.values for setting in settings))
    return [dict(zip(names, values, strict=True)) for values in grid]


def _machine(fields: dict[str, Any]) -> tuple[Any, dict[str, Any], str]:
    """Return a machine, its fields in their standard form, and why it cannot be made."""
    try:
        machine = machine_from_dict(fields)
        plain = machine.to_dict()
        if isinstance(machine, fs.Network):  # so that a default and its number share their blocks
            machine = machine.replace(sigma_w=machine.sigma_w)
        if isinstance(machine, fs.Network) and callable(machine.activation):  # it may be edited
            plain["activation_values"] = _digest(machine.phi.fingerprint())
    except InputError as cause:
        return None, _plain(fields), str(cause)
    return machine, _plain(plain), ""


def _read(spec: Spec, keys: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    if not keys or spec.question.from_data is None:
        return {}, []
    keys |= {key: spec.located(keys[key]) for key in ("path", "test") if key in keys}
    data = fs.read_data(**keys)
    if data.y is None and {"y", "f"} & set(spec.question.required):
        raise InputError("[data] needs the key 'target': the name of the column to predict.")
    return spec.question.from_data(data), [data.describe(), *data.notes]


def _call(given: dict[str, Any], digests: dict[int, str]) -> tuple[dict[str, Any], ...]:
    """Return the small arguments, the arrays, and a description of both."""
    arguments, tables, plain = {}, {}, {}
    for name, value in given.items():
        if name in TABLES or (name == "f" and not isinstance(value, str | fs.BooleanFunction)):
            if id(value) not in digests:
                digests[id(value)] = _digest(value)
            tables[name], plain[name] = value, digests[id(value)]
        else:
            arguments[name] = np.inf if isinstance(value, str) and value == "inf" else value
            plain[name] = _plain(arguments[name])
    return arguments, tables, plain


def _digest(table: Any) -> str:
    try:
        array = np.asarray(table)
    except ValueError:  # ragged; the question will say so
        array = np.asarray(repr(table))
    numeric = array.dtype.kind in "biuf"
    content = np.ascontiguousarray(array).data if numeric else repr(array.tolist()).encode()
    digest = hashlib.sha256(content)
    if np.ma.is_masked(table):
        digest.update(table.mask.tobytes())
    columns = list(getattr(table, "columns", ()))
    digest.update(f"{array.dtype.str if numeric else ''}{array.shape}{columns}".encode())
    return f"sha256:{digest.hexdigest()}"


def _plain(value: Any) -> Any:
    """Return a value as JSON holds it, with one spelling for 1e6 and 1000000."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real):
        real = float(value)
        return int(real) if real.is_integer() else real if np.isfinite(real) else str(real)
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range | np.ndarray):
        return [_plain(item) for item in value]
    return value if value is None else str(value)
