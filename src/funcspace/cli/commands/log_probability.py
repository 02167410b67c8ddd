"""The log probability of chosen functions, or of a data file's two-class labels."""

import argparse
from typing import Any

import funcspace as fs
from funcspace.cli import data_flags, flags
from funcspace.cli.output import Output, remarks
from funcspace.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("functions", nargs="*", metavar="FUNCTION", help="a table, 01?1, or expression, 'x1 & ~x2'")
    add("--function", "-f", "--f", action="append", default=[], help="the same, as a flag")
    flags.add_variables(parser, required=False)
    flags.add_depths(parser)
    flags.add_effort(parser)
    flags.add_machine(parser)
    data_flags.add_data(parser)


def run(args: argparse.Namespace) -> Output:
    machine, names = flags.machine(args), args.functions + args.function
    if bool(names) == bool(args.data or args.y):
        raise InputError(
            "Give either a function, such as 'x1 & x2', or labels: --data and --target, or --x "
            "and --y."
        )
    functions: list[Any] = names
    x, notes = args.x, []
    if not names:
        data = data_flags.data(args)
        names, functions, x, notes = [args.target or "labels"], [data.y], data.x, list(data.notes)
    depths = args.depths or [machine.depth]
    answers = fs.log_probabilities(
        machine, functions, x, n=args.n, depths=depths, **flags.effort(args)
    )
    rows = [
        [depth, name, estimate]
        for depth, estimates in zip(depths, answers, strict=True)
        for name, estimate in zip(names, estimates, strict=True)
    ]
    records = [{"depth": depth, "function": name} | p.to_dict() for depth, name, p in rows]
    return Output(
        data=records if args.depths or len(names) > 1 else records[0],
        lines=[machine.describe()],
        columns=["depth", "function", "log probability"],
        rows=rows,
        notes=notes + remarks(row[2] for row in rows),
    )
