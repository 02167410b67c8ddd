import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import funcspace as fs
from funcspace.machines.inputs import INPUT_FORMS

networks = st.builds(
    fs.Network,
    depth=st.just(3),
    activation=st.sampled_from(
        ["relu", "Tanh", "leaky_relu:0.1", "cubic:-1e-2", np.sin, special.erf]
    ),
    width=st.sampled_from([None, 7, [5, 5]]),
    sigma_w=st.none() | st.floats(0.01, 100),
    sigma_b=st.sampled_from([0, 0.1, 1 / 3]),
    inputs=st.sampled_from(list(INPUT_FORMS)),
    recurrent=st.sampled_from([False, True, "hidden"]),
    random_first_layer=st.booleans(),
    weights=st.sampled_from(["normal", "uniform"]),
)
gates = st.sampled_from(["and", "MAJ3", "0110", "x1 & ~x3", "10"])
circuits = st.builds(
    fs.Circuit,
    gates=gates | st.dictionaries(gates, st.floats(0.01, 9), min_size=1),
    depth=st.integers(0, 9),
    width=st.sampled_from([None, 7]),
    noise=st.floats(0, 1),
    recurrent=st.booleans(),
)


@given(networks | circuits)
def test_machines_survive_every_format(machine):
    kind = type(machine)
    copies = kind.from_toml(machine.to_toml()), kind.from_json(machine.to_json()), machine.replace()
    assert {machine, *copies, pickle.loads(pickle.dumps(machine))} == {machine}


@pytest.mark.parametrize(
    ("activation", "sigma_w"),
    [("relu", 2**0.5), ("gelu", 2**0.5), ("leaky_relu:0.5", 1.6**0.5), ("sign", 1), (np.abs, 1)],
)
def test_default_sigma_w(activation, sigma_w):
    assert fs.Network(2, activation).sigma_w == pytest.approx(sigma_w)


def test_machines_are_immutable():
    with pytest.raises(AttributeError):
        fs.Network(2).depth = 3


def test_spellings_of_one_gate_agree():
    spellings = ["and", "0001", "x1 & x2", [1, 1, 1, -1], {"and": 2, "x2 & x1": 1, "or": 0}]
    assert len({fs.Circuit(gate, 2) for gate in spellings}) == 1


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: fs.Network(-1), "depth must be at least 0"),
        (lambda: fs.Network(2.5), "whole number"),
        (lambda: fs.Network(True), "whole number"),
        (lambda: fs.Network(3, width=[4]), "2 hidden layers"),
        (lambda: fs.Network(3, width=0), "width"),
        (lambda: fs.Network(3, width=[4, 5], recurrent=True), "single width"),
        (lambda: fs.Network(3, "rleu"), "Did you mean 'relu'"),
        (lambda: fs.Network(3, "cubic"), "cubic:0.1"),
        (lambda: fs.Network(3, "cubic:nan"), "finite"),
        (lambda: fs.Network(3, "no_such_module:f"), "Cannot import"),
        (lambda: fs.Network(3, math.tanh), "vectorised"),
        (lambda: fs.Network(3, np.log), "finite"),
        (lambda: fs.Network(3, lambda x: x).to_json(), "module:function"),
        (lambda: fs.Network(3, sigma_w=0), "sigma_w"),
        (lambda: fs.Network(3, sigma_b=math.nan), "sigma_b"),
        (lambda: fs.Network(3, inputs="litterals"), "Did you mean 'literals'"),
        (lambda: fs.Circuit("maj", 2), "Did you mean 'maj"),
        (lambda: fs.Circuit("011", 2), "power of two"),
        (lambda: fs.Circuit("0?11", 2), "full truth table"),
        (lambda: fs.Circuit({"and": 0, "or": 0}, 2), "all zero"),
        (lambda: fs.Circuit({"and": -1, "or": 2}, 2), "weight"),
        (lambda: fs.Circuit("and", 2, noise=1.5), "noise"),
        (lambda: fs.Network.from_toml("depth = 2\nsigmab = 1"), "Did you mean 'sigma_b'"),
        (lambda: fs.Network.from_toml("activation = relu"), "quotes"),
        (lambda: fs.Network.from_json("[1]"), "table of fields"),
        (lambda: fs.Network.from_json("{}"), "depth"),
    ],
)
def test_bad_machines(make, cause):
    with pytest.raises(fs.InputError, match=cause):
        make()


json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text("01?x&~ relu:and", max_size=6),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("01", max_size=4), inner),
    max_leaves=4,
)


@pytest.mark.parametrize(
    "machine", [fs.Network(3), fs.Circuit("and", 3)], ids=["network", "circuit"]
)
@given(value=json_values)
def test_any_value_in_any_field_is_taken_or_refused(machine, value):
    for field in [*machine.to_dict(), "width"]:
        try:
            changed = machine.replace(**{field: value})
        except fs.InputError:
            continue
        assert type(machine).from_json(changed.to_json()) == changed


@pytest.mark.parametrize("name", ["m.toml", "m.JSON"])
def test_files_as_windows_saves_them(tmp_path, name):
    machine, path = fs.Circuit({"and": 1, "0111": 3}, 4, noise=0.1), tmp_path / name
    machine.save(path)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert fs.load_machine(path) == machine
    assert fs.load_machine(path, depth=2) == machine.at_depth(2)
