"""Checks of the arguments that many questions share."""

import warnings
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from funcspace import checks
from funcspace.errors import AccuracyWarning, InputError, shown
from funcspace.machines.base import MAX_DEPTH
from funcspace.machines.circuit import Circuit
from funcspace.machines.network import Network


def checked_machine(machine: Any) -> Network | Circuit:
    if not isinstance(machine, Network | Circuit):
        raise InputError(f"machine must be an fs.Network or an fs.Circuit, got {shown(machine)}.")
    if isinstance(machine, Network):
        machine.probe_anew()
    return machine


def checked_network(machine: Any, question: str) -> Network:
    """Accept a network with normal weights."""
    if not isinstance(checked_machine(machine), Network):
        raise InputError(
            f"{question} needs a network, because a circuit has no real-valued output. "
            "For a circuit, ask for distribution, log_probability or overlaps."
        )
    if machine.weights != "normal":
        raise InputError(
            f"{question} needs weights='normal', because uniform weights do not give Gaussian "
            "fields. For uniform weights, ask for sample."
        )
    return machine


def checked_depths(machine: Network | Circuit, depths: Any) -> list[int]:
    """Return the depths asked for, in the user's order; None stands for the machine's own."""
    if depths is None:
        return [machine.depth]
    if isinstance(depths, str) or not isinstance(depths, Iterable):
        raise InputError(f"depths must be a list such as range(1, 11), got {shown(depths)}.")
    wanted = [checks.integer("Each of depths", depth, 0, MAX_DEPTH) for depth in depths]
    if not wanted:
        raise InputError("depths is empty. Give at least one depth, or leave it out.")
    for depth in (min(wanted), max(wanted)):
        machine.at_depth(depth)  # refuses a list of widths
    return wanted


def checked_rows(machine: Network | Circuit, **tables: Any) -> list[np.ndarray]:
    """Check tables of rows with the same columns, given by their arguments' names.

    Circuits and inputs="binary" take bits or spins (if any table holds a −1); both come back
    as spins, which is what solvers take. Other rows come back unchanged. The columns of data
    frames are matched to the first one's by name.
    """
    names = list(tables)
    wanted = column_names(tables[names[0]])
    arrays = [named_rows(name, table, wanted, names[0]) for name, table in tables.items()]
    for name, array in zip(names, arrays, strict=True):
        if array.shape[1] != arrays[0].shape[1]:
            raise InputError(
                f"{name} has {array.shape[1]} columns, but {names[0]} has {arrays[0].shape[1]}."
            )
    if isinstance(machine, Network) and machine.inputs != "binary":
        return arrays
    spins = any(bool((array == -1).any()) for array in arrays)
    for name, array in zip(names, arrays, strict=True):
        if not ((array == 1) | (array == (-1 if spins else 0))).all():
            raise InputError(
                f"{name} must hold bits (0 and 1) or spins (1 and -1) for this machine. "
                "For real data, use a network with inputs='plain'."
            )
    return arrays if spins else [1 - 2 * array for array in arrays]


def column_names(table: Any) -> list[Hashable]:
    """Return the names of a data frame's columns; none for an array."""
    # An Arrow table's `columns` are its data.
    return list(getattr(table, "column_names", getattr(table, "columns", ())))


def named_rows(name: str, table: Any, wanted: Sequence[Hashable], other: str) -> np.ndarray:
    """Check a table, and put its columns in the order of `other`'s names if both have names."""
    rows, own = checks.rows(name, table), column_names(table)
    if not (own and wanted) or own == list(wanted):
        return rows
    if odd := sorted(set(own) ^ set(wanted), key=str):
        if not any(all(isinstance(label, int) for label in side) for side in (own, wanted)):
            raise InputError(
                f"{other} and {name} must have the same columns, but only one has {shown(odd)}."
            )
        return rows  # pandas numbers the columns of a frame that was given no names
    if not len(own) == len(wanted) == len(set(own)):
        raise InputError(
            f"{other} and {name} repeat a column's name, so their columns cannot be matched. "
            "Give each column a name of its own, or pass arrays to match them by position."
        )
    place = {label: index for index, label in enumerate(own)}
    return np.ascontiguousarray(rows[:, [place[label] for label in wanted]])


def warn_if_unconverged(answers: Iterable[Any]) -> None:
    """Warn the caller of a question, once, if an estimate or a law missed the error asked for."""
    missed = next((answer for answer in answers if not answer.converged), None)
    if missed is not None:
        advice = missed.note or "Raise max_draws, or allow a larger error."
        message = f"The error asked for was not reached. {advice[0].upper()}{advice[1:]}"
        warnings.warn(message, AccuracyWarning, stacklevel=3)
