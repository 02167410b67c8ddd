"""The NNGP or tangent kernel of an infinitely wide network."""

import argparse
from typing import Any

import funcspace as fs
from funcspace.cli import data_flags, flags
from funcspace.cli.output import Output
from funcspace.errors import InputError
from funcspace.runtime.files import replacing

SHOWN = 8  # rows and columns of the table for people


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_variables(parser, required=False)
    flags.add_rows(parser)
    parser.add_argument("--kind", default="nngp", help="nngp (the default) or ntk")
    parser.add_argument("--out", metavar="FILE.npy", help="save the result for numpy.load")
    flags.add_depths(parser)
    flags.add_threads(parser)
    flags.add_device(parser)
    flags.add_machine(parser)
    data_flags.add_data(parser, required=False)


def run(args: argparse.Namespace) -> Output:
    import numpy as np

    machine = flags.machine(args)
    if args.out and not args.out.endswith(".npy"):
        raise InputError(f"--out takes a .npy file, got {args.out}. For text, use --csv.")
    x, notes = _rows(args)
    depths = args.depths or [machine.depth]
    matrices = fs.kernel(
        machine, x, kind=args.kind, depths=depths, threads=args.threads, device=args.device
    )
    result = matrices if args.depths else matrices[0]
    if args.out:
        with replacing(args.out) as file:
            np.save(file, result)
    if len(x) > SHOWN:
        notes.append(f"Shown: {SHOWN} of {len(x):,} rows. --out, --csv and --json give all.")

    def table(size: int) -> Any:
        for depth, matrix in zip(depths, matrices, strict=True):
            yield from ([depth, i, *row[:size].tolist()] for i, row in enumerate(matrix[:size]))

    return Output(
        data={"kind": args.kind, "depths": depths, "kernel": result},
        lines=[machine.describe()],
        columns=["depth", "row", *map(str, range(len(x)))],
        rows=[[*row[:2], *(f"{value:.6g}" for value in row[2:])] for row in table(SHOWN)],
        all_rows=table(len(x)),
        notes=notes,
    )


def _rows(args: argparse.Namespace) -> tuple[Any, list[str]]:
    from funcspace import checks
    from funcspace.boolean.patterns import MAX_VARIABLES, spin_patterns

    if [args.n, args.x, args.data].count(None) != 2:
        raise InputError("Give the rows in one way: -n for all patterns, --x, or --data FILE.")
    if args.data:
        data = data_flags.data(args, need_target=False)
        return data.x, list(data.notes)
    return args.x or spin_patterns(checks.integer("n", args.n, 1, MAX_VARIABLES)), []
