import os
import subprocess
import sys
from pathlib import Path


def test_gpu_kernels_on_the_simulator():
    printed = subprocess.check_output(
        [sys.executable, "-m", "tests.cuda.simulated"],
        env=os.environ | {"NUMBA_ENABLE_CUDASIM": "1"},
        cwd=Path(__file__).parents[2],
        text=True,
    )
    assert printed.split() == ["kernels", "pivots", "weights"]
