"""Reading a machine of either kind from a file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from funcspace.errors import InputError
from funcspace.machines.base import is_json_file, parse_fields
from funcspace.machines.circuit import Circuit
from funcspace.machines.network import Network
from funcspace.runtime.files import FilePath

MAX_FILE_BYTES = 10**7


def load_machine(path: FilePath, **changes: Any) -> Network | Circuit:
    """Read a machine from a .json or TOML file; keywords override the file's fields."""
    try:
        with Path(path).expanduser().open(encoding="utf-8-sig") as file:
            text = file.read(MAX_FILE_BYTES + 1)
    except OSError as cause:
        raise InputError(f"Cannot read the machine file {path}: {cause.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"The machine file {path} is not UTF-8. Save it as UTF-8.") from None
    if len(text) > MAX_FILE_BYTES:
        raise InputError(f"{path} is over 10 MB, which is too large for a machine file.")
    return machine_from_dict(parse_fields(text, "JSON" if is_json_file(path) else "TOML") | changes)


def machine_from_dict(fields: Mapping[str, Any]) -> Network | Circuit:
    """Make a circuit if the fields name gates, and otherwise a network."""
    # A near miss such as "gate" also counts, so that the error suggests "gates".
    is_circuit = any(str(key).lower().startswith("gat") for key in fields)
    return Circuit.from_dict(fields) if is_circuit else Network.from_dict(fields)
