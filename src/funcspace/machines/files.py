"""Reading a machine of either kind from a file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from funcspace.machines.activations.imports import modules_in
from funcspace.machines.activations.names import untrusted
from funcspace.machines.base import is_json_file, parse_fields
from funcspace.machines.circuit import Circuit
from funcspace.machines.network import Network
from funcspace.runtime.files import FilePath, read_settings


def load_machine(path: FilePath, **changes: Any) -> Network | Circuit:
    """Read a machine from a .json or TOML file; keywords override the file's fields.

    An activation named as "module:function" is imported, from beside the file if it is there.
    """
    text = read_settings(path, "machine file")
    fields = parse_fields(text, "JSON" if is_json_file(path) else "TOML")
    with modules_in(Path(path).expanduser().parent):
        return machine_from_dict(fields | changes)


def without_imports(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return fields from which a machine can be made without running any code that they name."""
    return {
        key: untrusted(value) if key == "activation" else value for key, value in fields.items()
    }


def machine_from_dict(fields: Mapping[str, Any]) -> Network | Circuit:
    """Make a circuit if the fields name gates, and otherwise a network."""
    # A near miss such as "gate" also counts, so that the error suggests "gates".
    is_circuit = any(str(key).lower().startswith("gat") for key in fields)
    return Circuit.from_dict(fields) if is_circuit else Network.from_dict(fields)
