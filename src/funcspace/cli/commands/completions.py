"""What training finds: the completions of a partial truth table, against the prior."""

import argparse

import funcspace as fs
from funcspace.cli import flags, training_flags
from funcspace.cli.output import Output, remarks, save_figure

SHOWN = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("function", help="a table with ? on the open patterns, or an expression with --examples")
    add("--examples", type=flags.whole, help="train on this many random patterns of the function")
    add("--prior-width", action="store_true",
        help="sample the prior at the network's width (default: infinite width)")  # fmt: skip
    add("--error", type=flags.real, help="the standard error of each log probability")
    add("--plot", metavar="FILE", help="draw the frequencies against the prior")
    flags.add_variables(parser, required=False)
    training_flags.add_descent(parser, "at most 2000", "1000", "0.01")
    flags.add_seed(parser)
    flags.add_threads(parser)
    flags.add_machine(parser)


def run(args: argparse.Namespace) -> Output:
    machine = flags.machine(args)
    found = fs.completions(
        machine,
        args.function,
        n=args.n,
        examples=args.examples,
        prior=machine if args.prior_width else None,
        error=args.error,
        **training_flags.descent(args),
    )
    if args.plot:
        save_figure(found.plot(), args.plot)
    rows = found.top(len(found.tables))
    return Output(
        data=found,
        lines=[machine.describe(), *found.summary()],
        columns=["completion", "found by training", "prior given the examples"],
        rows=rows[:SHOWN],
        all_rows=rows,
        notes=remarks(found.log_prior),
    )
