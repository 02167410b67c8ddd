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
    parser.add_argument("--x2", type=flags.matrix, metavar="ROWS", help="other rows, as '1,0;0,1'")
    parser.add_argument("--kind", default="nngp", help="nngp (the default) or ntk")
    parser.add_argument("--out", metavar="FILE.npy", help="save the result for numpy.load")
    flags.add_depths(parser)
    flags.add_threads(parser)
    flags.add_machine(parser)
    data_flags.add_data(parser, typed="x")


def run(args: argparse.Namespace) -> Output:
    import numpy as np

    from funcspace import checks
    from funcspace.boolean.patterns import MAX_VARIABLES, spin_patterns

    machine = flags.machine(args)
    if args.out and not args.out.endswith(".npy"):
        raise InputError(f"--out takes a .npy file, got {args.out}. For text, use --csv.")
    where, notes = data_flags.patterns(args)
    x = where["x"] if "x" in where else spin_patterns(checks.integer("n", args.n, 1, MAX_VARIABLES))
    depths = args.depths or [machine.depth]
    matrices = fs.kernel(machine, x, args.x2, args.kind, depths=depths, threads=args.threads)
    result = matrices if args.depths else matrices[0]
    if args.out:
        with replacing(args.out) as file:
            np.save(file, result)
    if max(matrices.shape[1:]) > SHOWN:
        notes.append(f"Shown: up to {SHOWN} rows and columns. --out, --csv and --json give all.")

    def table(size: int | None) -> Any:
        for depth, matrix in zip(depths, matrices, strict=True):
            yield from ([depth, i, *row[:size].tolist()] for i, row in enumerate(matrix[:size]))

    return Output(
        data={"kind": args.kind, "depths": depths, "kernel": result},
        lines=[machine.describe()],
        columns=["depth", "row", *map(str, range(matrices.shape[2]))],
        rows=[[*row[:2], *(f"{value:.6g}" for value in row[2:])] for row in table(SHOWN)],
        all_rows=table(None),
        notes=notes,
    )
