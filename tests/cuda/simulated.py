"""Run the GPU kernels on Numba's simulator, with NumPy standing in for CuPy.

The simulator is chosen before Numba loads, so test_simulator.py starts this as a program.
The sampler of networks needs aligned shared memory, which the simulator lacks.
"""

import numpy as np

from funcspace.runtime import device

device.cupy = lambda: np

import funcspace as fs  # noqa: E402
from funcspace.numerics import cholesky, cuda_lapack  # noqa: E402
from funcspace.runtime.runner import Runner  # noqa: E402
from funcspace.solvers.kernels import cuda as cuda_kernels  # noqa: E402
from funcspace.solvers.orthants import sequential  # noqa: E402
from funcspace.solvers.orthants.cuda import CudaWeights  # noqa: E402
from funcspace.solvers.orthants.propagation import first_sites, posteriors_of  # noqa: E402
from tests.kernels.textbook import scaled_error  # noqa: E402
from tests.support import machine_fields, reference_cases  # noqa: E402


def kernels():
    cuda_kernels.chord = cuda_kernels.chord.py_func  # simulated arrays cannot enter compiled code
    for case in reference_cases("kernels"):
        if case["machine"]["depth"] <= 12 and case["machine"]["activation"] != "tanh":
            network = fs.Network(**machine_fields(case))
            kinds = [kind for kind in ("nngp", "ntk") if case[kind]]
            found = fs.kernel(network, case["x"], kind=kinds, device="cuda")
            for kind, matrix in zip(kinds, found, strict=True):
                assert scaled_error(matrix, case[kind]) < case["tolerance"], case["id"]


def pivots():
    cuda_lapack.THREADS = 4
    factor = np.random.default_rng(0).normal(size=(9, 5))
    a, panel, order = factor @ factor.T, np.zeros((7, 9)), np.zeros(9, int)
    left = a.diagonal().copy()
    assert cuda_lapack.fill_panel(panel, a, left, 1e-12 * left, order, 0) == 5
    assert np.allclose(panel[:5].T, cholesky.pivoted(a, 1e-12, Runner(1))[0])


def weights():
    """One tile takes the same uniform numbers as on the CPU, so the weights are the same."""
    factor = np.random.default_rng(0).uniform(size=(70, 60)) - 0.3
    posteriors = posteriors_of(factor / np.linalg.norm(factor, axis=1)[:, None], None, Runner(1))
    proposals = sequential.propose(
        posteriors, np.ones((1, 70)), first_sites(posteriors, np.zeros(1))
    )
    arguments = np.zeros(1, int), np.uint64(7)
    on_cpu = np.exp(sequential.log_weights(proposals, *arguments))
    assert on_cpu.any()
    assert np.allclose(np.exp(CudaWeights(proposals)(*arguments)), on_cpu, rtol=1e-2, atol=0)


if __name__ == "__main__":
    with np.errstate(over="ignore"):  # hashes wrap around
        for check in (kernels, pivots, weights):
            check()
            print(check.__name__, flush=True)
