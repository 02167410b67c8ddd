"""Every question on every kind of machine: an answer, or a refusal that says what would work."""

import json
import re

import numpy as np
import pytest

import funcspace as fs
from funcspace import Circuit, Network
from funcspace.boolean.patterns import spin_patterns
from funcspace.runtime.files import to_json
from tests.support import Z_LIMIT

X = [[-1, 1, 1], [1, -1, 1], [1, 1, -1], [1, 1, 1]]
LABELS, TARGETS = [0, 1, 1, 0], [-0.3, 1.2, 0.5, 1.1]
ROUGH = {"error": 0.3, "rng": 0}

# Each machine, and what it is. Together they have every activation and input form.
MACHINES = [
    (Network(3), "infinite"),
    (Network(3, "sign", inputs="bias"), "infinite"),
    (Network(3, "erf", inputs="negated", sigma_b=0.3), "infinite"),
    (Network(3, "tanh", sigma_w=2, inputs="literals", recurrent=True), "infinite"),
    (Network(3, "gelu", inputs="binary", sigma_b=0.1), "infinite"),
    (Network(3, "leaky_relu:0.1", random_first_layer=True), "infinite"),
    (Network(3, "cubic:0.1", sigma_b=0.2), "infinite"),
    (Network(3, "numpy:arctan", sigma_b=0.3, inputs="bias"), "infinite"),
    (Network(3, "linear", inputs="bias"), "infinite"),
    (Network(3, width=5, inputs="binary", sigma_b=0.5), "finite"),
    (Network(3, "numpy:arctan", width=[5, 3], sigma_b=0.3, inputs="literals"), "finite"),
    (Network(3, "tanh", width=4, sigma_w=2, inputs="bias", recurrent="hidden"), "finite"),
    (Network(3, "sign", width=4, inputs="bias", recurrent=True), "recurrent"),
    (Network(3, width=4, sigma_b=0.5, weights="uniform"), "uniform"),
    (Circuit("maj3", 3), "circuit"),
    (Circuit({"and": 1, "or": 2}, 2, inputs="negated", flip=0.1, recurrent=True), "circuit"),
    (Circuit("xor", 2, inputs="bias", noise=0.1), "circuit"),
    (Circuit("nand", 3, width=4, inputs="plain", noise=0.2, recurrent=True), "finite circuit"),
]
ALL = {kind for _, kind in MACHINES}
FITTED = {"infinite", "finite"}

# Each question: its arguments, and the kinds of machine that it must answer.
QUESTIONS = {
    "distribution": ({"n": 2} | ROUGH, ALL),
    "entropy": ({"n": 2} | ROUGH, ALL),
    "log_probability": ({"f": "x1 & ~x2"} | ROUGH, ALL),
    "limit": ({"n": 2} | ROUGH, ALL - {"uniform"}),
    "kernel": ({"x": X, "x2": X[:2]}, {"infinite"}),
    "overlaps": ({"n": 3}, {"infinite", "circuit"}),
    "spectrum": ({"n": 3}, {"infinite"}),
    "sample": ({"x": X, "draws": 100, "rng": 0}, ALL),
    "evidence": ({"x": X, "y": TARGETS, "beta": 2} | ROUGH, FITTED),
    "predict": ({"x": X, "y": TARGETS, "x_test": X[:2], "beta": 2} | ROUGH, FITTED),
    "bound": ({"x": X, "y": LABELS} | ROUGH, ALL),
}


def typed(value):
    return (
        ";".join(map(typed, value)) if np.ndim(value) == 2 else ",".join(map(str, np.ravel(value)))
    )


def flags(arguments):
    names = ("--" + name.replace("rng", "seed").replace("_", "-") for name in arguments)
    return [
        word for pair in zip(names, map(typed, arguments.values()), strict=True) for word in pair
    ]


@pytest.mark.parametrize("question", QUESTIONS)
def test_python_and_the_command_line_give_one_answer_or_one_refusal(question, cli, tmp_path):
    arguments, answered = QUESTIONS[question]
    for machine, kind in MACHINES:
        machine.save(tmp_path / "machine.toml")
        done = cli(question, "--json", "--machine", tmp_path / "machine.toml", *flags(arguments))
        if kind not in answered:
            with pytest.raises(fs.InputError, match=r"Use |ask for |Leave ") as refusal:
                getattr(fs, question)(machine, **arguments)
            assert (done.status, done.err) == (2, f"funcspace: {refusal.value}\n"), machine
            continue
        answer = getattr(fs, question)(machine, **arguments)
        assert not re.search(r"\bnan\b", repr(answer)), machine
        assert done.status == 0, machine
        found = {"kernel": answer} if question == "kernel" else answer.to_dict()
        expected = json.loads(to_json(found))
        expected.pop("leave_one_out_error", None)  # the command always works it out
        assert {key: done.data[key] for key in expected} == expected, machine


def largest_z(counts, distribution):
    """Return the worst disagreement of counts with a distribution, in standard errors."""
    z = [0.0]
    for table in (f"{code:04b}" for code in range(16)):
        p, share = distribution[table], counts[table] / counts.draws
        spread = np.sqrt(max(p.value, share) / counts.draws + p.stderr**2)
        z.append(abs(share - p.value) / spread if spread else 0.0)
    return max(z)


@pytest.mark.parametrize("machine", [m for m, kind in MACHINES if kind in ("infinite", "circuit")])
def test_a_wide_machine_draws_the_distribution_of_the_infinite_one(machine):
    counts = fs.sample(machine.replace(width=400), 2, 4000, rng=0)
    assert largest_z(counts, fs.distribution(machine, 2)) < Z_LIMIT


@pytest.mark.parametrize("machine", [Network(3), Circuit("maj3", 3)])
def test_the_comparison_detects_a_missing_layer(machine):
    counts = fs.sample(machine.replace(width=400, depth=1), 2, 4000, rng=0)
    assert largest_z(counts, fs.distribution(machine, 2)) > Z_LIMIT


@pytest.mark.parametrize("machine", [machine for machine, _ in MACHINES])
def test_log_probability_agrees_with_the_distribution(machine):
    table, p = fs.distribution(machine, 3, error=0.05, rng=0).top(1)[0]
    order = np.random.default_rng(0).permutation(8)
    rows, labels = spin_patterns(3)[order], fs.BooleanFunction(table).bits[order]
    for log_p in (
        fs.log_probability(machine, table, error=0.03, rng=1),
        fs.log_probability(machine, labels, rows, error=0.03, rng=2),
    ):
        allowed = Z_LIMIT * np.hypot(log_p.stderr, p.stderr / p.value) + 1e-9
        assert abs(log_p.value - np.log(p.value)) < allowed < np.log(2)  # it would tell a lost 2


def test_a_costly_machine_is_drawn_only_as_often_as_asked():
    wide = Network(4, "cubic:0.1", width=10**6, recurrent=True)
    with pytest.raises(fs.InputError, match=r"default of 100,000 draws.*draws=\d+"):
        fs.sample(wide, 2)
