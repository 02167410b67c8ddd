"""Users' own models, and networks read from PyTorch."""

import math
import runpy
import warnings
from pathlib import Path

import numpy as np
import pytest

import funcspace as fs
from tests.sampling.literal import agree

EXAMPLES = Path(__file__).parents[2] / "examples"


def perceptron(rng, patterns):
    return patterns @ rng.normal(size=patterns.shape[1]) + rng.normal()


@pytest.mark.parametrize(
    "form",
    [
        lambda fields: fields[:, None],
        lambda fields: fields < 0,
        lambda fields: (fields < 0).astype(float),
        lambda fields: np.where(fields < 0, -1, 1).tolist(),
    ],
    ids=["column", "booleans", "bits", "spins"],
)
def test_every_form_of_output_gives_the_same_counts(form):
    counts = fs.sample(lambda rng, x: form(perceptron(rng, x)), 2, 500, rng=0, threads=2)
    assert counts == fs.sample(perceptron, 2, 500, rng=0)


def test_a_batched_model_matches_the_network():
    def perceptrons(rng, patterns):
        return rng.normal(size=(777, 2)) @ patterns.T + rng.normal(size=(777, 1))

    counts = fs.sample(perceptrons, 2, 20_000, rng=1)
    assert counts.draws == 20_000
    assert agree(counts, fs.sample(fs.Network(1, inputs="bias"), 2, 20_000, rng=2))
    kl = counts.kl(fs.Network(1, inputs="bias"))
    assert abs(kl.value) < 4.5 * kl.stderr


def test_spins_that_are_nearly_always_constant_stay_spins():
    counts = fs.sample(lambda rng, x: [1, -1 if rng.random() < 0.002 else 1], 1, 3000, rng=3)
    assert set(counts) == {"00", "01"}


@pytest.mark.parametrize(
    ("outputs", "cause"),
    [(np.ones((4, 2)), "two logits"), (None, "gave None"), ([1, 2, 3, np.nan], "NaN")],
)
def test_bad_outputs(outputs, cause):
    with pytest.raises(fs.InputError, match=cause):
        fs.sample(lambda rng, x: outputs, 2, 10)


def test_probabilities_as_outputs_are_pointed_out():
    with pytest.warns(fs.AccuracyWarning, match="0.5"):
        fs.sample(lambda rng, x: rng.random(4), 2, 200)


@pytest.fixture
def nn():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    return torch.nn


def test_reading_the_default_initialisation(nn):
    def layer(*shape):
        return nn.Linear(*shape, bias=False)

    block = nn.Sequential(layer(60, 30), nn.LeakyReLU(0.2), nn.Dropout(0.0))
    model = nn.Sequential(nn.Flatten(), layer(7, 60), nn.LeakyReLU(0.2), block, layer(30, 1))
    with warnings.catch_warnings(action="error"):
        network = fs.Network.from_torch(model, inputs="binary")
    assert network.sigma_w == pytest.approx(3**-0.5, rel=0.04)
    assert network == fs.Network(
        3, "leaky_relu:0.2", [60, 30], network.sigma_w, inputs="binary", weights="uniform"
    )


def test_reading_normal_weights_and_a_shared_layer(nn):
    shared = nn.Linear(50, 50)
    model = nn.Sequential(nn.Linear(5, 50), nn.Tanh(), *[shared, nn.Tanh()] * 3, nn.Linear(50, 1))
    for layer in model[::2]:
        nn.init.normal_(layer.weight, std=1.5 / math.sqrt(layer.in_features))
        nn.init.normal_(layer.bias, std=0.3)
    network = fs.Network.from_torch(model)
    assert (network.sigma_w, network.sigma_b) == pytest.approx((1.5, 0.3), abs=0.08)
    assert network == fs.Network(
        5, "tanh", 50, network.sigma_w, network.sigma_b, recurrent="hidden"
    )


def test_scales_that_differ_between_layers_are_pointed_out(nn):
    model = nn.Sequential(
        nn.Linear(2, 200), nn.ReLU(), nn.Linear(200, 200), nn.ReLU(), nn.Linear(200, 1)
    )
    with pytest.warns(fs.AccuracyWarning, match="one sigma_b"):
        fs.Network.from_torch(model)


def test_layers_are_refused_by_name(nn):
    class Doubled(nn.ReLU):
        def forward(self, x):
            return 2 * x

    for layers, cause in [
        ([nn.BatchNorm1d(4), nn.Linear(4, 1)], "BatchNorm1d"),
        ([nn.ReLU(), nn.Dropout(0.5), nn.Linear(4, 1)], "Dropout"),
        ([nn.Sigmoid(), nn.Linear(4, 1)], "Sigmoid"),
        ([Doubled(), nn.Linear(4, 1)], "Doubled"),
        ([nn.ReLU()], "ReLU.* after the last"),
        ([nn.ReLU(), nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 1)], "relu and tanh"),
        ([nn.ReLU(), nn.Linear(5, 1)], "do not fit"),
    ]:
        with pytest.raises(fs.InputError, match=cause):
            fs.Network.from_torch(nn.Sequential(nn.Linear(3, 4), *layers))
    with pytest.raises(fs.InputError, match="from_torch"):
        fs.sample(nn.Linear(2, 1), 2)


def test_what_is_not_a_model_is_refused():
    with pytest.raises(fs.InputError, match="Sequential"):
        fs.Network.from_torch([1, 2])


@pytest.mark.parametrize("name", ["sample_own_model", "sample_from_torch"])
def test_the_examples_run(name, nn, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert runpy.run_path(str(EXAMPLES / f"{name}.py"))["counts"].draws >= 2000
