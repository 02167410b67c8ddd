"""Draw finite machines, for the overlaps and fields of their hidden layers."""

import argparse
import itertools
from collections.abc import Iterator
from typing import Any

import funcspace as fs
from funcspace.cli import data_flags, flags
from funcspace.cli.output import Output
from funcspace.estimate import Estimate
from funcspace.runtime.files import replacing

SHOWN = 24


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_variables(parser, required=False)
    add = parser.add_argument
    add("--draws", type=flags.whole, default=1000, help="machines to draw (default: 1000)")
    add("--nodes", type=flags.whole, default=1, help="nodes whose fields to keep (default: 1)")
    add("--fields", action="store_true", help="list each draw's fields, not the mean overlaps")
    add("--out", metavar="FILE.npz", help="save every draw's fields, overlaps and outputs")
    flags.add_seed(parser)
    flags.add_threads(parser)
    flags.add_machine(parser)
    data_flags.add_data(parser, typed="x")


def run(args: argparse.Namespace) -> Output:
    import numpy as np

    machine, (where, notes) = flags.machine(args), data_flags.patterns(args)
    found = fs.sample_layers(
        machine, draws=args.draws, nodes=args.nodes, rng=args.seed, threads=args.threads, **where
    )
    if args.out:
        with replacing(args.out) as file:
            np.savez(file, fields=found.fields, overlaps=found.overlaps, outputs=found.outputs)
    data = {"draws": args.draws, "overlaps": found.mean_overlaps, "stderr": found.overlap_stderr}
    columns, table = ["layer", "pattern", "other", "mean overlap", "std over draws"], _overlaps
    if args.fields:
        columns, table = ["draw", "layer", "node", "pattern", "field"], _fields
        data["fields"] = found.fields
    rows = list(itertools.islice(table(found), SHOWN + 1))
    if len(rows) > SHOWN:
        notes.append(f"Shown: the first {SHOWN} rows. --csv, --json and --out give all.")
    return Output(
        data, [machine.describe(), f"{found}."], columns, rows[:SHOWN], table(found), notes
    )


def _overlaps(found: Any) -> Iterator[list[Any]]:
    means, errors, root = found.mean_overlaps, found.overlap_stderr, len(found.overlaps) ** 0.5
    for a, b in itertools.combinations_with_replacement(range(means.shape[1]), 2):
        for layer, (mean, error) in enumerate(zip(means[:, a, b], errors[:, a, b], strict=True), 1):
            scatter = float(f"{error * root:.4g}")
            yield [layer, a, b, Estimate(mean, error, "mean", "sampled"), scatter]


def _fields(found: Any) -> Iterator[list[Any]]:
    import numpy as np

    for (draw, layer, node, pattern), field in np.ndenumerate(found.fields):
        yield [draw, layer + 1, node, pattern, float(field)]
