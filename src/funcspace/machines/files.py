"""Reading a machine of either kind from a file."""

from collections.abc import Mapping
from typing import Any

from funcspace.machines.base import is_json_file, parse_fields
from funcspace.machines.circuit import Circuit
from funcspace.machines.network import Network
from funcspace.runtime.files import FilePath, read_settings


def load_machine(path: FilePath, **changes: Any) -> Network | Circuit:
    """Read a machine from a .json or TOML file; keywords override the file's fields."""
    text = read_settings(path, "machine file")
    return machine_from_dict(parse_fields(text, "JSON" if is_json_file(path) else "TOML") | changes)


def machine_from_dict(fields: Mapping[str, Any]) -> Network | Circuit:
    """Make a circuit if the fields name gates, and otherwise a network."""
    # A near miss such as "gate" also counts, so that the error suggests "gates".
    is_circuit = any(str(key).lower().startswith("gat") for key in fields)
    return Circuit.from_dict(fields) if is_circuit else Network.from_dict(fields)
