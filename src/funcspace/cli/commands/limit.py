"""The functions that a machine computes at infinite depth and width."""

import argparse

import funcspace as fs
from funcspace.cli import flags
from funcspace.cli.output import Output, remarks

MAX_SHOWN = 64  # characters of a truth table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_variables(parser)
    flags.add_effort(parser)
    flags.add_machine(parser)


def run(args: argparse.Namespace) -> Output:
    limit = fs.limit(flags.machine(args, default_depth=1), args.n, **flags.effort(args))
    tables = [table for table in limit.functions if len(table) <= MAX_SHOWN]
    notes = [f"Functions: {', '.join(tables)}."] if tables else []
    return Output(
        data=limit,
        lines=[limit.description],
        columns=["quantity", "value"],
        rows=limit.figures(),
        notes=notes + remarks([limit.entropy] if limit.entropy else []),
    )
