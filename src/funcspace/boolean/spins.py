"""Arrays that are known to hold spins, which their values alone cannot always show."""

from collections.abc import Iterable
from typing import Any

import numpy as np


class Spins(np.ndarray):
    """Outputs as +1 (False) and −1 (True), with 0 for an open pattern.

    Slices, copies, negations and products of such arrays are still known to be spins. After any
    other change the array may hold anything, such as bits, and is read by its values.
    """

    are_spins: bool

    def __array_finalize__(self, source: Any) -> None:
        self.are_spins = getattr(source, "are_spins", True)

    def __setitem__(self, place: Any, values: Any) -> None:
        self.are_spins &= bool(np.isin(values, (1, -1)).all())
        super().__setitem__(place, values)

    def __array_wrap__(self, result: Any, context: Any = None, return_scalar: bool = False) -> Any:
        operation, operands = context[:2] if context else (None, ())
        are_spins = operation in (np.negative, np.multiply) and all(map(known_spins, operands))
        if isinstance(result, Spins):  # it was changed in place
            result.are_spins = are_spins
            return result
        if return_scalar:
            return result[()]
        return result.view(Spins) if are_spins else result


def known_spins(outputs: Any) -> bool:
    return isinstance(outputs, Spins) and outputs.are_spins


def only_ones(function: Any) -> bool:
    """Tell whether a function is an array that could be either constant."""
    return (array := _signed(function)) is not None and bool((array == 1).all())


def in_one_convention(functions: Iterable[Any]) -> list[Any]:
    """Return several functions, with arrays of nothing but 1 read as the arrays beside them are."""
    functions = list(functions)
    arrays = {k: array for k, f in enumerate(functions) if (array := _signed(f)) is not None}
    ones = [k for k, array in arrays.items() if only_ones(array)]
    spins, bits = (any((a == mark).any() for a in arrays.values()) for mark in (-1, 0))
    if spins != bits:
        for k in ones:
            functions[k] = arrays[k].view(Spins) if spins else arrays[k].astype(bool)
    return functions


def _signed(function: Any) -> np.ndarray | None:
    """Return a function as an array, if it is one whose type could hold either bits or spins."""
    if isinstance(function, str) or known_spins(function):
        return None
    try:
        array = np.asarray(function)
    except ValueError:
        return None
    return array if array.dtype.kind in "if" and array.size else None
