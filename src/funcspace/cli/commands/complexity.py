"""The Lempel-Ziv complexity, output entropy and sensitivity of functions."""

import argparse
import itertools
from pathlib import Path
from typing import Any

import funcspace as fs
from funcspace.cli import flags
from funcspace.cli.output import Output, save_figure
from funcspace.errors import InputError, shown

MEASURES = ("lempel_ziv", "phrases", "entropy", "sensitivity")
MAX_ROWS = 50  # on the screen; --csv and --json hold all


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("functions", nargs="*", metavar="FUNCTION", help="a truth table or an expression")
    add("--file", help="UTF-8 text with one function on each line")
    add("--counts", metavar="FILE", help="the counts that sample saved")
    add("--measure", choices=MEASURES, help="default: all")
    add("--plot", metavar="FILE", help="with --counts: draw probability against complexity")
    flags.add_variables(parser, required=False)
    flags.add_threads(parser)


def run(args: argparse.Namespace) -> Output:
    if sum(map(bool, (args.functions, args.file, args.counts))) != 1:
        raise InputError("Give functions, or --file, or --counts: one of the three.")
    if args.plot and not args.counts:
        raise InputError("--plot draws probabilities, so it needs --counts.")
    functions: Any = args.functions or (
        _lines(args.file) if args.file else fs.Counts.load(args.counts)
    )
    columns: dict[str, list[Any]] = {"function": list(functions)}
    measures = [args.measure] if args.measure else list(MEASURES)
    if args.counts:
        columns["count"] = functions.counts.tolist()
        if functions.n is None and not args.measure:
            measures.remove("sensitivity")  # given rows have no neighbours
    for measure in measures:
        columns[measure] = fs.complexity(
            functions, measure, n=args.n, threads=args.threads
        ).tolist()
    if args.plot:
        save_figure(functions.plot_complexity(measures[0], threads=args.threads), args.plot)
    rows = zip(*columns.values(), strict=True)
    top = list(itertools.islice(rows, MAX_ROWS))
    more = f"These are the first {MAX_ROWS} of {len(functions):,}; --csv writes all."
    return Output(
        data=columns,
        columns=list(columns),
        rows=top,
        all_rows=itertools.chain(top, rows),
        notes=["lempel_ziv is in bits and entropy in nats.", *[more] * (len(functions) > MAX_ROWS)],
    )


def _lines(path: str) -> list[str]:
    try:
        text = Path(path).expanduser().read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"{shown(path)} is not UTF-8 text. Save it as UTF-8.")
    if not (lines := [line for line in map(str.strip, text.splitlines()) if line]):
        raise InputError(f"{shown(path)} is empty. Put one function on each line.")
    return lines
