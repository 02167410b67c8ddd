"""The probability of every Boolean function that a machine can compute."""

import argparse
from collections.abc import Iterator
from typing import Any

import funcspace as fs
from funcspace.cli import flags
from funcspace.cli.output import Output, remarks, save_figure
from funcspace.errors import InputError

CSV_ROWS = 2**16  # every function of four variables


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_variables(parser)
    add = parser.add_argument
    add("--top", type=flags.whole, help="how many functions to list (default: 10; all in --csv)")
    add("--function", "-f", action="append", help="list this table or expression; repeat for more")
    add("--plot", metavar="FILE", help="draw probability against rank as PNG, PDF or SVG")
    flags.add_depths(parser)
    flags.add_effort(parser)
    flags.add_machine(parser)


def run(args: argparse.Namespace) -> Output:
    from funcspace import checks

    machine = flags.machine(args)
    shown = 10 if args.top is None else checks.integer("--top", args.top)
    chosen = [fs.BooleanFunction(function, args.n).table for function in args.function or ()]
    depths = args.depths or [machine.depth]
    answers = fs.distribution(machine, args.n, depths=depths, **flags.effort(args))
    if args.plot:
        ax = None
        for answer in answers:
            ax = answer.plot(ax, label=f"depth {answer.machine.depth}").axes[0]
        save_figure(ax and ax.figure, args.plot)

    def table(count: int) -> Iterator[list[Any]]:
        for d in answers:
            for function, p in [(f, d[f]) for f in chosen] or d.top(count):
                yield [d.machine.depth, function, p]

    records = [
        d.to_dict(shown) | ({"functions": {f: d[f] for f in chosen}} if chosen else {})
        for d in answers
    ]
    rows: list[list[Any]] = [[*row, _formula(row[1])] for row in table(shown)]
    return Output(
        data=records if args.depths else records[0],
        lines=[machine.describe(), *map(_summary, answers)],
        columns=["depth", "function", "probability", "formula"],
        rows=rows,
        all_rows=table(CSV_ROWS if args.top is None else shown),
        notes=list(dict.fromkeys([*remarks(row[2] for row in rows), *_notes(answers)])),
    )


def _summary(d: Any) -> str:
    from funcspace.solvers.law import Counted

    functions = f"{d.support:,} functions{' seen' * isinstance(d.law, Counted)}"
    return f"Depth {d.machine.depth}: {functions}, entropy {d.entropy} nats."


def _notes(answers: list[Any]) -> list[str]:
    return [f"Note: {d.note.rstrip('.')}." for d in answers if d.note]


def _formula(table: str) -> str:
    try:
        formula = fs.BooleanFunction(table).formula
    except InputError:
        return ""
    return formula if len(formula) <= 60 else ""
