"""The time to start, beside that of importing the libraries underneath."""

import subprocess
import sys
from functools import partial
from pathlib import Path

from benchmarks.case import Case


def command(*words):
    return partial(subprocess.run, words, check=True, stdout=subprocess.DEVNULL)


def case(line, target):
    return Case(
        f"funcspace {line}",
        lambda threads: command(Path(sys.executable).with_name("funcspace"), *line.split()),
        lambda: command(sys.executable, "-c", "import numpy, scipy.linalg, numba"),
        "importing NumPy, SciPy and Numba",
        target,
        threaded=False,
    )


CASES = [case("--help", 2), case("distribution --depth 3 -n 3", 0.5)]
