import json
from types import SimpleNamespace

import pytest
from hypothesis import settings

from funcspace.cli.main import run
from funcspace.errors import InputError
from funcspace.runtime import device as device_module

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


@pytest.fixture
def cupy():
    """CuPy, on a machine with a GPU."""
    try:
        return device_module.cupy()
    except InputError as missing:
        pytest.skip(str(missing))


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    """Each device that this machine has."""
    if request.param == "cuda":
        request.getfixturevalue("cupy")
    return request.param
