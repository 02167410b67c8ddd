"""From what a user writes for an activation to the object that solvers use, and back."""

import importlib
from collections.abc import Callable
from typing import Any

from funcspace import checks
from funcspace.errors import InputError, shown, suggestion
from funcspace.machines.activations.builtin import BUILT_IN
from funcspace.machines.activations.traits import Activation
from funcspace.machines.activations.user import UserActivation

MAX_PARAMETER = 1e6


def read_activation(given: Any) -> tuple[str | Callable[[Any], Any], Activation]:
    """Return an activation's standard spelling (or the user's function) and its object."""
    if callable(given):
        return given, UserActivation(given)
    if not isinstance(given, str):
        raise InputError(f"activation must be a name or a function, got {shown(given)}.")
    head, colon, tail = (part.strip() for part in given.partition(":"))
    name = head.lower().replace("-", "_")
    if name not in BUILT_IN:
        if colon and tail.replace(".", "_").isidentifier():
            return read_activation(_imported(head, tail))
        raise InputError(f"Unknown activation {shown(given)}. {suggestion(name, BUILT_IN)}")
    kind = BUILT_IN[name]
    if kind._field_defaults:
        if colon:
            raise InputError(f"The activation {name!r} takes no parameter, got {shown(given)}.")
        return name, kind()
    try:
        value = float(tail)
    except ValueError:
        raise InputError(
            f"The activation {shown(given)} needs a number after a colon, as in '{name}:0.1'."
        ) from None
    value = checks.number(f"The parameter of {name}", value, -MAX_PARAMETER, MAX_PARAMETER)
    return f"{name}:{value!r}", kind(value)


def saved_name(activation: str | Callable[[Any], Any]) -> str:
    """Return the name under which an activation can be read back."""
    if isinstance(activation, str):
        return activation
    name = getattr(activation, "__qualname__", getattr(activation, "__name__", ""))
    # Not every ufunc names its module.
    for module in (getattr(activation, "__module__", None), "numpy", "scipy.special"):
        try:
            if module and module != "__main__" and _imported(module, name) is activation:
                return f"{module}:{name}"
        except InputError:
            continue
    raise InputError(
        f"The activation {shown(activation)} cannot be saved, because it cannot be imported. "
        "Define it in a module and name it as 'module:function'."
    )


def _imported(module: str, name: str) -> Callable[[Any], Any]:
    try:
        found: Any = importlib.import_module(module)
        for part in name.split("."):
            found = getattr(found, part)
    except (ImportError, AttributeError, ValueError, TypeError) as cause:
        raise InputError(f"Cannot import the activation '{module}:{name}': {cause}.") from None
    if not callable(found):
        raise InputError(f"The activation '{module}:{name}' is not a function.")
    return found
