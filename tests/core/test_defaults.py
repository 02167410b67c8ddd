"""A default or an ambiguous array is never taken for what the user chose."""

import itertools
import pickle
import warnings

import numpy as np
import pytest

import funcspace as fs
from funcspace.questions.grids import grid
from funcspace.sweeps.points import points_of
from funcspace.sweeps.sweep import spec_from

CASES = [(None, 1.0), (2**0.5, 2**0.5), (0.7, 0.7)]  # sigma_w given to ReLU, and kept by tanh


@pytest.mark.parametrize(("given", "kept"), CASES)
def test_sigma_w_follows_the_activation_unless_it_was_chosen(given, kept):
    relu, tanh = fs.Network(3, sigma_w=given), fs.Network(3, "tanh", sigma_w=kept)
    copies = [relu, relu.at_depth(5).replace(depth=3), pickle.loads(pickle.dumps(relu))]
    copies += [fs.Network.from_toml(relu.to_toml()), fs.Network.from_json(relu.to_json())]
    assert {copy.replace(activation="tanh") for copy in copies} == {tanh}
    assert relu.replace(activation="tanh").replace(activation="relu") == relu
    assert grid({"activation": ["relu", "tanh"]}, relu) == [relu, tanh]
    assert relu.to_dict()["sigma_w"] == relu.sigma_w


@pytest.mark.parametrize(("given", "kept"), CASES)
def test_the_same_in_the_shell_and_in_sweeps(given, kept, cli, tmp_path):
    relu, tanh = fs.Network(1, sigma_w=given), fs.Network(1, "tanh", sigma_w=kept)
    relu.save(tmp_path / "m.toml")
    done = cli("kernel --x 1 --activation tanh --json --machine", tmp_path / "m.toml")
    assert done.data["kernel"] == [[pytest.approx(kept**2)]]
    spec = spec_from("entropy", relu, None, None, 0, {"activation": ["relu", "tanh"], "n": 2})
    assert [point.machine for point in points_of(spec)[0]] == [relu, tanh]


@pytest.mark.filterwarnings("error")
def test_every_function_is_read_back_from_its_spins_and_bits():
    for table in map("".join, itertools.product("01?", repeat=4)):
        f = fs.BooleanFunction(table)
        for spins in (f.spins, f.spins.copy(), f.spins.astype(float), f.spins[::-1][::-1]):
            assert fs.BooleanFunction(spins) == f
        assert fs.BooleanFunction(-f.spins).table == table.translate(str.maketrans("01", "10"))
        if f.is_complete:
            assert fs.BooleanFunction(f.bits) == fs.BooleanFunction(f.spins < 0) == f
            assert fs.BooleanFunction(f.spins * f.spins).table == "0000"
            assert fs.complexity(f.spins) == fs.complexity(table)


def test_spins_that_were_turned_into_bits_are_bits():
    f = fs.BooleanFunction("0110")
    assigned, shifted = f.spins, f.spins
    assigned[:] = assigned < 0
    shifted -= 1
    shifted //= -2
    assert {fs.BooleanFunction(bits) for bits in ((1 - f.spins) // 2, assigned, shifted)} == {f}
    assert isinstance(f.spins.sum(), np.integer)


@pytest.mark.filterwarnings("error")
def test_arrays_that_only_inherit_the_type_of_spins_are_read_by_their_values():
    f = fs.BooleanFunction("0110")
    blank, through_view, copied = np.zeros_like(f.spins), f.spins, f.spins
    blank[1:3] = 1
    through_view[:][:] = f.bits
    np.copyto(copied, f.bits, casting="unsafe")
    for bits in (blank, through_view, copied):
        assert fs.BooleanFunction(bits) == fs.BooleanFunction(pickle.loads(pickle.dumps(bits))) == f
    assert fs.BooleanFunction(f.spins.astype(bool)).table == "1111"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("table", ["0000", "0?0?"])
def test_spins_stay_spins_through_pickles_and_changes_of_sign(table):
    spins = fs.BooleanFunction(table).spins
    for same in (pickle.loads(pickle.dumps(spins)), 1.0 * spins, -1 * -spins):
        assert fs.BooleanFunction(same).table == table
    assert fs.BooleanFunction(spins[[1, 2]]).table == table[1:3]


def test_ones_alone_are_never_read_in_silence():
    for ones in ([1, 1], np.ones(2)):
        with pytest.warns(UserWarning, match="read as bits"):
            assert fs.BooleanFunction(ones).table == "11"
    with pytest.raises(fs.InputError, match="Give booleans"):
        fs.BooleanFunction(np.array(fs.BooleanFunction("00").spins))


def test_ones_are_read_as_the_functions_beside_them_are():
    # AND of two copies of x1 or ¬x1: false with chance 1/2, each literal 1/4, and never true.
    circuit = fs.Circuit("and", 1, inputs="negated")
    with warnings.catch_warnings(action="error"):
        for functions, chances in [
            (np.array([[1, 1], [1, -1]]), [1 / 2, 1 / 4]),
            ([[1, 1], [0, 1]], [0, 1 / 4]),
            ([fs.BooleanFunction("00").spins], [1 / 2]),
        ]:
            for rows in (None, [[0], [1]]):
                found = fs.log_probabilities(circuit, functions, rows)
                assert np.exp([p.value for p in found]) == pytest.approx(chances)


def test_a_model_that_gives_only_ones_is_not_read_in_silence():
    with pytest.warns(fs.AccuracyWarning, match="outputs < 0"):
        assert fs.sample(lambda rng, rows: np.ones(len(rows)), 1, 200, rng=0)["11"] == 200
