"""Each question on the card, against the references and against the CPU."""

import math

import numpy as np
import pytest

import funcspace as fs
from tests.sampling.literal import agree, literal_counts, on_patterns
from tests.support import Z_LIMIT, machine_fields, reference_cases

pytestmark = pytest.mark.usefixtures("cupy")
Net = fs.Network
RNG = np.random.default_rng(0)
X = RNG.normal(size=(4500, 12))
Y = np.sin(X[:, :2]) + 0.1 * RNG.normal(size=(4500, 2))
SAMPLED = [case for case in reference_cases("sampling") if "activation" in case["machine"]]
ORTHANTS = [case for case in reference_cases("orthants") if "function" in case]


def z(first, second):
    return abs(first.value - second.value) / math.hypot(first.stderr, second.stderr, 1e-9)


@pytest.mark.parametrize("kind", ["nngp", "ntk"])
def test_prediction(cupy, kind):
    network, x, y = Net(3, sigma_b=0.2), np.r_[X[:4400], X[:3]], np.r_[Y[:4400], Y[3:6]]
    truth = fs.predict(network, x, y, X[4400:], 50.0, kind, leave_one_out=True)
    on_card = map(cupy.asarray, (x, y, X[4400:]))
    found = fs.predict(network, *on_card, 50.0, kind, leave_one_out=True)
    assert np.allclose(found.mean.get(), truth.mean, rtol=0, atol=1e-8)
    assert np.allclose(found.variance.get(), truth.variance, rtol=0, atol=1e-8)
    assert found.leave_one_out.error == pytest.approx(truth.leave_one_out.error)
    assert found.test_error(Y[4400:]) == pytest.approx(truth.test_error(Y[4400:]))


def test_prediction_without_noise():
    x, x_test = [[1, 0], [1, 0], [0, 1]], [[1, 1], [0, 1]]
    found = fs.predict(Net(2), x, [1, 1, 3], x_test, math.inf, device="cuda")
    assert found.mean == pytest.approx([3.241453007005, 3])
    assert found.variance == pytest.approx([0.268561853508, 0], abs=1e-11)
    plane = fs.predict(Net(1), X[:300], X[:300, 0], X[300:305], math.inf, device="cuda")
    assert plane.mean == pytest.approx(X[300:305, 0])


@pytest.mark.parametrize("y", [Y[:1100], Y[:1100, 0] > 0], ids=["numbers", "labels"])
def test_ranking(y):
    grid = {"depth": [2, 4], "activation": ["relu", "erf"], "sigma_w": [2.0]}
    found, truth = (fs.rank(grid, X[:1100], y, rng=1, device=own) for own in ("cuda", "cpu"))
    by_machine = {entry.machine: entry.evidence for entry in truth}
    for entry in found:
        truth = by_machine[entry.machine]
        assert abs(entry.evidence.value - truth.value) < 1e-4 or z(entry.evidence, truth) < Z_LIMIT


@pytest.mark.parametrize("case", ORTHANTS, ids=lambda case: case["id"])
def test_log_probability_reference(case):
    found = fs.log_probability(Net(**case["machine"]), case["function"], rng=1, device="cuda")
    if case["log_probability"] is None:
        assert found.value == -math.inf
    else:
        assert (
            z(found, fs.Estimate(case["log_probability"], case["stderr"], "", "sampled")) < Z_LIMIT
        )


@pytest.mark.parametrize(
    "network", [Net(2), Net(60, sigma_w=1, sigma_b=1)], ids=["singular", "deep"]
)
def test_log_probability_of_hard_kernels(network):
    drawn = next(iter(fs.sample(Net(2), 10, 1, rng=3).items()))[0]
    found = fs.log_probability(network, drawn, error=0.05, rng=1, device="cuda")
    assert z(found, fs.log_probability(network, drawn, error=0.05, rng=2)) < Z_LIMIT
    wrong = network.replace(depth=network.depth + 2)
    assert z(found, fs.log_probability(wrong, drawn, error=0.05, rng=2)) > Z_LIMIT


@pytest.mark.parametrize("case", SAMPLED, ids=lambda case: case["id"])
def test_sampling_reference(case):
    network = Net(**machine_fields(case))
    assert agree(fs.sample(network, case["n"], 10**6, rng=1, device="cuda"), case["counts"])
    if network.recurrent:
        other = fs.sample(network.replace(recurrent=False), case["n"], 10**6, rng=1, device="cuda")
        assert not agree(other, case["counts"])


@pytest.mark.parametrize(
    "network",
    [
        Net(4, "tanh", 3, sigma_w=3, sigma_b=0.2, recurrent="hidden", weights="uniform"),
        Net(4, "relu", [9, 1, 3], sigma_b=0.1),
        Net(60, "relu", 8, sigma_w=0.1),  # its fields would underflow
        Net(3, "gelu", 3, sigma_w=1e4),  # it needs float64
    ],
    ids=["uniform", "uneven", "tiny", "huge"],
)
def test_sampling_matches_the_literal_network(network):
    found = fs.sample(network, 2, 10**5, rng=2, device="cuda")
    assert agree(found, literal_counts(network, 2, 30_000))


@pytest.mark.parametrize(("width", "n"), [(40, 7), (150, 8)])
def test_sampling_many_patterns(width, n, monkeypatch):
    network, kept = Net(3, width=width), [0, 1, 77, 2**n - 1]
    found = fs.sample(network, n, 20_000, rng=2, device="cuda")
    assert agree(on_patterns(found, kept), on_patterns(fs.sample(network, n, 20_000, rng=3), kept))
    monkeypatch.setattr("funcspace.solvers.sampling.cuda_counting.BATCH_COST", 1e5)
    monkeypatch.setattr("funcspace.solvers.sampling.cuda_counting.MERGE_WORDS", 1000)
    assert dict(fs.sample(network, n, 20_000, rng=2, device="cuda").items()) == dict(found.items())


def test_machines_that_need_the_cpu_are_refused():
    with pytest.raises(fs.InputError, match="device='cpu'"):
        fs.sample(fs.Circuit("and", 2, 4), 2, device="cuda")
    with pytest.raises(fs.InputError, match="device='cpu'"):
        fs.log_probability(Net(3, width=4), "0110", device="cuda")


def test_command_line(cli):
    assert (
        cli("sample --depth 2 --width 3 -n 2 --draws 1e5 --device cuda --json").data["draws"] == 1e5
    )
    assert np.allclose(cli("kernel --depth 3 --x 1,-1 --device cuda --json").data["kernel"], 2)
