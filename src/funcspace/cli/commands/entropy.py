"""The entropy of the functions that a machine computes."""

import argparse

import funcspace as fs
from funcspace.cli import flags
from funcspace.cli.output import Output, remarks
from funcspace.estimate import as_range


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_variables(parser)
    flags.add_depths(parser)
    flags.add_effort(parser)
    flags.add_machine(parser)


def run(args: argparse.Namespace) -> Output:
    machine = flags.machine(args)
    depths = args.depths or [machine.depth]
    answers = fs.entropy(machine, args.n, depths=depths, **flags.effort(args))
    pairs = list(zip(depths, answers, strict=True))
    records = [{"depth": depth} | entropy.to_dict() for depth, entropy in pairs]
    return Output(
        data=records if args.depths else records[0],
        lines=[machine.describe()],
        columns=["depth", "entropy (nats)", "per pattern"],
        rows=[[depth, h, _per_pattern(h, args.n)] for depth, h in pairs],
        # The column stays numbers for a program that reads it; a range has its ends before it.
        all_rows=[[d, h, None if h.is_range else _per_pattern(h, args.n)] for d, h in pairs],
        notes=remarks(answers),
    )


def _per_pattern(entropy: "fs.Estimate", n: int) -> float | str:
    share = entropy.scaled(2.0**-n)
    return as_range(*share.span()) if share.is_range else float(f"{share:.4g}")
