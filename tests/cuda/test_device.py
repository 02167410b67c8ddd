"""What is particular to the GPU. Tests that take the `device` fixture run there too."""

import numpy as np
import pytest

import funcspace as fs
from funcspace.runtime.device import cupy as load_cupy

ROWS = np.random.default_rng(0).normal(size=(2100, 5))


def test_without_a_gpu_cuda_is_an_error():
    try:
        load_cupy()
    except fs.InputError:
        with pytest.raises(fs.InputError, match=r"funcspace\[cuda\]|NVIDIA card"):
            fs.kernel(fs.Network(2), ROWS[:2], device="cuda")
    else:
        pytest.skip("this machine has a GPU")


@pytest.mark.parametrize("activation", ["relu", "erf"])
def test_arrays_on_the_card_stay_there(cupy, activation):
    network = fs.Network(5, activation, sigma_b=0.1, inputs="bias")
    kernels = fs.kernel(network, cupy.asarray(ROWS), kind=("nngp", "ntk"))
    assert isinstance(kernels, cupy.ndarray)
    assert np.allclose(kernels.get(), fs.kernel(network, ROWS, kind=("nngp", "ntk")), 1e-11, 1e-11)


def test_refusals(cupy):
    with pytest.raises(fs.InputError, match="GPU memory"):
        fs.kernel(fs.Network(2), cupy.ones((500_000, 2)))
    with pytest.raises(fs.InputError, match="is NaN"):
        fs.kernel(fs.Network(2), cupy.full((2, 2), np.nan))
    with pytest.raises(fs.InputError, match="on the GPU"):
        fs.kernel(fs.Network(2), cupy.ones((2, 2)), device="cpu")
    with pytest.raises(fs.InputError, match="built-in"):
        fs.kernel(fs.Network(2, np.tanh), ROWS[:2], device="cuda")
