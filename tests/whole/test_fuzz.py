"""Damaged expressions and files give an answer or an InputError, and nothing else."""

import contextlib
import functools
import io
import random
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import funcspace as fs

SCRAPS = [b"", b"\0", b"\xff", b"\xef\xbb\xbf", b"nan", b"1e999", b"9" * 5000, b"1979-05-27"]
SCRAPS += [bytes([byte]) for byte in b"[]{}\"',;.=-#\n\r\t 01"]
SPEC = b'question = "entropy"\nseed = 1\n[machine]\ndepth = [2, 3]\n[arguments]\nn = 2\n'


def parquet_bytes():
    file = io.BytesIO()
    table = pa.table({"a": [1, 2], "y": ["u", "v"]}, metadata={"pandas": '{"index_columns": []}'})
    parquet.write_table(table, file, store_schema=True)
    return file.getvalue()


def read_rows(path, target="y"):
    assert np.isfinite(fs.read_data(path, target).x).all()


@pytest.mark.parametrize(
    ("name", "clean", "read"),
    [
        ("m.toml", b'depth = 3\nactivation = "relu"\nwidth = [4, 5]\n', fs.load_machine),
        ("m.json", b'{"depth": 3, "gates": {"and": 1, "x1 ^ x2": 2}}', fs.load_machine),
        ("s.toml", SPEC, lambda path: fs.sweep(path, dry_run=True)),
        ("d.csv", b"Title\n\na;b;y\n1,5;k;0\n3;l;1\n0;k;1\n", read_rows),
        ("d.csv", b"a,y\n1e308,1\n-1e308,2\n1e-320,3\n", read_rows),
        ("d.parquet", parquet_bytes(), read_rows),
        (
            "d.data",
            b"# a d y\n 1.5  2024-01-31 u\n   ?  2025-02-13 v\n-2.5  2026-03-14 u\n",
            read_rows,
        ),
        (
            "d.arff",
            b"@relation r\n@attribute a real\n@attribute y {u,v}\n@data\n1,u\n{1 v}\n",
            read_rows,
        ),
        ("d.svm", b"+1 1:0.5 3:2\n-1 2:1e3\n", functools.partial(read_rows, target=None)),
        ("d.pla", b".i 2\n.o 1\n.type fd\n1- 1\n01 -\n.e\n", read_rows),
    ],
    ids=[
        "toml",
        "json",
        "spec",
        "csv",
        "extreme csv",
        "parquet",
        "aligned",
        "arff",
        "libsvm",
        "pla",
    ],
)
def test_damaged_files(name, clean, read, tmp_path):
    path, rng, messages = tmp_path / name, random.Random(0), []
    path.write_bytes(clean)
    read(path)
    for _ in range(100):
        place = rng.randrange(len(clean))
        path.write_bytes(clean[:place] + rng.choice(SCRAPS) + clean[place + rng.randrange(2) :])
        try:
            read(path)
        except fs.InputError as refusal:
            messages.append(str(refusal))
    assert max(map(len, messages)) < 800
    path.write_bytes(clean)
    read(path)


def test_a_damaged_file_does_not_spoil_the_next(tmp_path):
    (tmp_path / "bad.csv").write_bytes(b'a,y\n1,"\0;2\n3')
    (tmp_path / "good.csv").write_text(f"a,y\n1,{'u' * 100}\n2,v\n")
    with pytest.raises(fs.InputError):
        fs.read_data(tmp_path / "bad.csv", "y")
    assert fs.read_data(tmp_path / "good.csv", "y").y.tolist() == ["u" * 100, "v"]


def test_damaged_pandas_metadata_is_named(tmp_path):
    parquet.write_table(pa.table({"y": [1, 2]}, metadata={"pandas": "{"}), tmp_path / "d.parquet")
    with pytest.raises(fs.InputError, match="as Parquet"):
        fs.read_data(tmp_path / "d.parquet")


def test_a_name_too_long_for_a_file():
    with pytest.raises(fs.InputError, match="does not exist"):
        fs.read_data("x" * 5000)


def test_scrambled_expressions():
    rng, words = random.Random(0), [*"&|^~(),01? \0İ²", "x1", "x2", "x21", "maj(", "not", "or"]
    for _ in range(1000):
        with contextlib.suppress(fs.InputError):
            assert fs.BooleanFunction("".join(rng.choices(words, k=rng.randrange(6))), 2).n == 2


@pytest.mark.parametrize(("before", "after"), [("~", ""), ("maj(", ")")])
def test_every_kind_of_node_counts_towards_an_expressions_limit(before, after):
    with pytest.raises(fs.InputError, match="too long for 20 variables"):
        fs.BooleanFunction(before * 5000 + "x20" + after * 5000)


def test_a_long_expression_holds_a_bit_for_each_output():
    tracemalloc.start()
    function = fs.BooleanFunction("~x16 & " * 1000 + "x1")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert function == fs.BooleanFunction("x1 & ~x16")
    assert peak < 1000 * 2**16 / 2
