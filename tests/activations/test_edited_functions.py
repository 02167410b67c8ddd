"""A function that the user has changed gets no answer of the function that it was."""

import numpy as np
import pytest

import funcspace as fs
from funcspace.sweeps.points import _machine

SETTINGS = {"leak": 0.0, "threshold": 0.5, "ceiling": 100.0}


def edited(h):
    clipped = np.minimum(h, SETTINGS["ceiling"])
    return clipped * (h > SETTINGS["threshold"])


def leaky(h):
    return np.maximum(h, SETTINGS["leak"] * h)


def test_one_network_follows_its_function(monkeypatch):
    network = fs.Network(2, leaky, 1)
    for leak, functions in ((0.0, 5), (1.0, 4)):
        monkeypatch.setitem(SETTINGS, "leak", leak)
        assert len(fs.sample(network, 2, 1000, rng=0, threads=1)) == functions
        assert fs.kernel(network, [[1.0]]).item() == pytest.approx((1 + leak**2) / 2)


@pytest.mark.parametrize(("name", "value"), [("threshold", 0.5001), ("ceiling", 200.0)])
def test_a_sweep_tells_the_two_apart(monkeypatch, name, value):
    fields = {"depth": 2, "activation": edited}
    before = _machine(fields)[1]["activation_values"]
    assert _machine(fields)[1]["activation_values"] == before
    monkeypatch.setitem(SETTINGS, name, value)
    assert _machine(fields)[1]["activation_values"] != before
