"""One HTML page about a machine, or about the networks that suit a table of data."""

import argparse
import shlex
from typing import Any

import funcspace as fs
from funcspace.cli import data_flags, flags
from funcspace.cli.output import Output
from funcspace.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_variables(parser, required=False)
    parser.add_argument("--out", metavar="FILE", default="report.html", help="default: report.html")
    flags.add_effort(parser)
    flags.add_machine(parser)
    data_flags.add_data(parser, typed="", test=True)


def run(args: argparse.Namespace) -> Output:
    if args.csv:
        raise InputError("A report is not one table, so it has no --csv. Use --json.")
    if args.data:
        page = _of_data(args).save(args.out)
    elif args.n is None:
        raise InputError("Give a machine and -n, or --data FILE and --target COLUMN.")
    else:
        machine = flags.machine(args)
        page = fs.report(machine, args.n, args.out, target=args.target, **flags.effort(args))
    return Output(data=page, lines=[repr(page)])


def _of_data(args: argparse.Namespace) -> Any:
    from funcspace.reports.data_report import data_report

    if args.machine or flags.machine_fields(args) or args.n or args.error or args.max_draws:
        raise InputError(
            "A report on --data tries its own grid of networks, and takes no machine, -n, --error "
            "or --max-draws. To choose the machines, ask for rank."
        )
    given = {"--data": args.data, "--target": args.target, "--seed": args.seed}
    words = [str(word) for pair in given.items() if pair[1] is not None for word in pair]
    return data_report(
        data_flags.data(args),
        task=args.task,
        all_rows=args.rows is not None,
        rng=args.seed,
        threads=args.threads,
        command=f"funcspace report {shlex.join(words)}",
    )
