"""The flags of every command that reads rows from a file."""

import argparse
from typing import TYPE_CHECKING, Any

import funcspace as fs
from funcspace.cli.flags import real, whole
from funcspace.errors import InputError

if TYPE_CHECKING:
    from funcspace.data.read import Data

_SCALINGS: dict[str, bool | str] = {"features": True, "rows": "rows", "none": False}
_PASSED_ON = ("test", "holdout", "rows", "ignore", "categorical", "encoding", "sheet", "decimal")


def add_data(parser: argparse.ArgumentParser, *, required: bool = True, test: bool = False) -> None:
    add = parser.add_argument_group("data").add_argument
    add("--data", metavar="FILE", required=required,
        help="a CSV, TSV, XLSX, Parquet, NPY, NPZ or IDX file, or mnist")  # fmt: skip
    add("--target", metavar="COLUMN", help="the column to predict: a name, or a position from 0")
    add("--task", choices=("auto", "classification", "regression"), default="auto",
        help="classes or numbers (default: judge by the target)")  # fmt: skip
    if test:
        add("--test", "--test-data", metavar="FILE", help="test rows, with the same columns")
        add("--holdout", type=real, metavar="SHARE", help="set this share of rows aside to test")
    add("--rows", type=whole, help="use a random subset of this many rows")
    add("--split-seed", type=whole, default=0, help="the seed that picks subsets (default: 0)")
    add("--ignore", action="extend", nargs="+", metavar="COLUMN", help="columns to leave out")
    add("--categorical", action="extend", nargs="+", metavar="COLUMN",
        help="columns that hold categories, even if they look like numbers")  # fmt: skip
    add("--standardize", nargs="?", choices=_SCALINGS, default="features", const="features",
        help="give each feature (the default) or each row mean 0 and variance 1")  # fmt: skip
    add("--no-standardize", dest="standardize", action="store_const", const="none",
        help="leave the features as they are")  # fmt: skip
    add("--encoding", help="the text encoding, such as utf-8 or cp1252 (default: detect it)")
    add("--sheet", help="the worksheet (default: the first)")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark, if in doubt")


def data(args: argparse.Namespace, *, need_target: bool = True) -> "Data":
    """Return the rows that the flags describe."""
    given = {name: value for name in _PASSED_ON if (value := getattr(args, name, None)) is not None}
    scaling = _SCALINGS[args.standardize]
    read = fs.read_data(args.data, args.target, scaling, rng=args.split_seed, **given)
    if need_target and read.y is None:
        columns = list(dict.fromkeys(name.partition("=")[0] for name in read.features))
        raise InputError(f"Name the column to predict with --target, such as {columns[-1]!r}.")
    return read


def add_measure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--measure", choices=("auto", "labels", "gaussian", "scaled"), default="auto",
        help="log P(labels), the default for two classes; the Gaussian evidence; or that with "
        "the output's scale fitted, which suits many classes")  # fmt: skip
    add("--beta", type=real, help="a fixed noise precision (default: fit it by evidence)")


def measure(args: argparse.Namespace) -> dict[str, Any]:
    """Return the keywords that choose the evidence in `rank` and `tune`."""
    return {"task": args.task, "measure": args.measure, "beta": args.beta}
