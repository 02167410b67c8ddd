"""Overlaps of patterns, within and across the layers of an infinitely wide machine."""

import argparse
from collections.abc import Sequence
from typing import Any

import funcspace as fs
from funcspace.cli import flags
from funcspace.cli.output import Output, save_figure
from funcspace.errors import InputError

MAX_ROWS, MAX_COLUMNS = 21, 9  # on the screen; --csv and --json hold everything
VIEWS = {
    "layers": "The mean overlap of patterns at each Hamming distance.",
    "spread": "The overlaps in one layer, and the share of pairs of patterns that has each.",
    "map": "What one layer makes of an overlap (at magnetisation 0) or a magnetisation.",
    "magnetisation": "The mean state on patterns with so many true variables.",
    "across": "The overlap of the first pattern in each layer (rows) with the second in each.",
    "two-layer-law": "The joint probability of the functions at one node in two layers.",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_variables(parser)
    add = parser.add_argument
    add("--show", choices=VIEWS, default="layers", help="default: overlaps in all layers")
    add("--layers", type=flags.wholes, help="one layer for spread, or two for two-layer-law")
    add("--patterns", nargs="+", metavar="BITS", help="one or two for across (default: all false)")
    add("--plot", metavar="FILE", help="draw it as PNG, PDF or SVG")
    flags.add_threads(parser)
    flags.add_machine(parser)


def run(args: argparse.Namespace) -> Output:
    _check_view(args)
    machine = flags.machine(args, default_depth=1 if args.show == "map" else None)
    overlaps = fs.overlaps(machine, args.n, threads=args.threads)
    if args.show == "layers":
        output = _by_layer(overlaps.to_dict(), overlaps.by_distance, "distance", args.csv)
    elif args.show == "magnetisation":
        output = _by_layer(overlaps.to_dict(), overlaps.magnetisations, "ones", args.csv)
    elif args.show == "across":
        matrix = overlaps.across(*args.patterns or [0])
        output = _by_layer({"across": matrix}, matrix, "layer", args.csv)
    elif args.show == "spread":
        values, shares = overlaps.spread(*args.layers or [])
        output = _listed({"overlap": values, "share": shares})
    else:
        output = _map(overlaps) if args.show == "map" else _law(overlaps, args.layers)
    if args.plot:
        chosen = {"patterns": args.patterns, "layers": args.layers}
        save_figure(overlaps.plot(args.show, **chosen), args.plot)
    output.lines = [machine.describe(), VIEWS[args.show], *output.lines]
    return output


def _check_view(args: argparse.Namespace) -> None:
    counts = {"spread": (0, 1), "two-layer-law": (2,)}.get(args.show, (0,))
    if len(args.layers or []) not in counts:
        raise InputError("--layers takes one layer for --show spread, and two for two-layer-law.")
    if len(args.patterns or []) > (2 if args.show == "across" else 0):
        raise InputError("--patterns takes one or two patterns, and needs --show across.")
    if args.plot and args.show == "two-layer-law":
        raise InputError("The two-layer law has no plot. Write it with --csv or --json.")


def _some(count: int, most: int) -> list[int]:
    return sorted({round(k * (count - 1) / (most - 1)) for k in range(most)})


def _by_layer(data: Any, values: Any, column: str, csv: str | None) -> Output:
    if csv:
        names = ["layer", *(f"{column} {k}" for k in range(values.shape[1]))]
        rows = ([layer, *row] for layer, row in enumerate(values.tolist()))
        return Output(data, [f"Wrote {csv}."], names, all_rows=rows)
    layers, columns = _some(len(values), MAX_ROWS), _some(values.shape[1], MAX_COLUMNS)
    return Output(
        data,
        columns=["layer", *(f"{column} {k}" for k in columns)],
        rows=[[layer, *(float(f"{values[layer, k]:.6g}") for k in columns)] for layer in layers],
    )


def _listed(columns: dict[str, Any]) -> Output:
    rows: Sequence[Any] = list(zip(*columns.values(), strict=True))
    some = [rows[k] for k in _some(len(rows), 5 * MAX_ROWS)]
    notes = [f"{len(some)} of {len(rows):,} rows; --csv writes all."] * (len(some) < len(rows))
    return Output(columns, columns=list(columns), rows=some, all_rows=rows, notes=notes)


def _map(overlaps: Any) -> Output:
    grid = [k / 10 for k in range(-10, 11)]
    columns = {"value": grid, "next overlap": overlaps.overlap_map(grid)}
    if isinstance(overlaps.machine, fs.Circuit):
        columns["next magnetisation"] = overlaps.magnetisation_map(grid)
    return _listed(columns)


def _law(overlaps: Any, layers: list[int]) -> Output:
    law = overlaps.two_layer_law(*layers)
    first, second = ([f"{code:0{2**overlaps.n}b}" for code in codes] for codes in law.nonzero())
    return _listed({"first": first, "second": second, "probability": law[law.nonzero()]})
