import csv
import math

import pytest

import funcspace as fs


def test_limit(cli):
    found = cli("limit --activation sign --inputs bias -n 3 --json").data
    assert (found["kind"], found["support"], found["chi"]) == ("uniform", 256, "inf")
    assert found["entropy"]["value"] == pytest.approx(8 * math.log(2))
    assert "00010111" in cli("limit --gate maj3 --inputs plain -n 3").out


def test_spectrum(cli, tmp_path):
    found = cli("spectrum --depths 3,1 -n 4 --json --plot", tmp_path / "s.png").data
    assert found[0]["weights"] == fs.spectrum(fs.Network(3), 4).weights.tolist()
    assert found[1]["weights"] == pytest.approx([0, 1, 0, 0, 0])
    assert (tmp_path / "s.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("view", ["layers", "spread", "map", "magnetisation", "across"])
def test_every_view_of_overlaps(cli, tmp_path, view):
    line = f"overlaps --gate and --inputs bias --recurrent --depth 3 -n 12 --show {view} --plot"
    assert cli(line, tmp_path / "o.svg", "--json").status == 0
    assert "<svg" in (tmp_path / "o.svg").read_text()


def test_overlaps_are_written_whole(cli, tmp_path):
    cli("overlaps --depth 30 -n 20 --csv", tmp_path / "o.csv")
    rows = list(csv.reader((tmp_path / "o.csv").read_text().splitlines()))[1:]
    expected = fs.overlaps(fs.Network(30), 20).by_distance.tolist()
    assert [list(map(float, row[1:])) for row in rows] == expected
    law = cli("overlaps --gate or --depth 2 -n 1 --show two-layer-law --layers 2,1 --json").data
    assert sum(law["probability"]) == pytest.approx(1)


def test_function(cli):
    found = cli("function --json 0010").data
    assert (found["formula"], found["degree"], found["is_threshold"]) == ("x1 & ~x2", 2, True)
    assert "maj(x1, x2, x3)" in cli("function 00010111").out


def test_complexity_of_arguments_files_and_counts(cli, tmp_path):
    expected = cli("complexity --json 0101010101010101 x1&x2").data
    assert expected["lempel_ziv"] == [12, 5]
    (tmp_path / "f.txt").write_bytes(b"\xef\xbb\xbf0101010101010101 \r\n\r\nx1&x2")
    assert cli("complexity --json --file", tmp_path / "f.txt").data == expected
    (tmp_path / "f.txt").write_text("0110", encoding="utf-16")
    assert "UTF-8" in cli("complexity --file", tmp_path / "f.txt").err
    counts = fs.sample(fs.Network(2), 4, 500, rng=1)
    counts.save(tmp_path / "c.npz")
    paths = tmp_path / "c.npz", "--csv", tmp_path / "c.csv", "--plot", tmp_path / "c.pdf"
    assert cli("complexity --counts", *paths).status == 0
    rows = list(csv.DictReader((tmp_path / "c.csv").read_text().splitlines()))
    assert {row["function"]: int(row["count"]) for row in rows} == dict(counts)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("complexity", "one of the three"),
        ("complexity 0110 --plot p.png", "--counts"),
        ("function 011", "power of two"),
        ("overlaps --depth 2 -n 2 --layers 1", "--layers"),
        ("spectrum --gate and --depth 2 -n 2", "needs a network"),
        ("limit --weights uniform -n 2", "normal"),
    ],
)
def test_bad_input(cli, line, words):
    done = cli(line)
    assert done.status == 2
    assert words in done.err
