import csv
import math
import subprocess
import sys

import numpy as np
import pytest

import funcspace as fs


def test_help_loads_no_numerical_library():
    program = (
        "import sys; from funcspace.cli.main import build_parser; build_parser().format_help();"
        "print({'numpy', 'numba', 'rich'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_every_public_name_exists():
    assert all(getattr(fs, name).__doc__ for name in fs.__all__)


def test_entropy_by_depth(cli):
    data = cli("entropy --gate maj3 -n 2 --depths 0-1,4 --json").data
    assert [record["depth"] for record in data] == [0, 1, 4]
    assert data[0]["value"] == pytest.approx(math.log(6))
    assert {"value", "stderr", "method", "kind"} <= set(data[0])


def test_a_network_at_depth_zero_copies_an_input():
    d = fs.distribution(fs.Network(0, inputs="bias"), 2)
    assert {table: p.value for table, p in d.top()} == pytest.approx(
        dict.fromkeys(["0000", "0011", "0101"], 1 / 3)
    )


def test_distribution_writes_every_function_and_a_plot(cli, tmp_path):
    table, plot = tmp_path / "all.csv", tmp_path / "rank.png"
    done = cli("distribution --depth 1 --inputs bias -n 3 --seed 1 --csv", table, "--plot", plot)
    rows = list(csv.DictReader(table.read_text().splitlines()))
    assert "104 functions" in done.out
    assert len(rows) == 104
    assert sum(float(row["probability"]) for row in rows) == pytest.approx(1)
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_log_probability(cli):
    both = cli("log-probability 0001 0110 --depth 1 --inputs bias --json").data
    assert [record["value"] for record in both] == [pytest.approx(-3.126526523620), "-inf"]
    on_rows = cli("log_probability 011 --x 1,0;0,1;1,1 --depth 2 --json").data
    assert on_rows["value"] == pytest.approx(-2.310403699865)


def test_kernel(cli, tmp_path):
    done = cli("kernel --depth 3 --x 0,0;1,-1 --kind ntk --json --out", tmp_path / "k.npy")
    assert np.allclose(done.data["kernel"], [[0, 0], [0, 6]])
    assert np.load(tmp_path / "k.npy").tolist() == done.data["kernel"]


def test_flags_override_a_machine_file(cli, tmp_path):
    path = tmp_path / "machine.toml"
    path.write_text('depth = 9\n[gates]\nand = 1\n"0111" = 3\n')
    from_file = cli("entropy -n 2 --depth 2 --json --machine", path).data
    assert from_file == cli("entropy -n 2 --depth 2 --gate and --gate or=3 --json").data


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("entropy -n 2 --depth 2.5", "whole number"),
        ("entropy -n 2 --depth -1", "at least 0"),
        ("entropy -n 2", "--depth"),
        ("entropy -n 2 --depth 2 --activation rleu", "'relu'"),
        ("entropy -n 2 --depth 2 --sigmab 1", "--sigma-b"),
        ("entropy -n 2 --depth 2 --sigma-b nan", "number"),
        ("entropy -n 2 --depth 2 --gate and --sigma-b 1", "circuit has no field"),
        ("entropy -n 2 --machine absent.toml", "absent.toml"),
        ("entropy -n 2 --depth 2 --csv absent/out.csv", "does not exist"),
        ("distribution -n 2 --depth 2 --plot out.txt", ".png"),
        ("log-probability 010 --depth 2", "power of two"),
        ("kernel --depth 2 -n 20", "memory"),
    ],
)
def test_bad_input_is_one_short_line(cli, line, cause):
    done = cli(line)
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
    assert cause in done.err
