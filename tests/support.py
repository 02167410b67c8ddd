"""What tests in every folder share."""

import json
from pathlib import Path

Z_LIMIT = 4.5  # correct code fails on about 7 seeds in a million


def reference_cases(name):
    """Return the cases of a file in tests/reference."""
    return json.loads((Path(__file__).parent / "reference" / f"{name}.json").read_text())["cases"]


def machine_fields(case):
    """Return a reference case's machine with its activation spelt as funcspace spells it."""
    fields = dict(case["machine"])
    for parameter in ("slope", "g"):
        if parameter in fields:
            fields["activation"] += f":{fields.pop(parameter)}"
    return fields
