import json
from types import SimpleNamespace

import pytest
from hypothesis import settings

from funcspace.cli.main import run

settings.register_profile("seeded", deadline=None, derandomize=True, max_examples=60, database=None)
settings.load_profile("seeded")


def _refuse(constant):
    raise AssertionError(f"{constant} is not strict JSON")


@pytest.fixture
def cli(capsys):
    """Run a command line in this process, for its status, out, err and, with --json, data."""

    def call(line, *more):
        arguments = [*line.split(), *map(str, more)]
        status = run(arguments)
        out, err = capsys.readouterr()
        wants_json = "--json" in arguments and status == 0
        data = json.loads(out, parse_constant=_refuse) if wants_json else None
        return SimpleNamespace(status=status, out=out, err=err, data=data)

    return call
