"""The PAC-Bayes bound on the test error of a machine chosen before the labels were seen."""

import argparse

import funcspace as fs
from funcspace.cli import data_flags, flags
from funcspace.cli.output import Output, remarks


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--delta", type=flags.real, default=0.05, help="chance that it fails (default: 0.05)")
    add("--compared", type=flags.whole, default=1, metavar="COUNT",
        help="if the machine is the best of a fixed list, the length of that list")  # fmt: skip
    data_flags.add_data(parser)
    flags.add_effort(parser)
    flags.add_machine(parser)


def run(args: argparse.Namespace) -> Output:
    machine, data = flags.machine(args), data_flags.data(args)
    effort = flags.effort(args)
    answer = fs.bound(machine, data.x, data.y, args.delta, compared=args.compared, **effort)
    return Output(
        data=answer.to_dict() | {"data": data},
        lines=[machine.describe(), data.describe(), *data.notes],
        columns=["bound on the test error", "log P(labels)", "delta"],
        rows=[[answer, answer.log_probability, answer.delta]],
        notes=[
            *remarks([answer]),
            "It concerns the Bayesian posterior of a machine chosen before the labels were seen.",
        ],
    )
