import math

import numpy as np
import pytest
from scipy import special

import funcspace as fs
from funcspace.boolean.patterns import spin_patterns
from funcspace.machines.inputs import input_vectors
from tests.support import Z_LIMIT

PATTERNS = [0, 1, 6]  # of three variables


def simulated(network, width=300, draws=24):
    """Return the mean and error of overlaps[layer, pattern, layer, pattern] in literal networks."""
    rng, samples = np.random.default_rng(5), []
    vectors = input_vectors(network.inputs, spin_patterns(3)[PATTERNS]).T

    def weights(fan_in):
        scale = network.sigma_w / math.sqrt(fan_in)
        return rng.normal(0, scale, (width, fan_in)), rng.normal(0, network.sigma_b, (width, 1))

    for _ in range(draws):
        states, shared = [vectors[rng.integers(len(vectors), size=width)]], weights(width)
        for layer in range(1, network.depth + 1):
            below = vectors if layer == 1 and not network.random_first_layer else states[-1]
            own = not network.recurrent or (network.recurrent, layer) == ("hidden", network.depth)
            matrix, bias = weights(len(below)) if own or below is vectors else shared
            states.append(network.phi.value(matrix @ below + bias))
        samples.append(np.einsum("kia,lib->kalb", states, states) / width)
    return np.mean(samples, axis=0), np.std(samples, axis=0, ddof=1) / math.sqrt(draws)


def largest_z(claimed, simulation):
    found = fs.overlaps(claimed, 3)
    theory = np.array([[found.across(a, b) for b in PATTERNS] for a in PATTERNS])
    mean, stderr = simulation
    return abs((theory.transpose(2, 0, 3, 1) - mean) / (stderr + 1e-12)).max()


@pytest.mark.parametrize(
    ("fields", "mistake"),
    [
        ({"recurrent": True, "random_first_layer": True}, {"random_first_layer": False}),
        ({"recurrent": True}, {"recurrent": False}),
        ({"recurrent": "hidden", "inputs": "binary"}, {"recurrent": True}),
        ({"activation": "sign", "recurrent": True, "inputs": "bias"}, {"sigma_b": 0.3}),
        ({"activation": "gelu", "inputs": "literals"}, {"recurrent": True}),
    ],
)
def test_cross_layer_overlaps_match_literal_networks(fields, mistake):
    network = fs.Network(**{"depth": 3, "sigma_w": 1.1, "sigma_b": 0.6} | fields)
    simulation = simulated(network, draws=48)
    assert largest_z(network, simulation) < Z_LIMIT
    assert largest_z(network.replace(**mistake), simulation) > Z_LIMIT


@pytest.mark.parametrize("inputs", ["plain", "bias", "negated", "literals", "binary"])
@pytest.mark.parametrize("activation", ["relu", "sign", "tanh", special.expit])
def test_overlaps_are_the_next_layers_kernel(activation, inputs):
    network = fs.Network(3, activation, sigma_w=1.7, inputs=inputs)
    kernel = fs.kernel(network.at_depth(4), spin_patterns(3)) / 1.7**2
    found = fs.overlaps(network, 3)
    assert found.matrix() == pytest.approx(kernel, abs=1e-9)
    distances = np.bitwise_count(np.arange(8)[:, None] ^ np.arange(8))
    means = [kernel[distances == d].mean() for d in range(4)]
    assert found.by_distance[-1] == pytest.approx(means, abs=1e-9)
    values, shares = found.spread()
    assert [shares @ values**k for k in range(3)] == pytest.approx(
        [(kernel**k).mean() for k in range(3)], abs=1e-9
    )


def test_the_maps_of_the_paper():
    q = np.linspace(-1, 1, 21)
    sign = fs.overlaps(fs.Network(1, "sign", sigma_b=0.5), 1).overlap_map(q)
    assert sign == pytest.approx(2 / np.pi * np.arcsin((q + 0.25) / 1.25))  # S59
    relu = fs.overlaps(fs.Network(1, sigma_w=1, sigma_b=1), 1).overlap_map(q)
    rho = (q + 1) / 2
    assert relu == pytest.approx((np.sqrt(1 - rho**2) + rho * (np.pi / 2 + np.arcsin(rho))) / np.pi)
    majority = fs.overlaps(fs.Circuit("maj3", 1), 1)
    assert majority.overlap_map(q) == pytest.approx((3 * q + q**3) / 4)
    assert majority.magnetisation_map(q) == pytest.approx((3 * q - q**3) / 2)


def test_the_spread_at_64_variables():
    values, shares = fs.overlaps(fs.Network(5, "sign"), 64).spread(2)
    expected = 2 / np.pi * np.arcsin(2 / np.pi * np.arcsin(np.arange(-32, 33) / 32))
    assert values == pytest.approx(expected, abs=1e-14)
    assert shares == pytest.approx([math.comb(64, d) / 2**64 for d in range(65)], rel=1e-14)


def test_equal_and_opposite_patterns_stay_tied_in_deep_chaos():
    deep = fs.overlaps(fs.Network(1000, "erf", sigma_w=5), 4).by_distance[-1]
    assert deep / deep[0] == pytest.approx([1, 0, 0, 0, -1], abs=1e-12)
    even = fs.overlaps(fs.Network(60, np.cos, sigma_w=4), 2).by_distance[-1]
    assert even[2] == pytest.approx(even[0], rel=1e-12)


def test_tiny_overlaps_keep_their_ratios():
    tiny, usual = (fs.overlaps(fs.Network(800, sigma_w=w), 2).by_distance[-1] for w in (1, None))
    assert tiny / tiny[0] == pytest.approx(usual, rel=1e-10)


def test_magnetisations():
    found = fs.overlaps(fs.Network(2), 4).magnetisations
    assert found[0].tolist() == [1, 0.5, 0, -0.5, -1]
    assert found[1:] == pytest.approx(1 / math.sqrt(math.pi))
    assert fs.overlaps(fs.Network(1, "sign", inputs="binary"), 2).magnetisations[1].tolist() == [
        1,
        0,
        0,
    ]


def test_a_circuits_overlaps_follow_from_its_two_layer_law():
    found = fs.overlaps(fs.Circuit({"and": 1, "xor": 2}, 3, None, "bias", 0.1, recurrent=True), 2)
    spins = spin_patterns(4)
    for layers in [(3, 1), (1, 2), (2, 2)]:
        expected = spins.T @ found.two_layer_law(*layers) @ spins
        assert found.matrix(*layers) == pytest.approx(expected, abs=1e-12)
    assert found.overlap("01", [-1, -1], 3, 1) == pytest.approx(found.matrix(3, 1)[1, 3])
    assert found.by_distance[2, 2] == pytest.approx(np.fliplr(found.matrix(2)).diagonal().mean())


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda: fs.overlaps(fs.Network(2, width=10), 3), "sample_layers"),
        (lambda: fs.overlaps(fs.Network(2), 20).matrix(), "by_distance"),
        (lambda: fs.overlaps(fs.Network(2), 2).overlap(0, 4), "pattern of 2 bits"),
        (lambda: fs.overlaps(fs.Network(2), 2).spread(3), "layer must be at most 2"),
        (lambda: fs.overlaps(fs.Network(2), 2).overlap_map(1.5), "from -1 to 1"),
        (lambda: fs.overlaps(fs.Network(2), 2).two_layer_law(1, 2), "needs a circuit"),
        (lambda: fs.overlaps(fs.Network(9, "cubic:1"), 2).by_distance, "smaller sigma_w"),
        (lambda: fs.overlaps(fs.Circuit("and", 10**5, inputs="plain"), 64), "a depth up to"),
    ],
)
def test_bad_input(ask, words):
    with pytest.raises(fs.InputError, match=words):
        ask()
