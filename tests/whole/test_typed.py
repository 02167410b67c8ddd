"""Small data typed on the command line, and the tables that it writes."""

import csv
import tracemalloc

import pytest

import funcspace as fs
from funcspace.cli.output import Output, show


@pytest.mark.parametrize("labels", ["0,1,1", "1,-1,-1", "-1;1;1", "cat,dog,dog"])
def test_labels_in_any_form(cli, labels):
    done = cli("log-probability --json --depth 2 --x -1,0;0,-1;-1,-1 --y", labels)
    assert done.data["value"] == pytest.approx(-2.310403699865)


def test_a_prediction_from_duplicate_rows(cli):
    done = cli("predict --json --depth 2 --x 1,0;1,0;0,1 --y 1,1,3 --x-test 1,1;0,1 --beta inf")
    assert done.data["mean"] == pytest.approx([3.241453007005, 3])


def test_circuits_are_ranked(cli):
    done = cli("rank --json --gate maj3 --gate and --depth 2 --x 1,1;1,-1;-1,-1 --y 0,0,1")
    expected = fs.log_probability(fs.Circuit("maj3", 2), "001", [[1, 1], [1, -1], [-1, -1]])
    values = {entry["machine"]["gates"]: entry["value"] for entry in done.data["ranking"]}
    assert values.keys() == {"maj3", "and"}
    assert values["maj3"] == pytest.approx(expected.value)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("bound --depth 2", "either --data"),
        ("bound --depth 2 --x 1,0;0,1", "both --x and --y"),
        ("bound --depth 2 --x 1,0;0,1 --y 0,1,1", "2 rows"),
        ("bound --depth 2 --x 1,0;0,1 --y 0;1,1", "rectangular"),
        ("bound --depth 2 --x 1,0;0,1 --y nan,nan", "must be a number"),
        ("bound --depth 2 --x 1,0;0,1 --y 0,1 --rows 1", "--rows concerns --data"),
        ("log-probability --depth 2 --data a.csv --x 1,0", "Leave out --x"),
        ("entropy --depth 2 -n 2 --sigma-b -1e-3", "at least 0"),
        ("entropi --depth 2", "Did you mean 'entropy'"),
    ],
)
def test_bad_input(cli, line, words):
    done = cli(line)
    assert done.status == 2
    assert words in done.err


def test_a_long_table_is_written_as_it_goes(tmp_path):
    rows = (["=" + "a" * 200 + str(k), fs.Estimate.exact(k, "counting")] for k in range(3000))
    padded = ([*row, *[None] * 200] for row in rows)
    output = Output(None, columns=["name", "k", *["empty"] * 200], all_rows=padded)
    tracemalloc.start()
    show(output, as_json=False, csv=str(tmp_path / "long.csv"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 200 * 3000  # the pointers alone of all the cells
    header, *written = csv.reader((tmp_path / "long.csv").read_text().splitlines())
    assert header[:3] == ["name", "k", "stderr"]
    assert [row[1] for row in written] == [f"{k}.0" for k in range(3000)]
    assert written[-1][0].startswith("'=")


@pytest.mark.parametrize(
    ("cell", "written"),
    [("1e-05", "1e-05"), ("-1", "'-1"), ("1,5", "1,5"), ("1\n2", "1\n2"), ('"1"', '"1"')],
)
def test_text_that_looks_like_numbers_is_still_guarded(cell, written, tmp_path):
    output = Output(None, columns=["a", "b"], all_rows=[["01", cell]])
    show(output, as_json=False, csv=str(tmp_path / "text.csv"))
    with (tmp_path / "text.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [["a", "b"], ["01", written]]
