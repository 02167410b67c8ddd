"""Machines in order of their evidence on your data."""

import argparse
from typing import Any

import funcspace as fs
from funcspace.cli import data_flags, flags
from funcspace.cli.output import Output, remarks


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tune", action="store_true", help="fit sigma_w and sigma_b first")
    parser.add_argument("--top", type=flags.whole, default=15, help="rows to show (default: 15)")
    data_flags.add_measure(parser)
    data_flags.add_data(parser)
    add = parser.add_argument_group(
        "machines", "Every combination of the lists is ranked; with none, a default grid."
    ).add_argument
    add("--machine", "--machines", dest="machines", action="extend", nargs="+", metavar="FILE",
        help="TOML or JSON files of machines to rank")  # fmt: skip
    for flag, read, example in (
        ("depth", flags.wholes, "1-6 or 2,4,8 (default: 2,3,5,8)"),
        ("activation", lambda text: text.split(","), "relu,tanh,leaky_relu:0.1"),
        ("sigma-w", flags.reals, "1,1.4,2"),
        ("sigma-b", flags.reals, "0,0.1,1"),
        ("width", flags.reals, "32,256,inf"),
        ("gate", lambda text: [text], "rank circuits of this gate; repeat it for more"),
    ):
        name = "gates" if flag == "gate" else flag.replace("-", "_")
        add(f"--{flag}", f"--{flag}s", dest=name, type=read, action="append", metavar="LIST",
            help=example)  # fmt: skip
    add("--inputs", help="plain, bias, negated, literals or binary")
    add("--recurrent", nargs="?", const=True, type=flags.recurrent, metavar="hidden",
        help="share one draw between layers; 'hidden' leaves out the readout")  # fmt: skip
    flags.add_effort(parser)


def run(args: argparse.Namespace) -> Output:
    machines, data = _machines(args), data_flags.data(args)
    options = data_flags.measure(args) | flags.effort(args)
    ranking = fs.rank(machines, data.x, data.y, tune=args.tune, **options)
    columns, rows = ranking.table()
    more = f"These are {args.top} of {len(rows):,} machines; --top or --csv gives more."
    return Output(
        data=ranking.to_dict() | {"data": data},
        lines=[data.describe(), *data.notes, f"Ranked by {ranking.measure}."],
        columns=columns,
        rows=rows[: args.top],
        all_rows=rows,
        notes=[
            *remarks(entry.evidence for entry in ranking[: args.top]),
            *ranking.notes,
            *[more] * (len(rows) > args.top),
        ],
    )


def _machines(args: argparse.Namespace) -> list[Any] | None:
    from funcspace.questions.grids import DEPTHS, grid

    fields = {
        name: [value for values in lists for value in values]
        for name in ("depth", "activation", "sigma_w", "sigma_b", "width", "gates")
        if (lists := getattr(args, name))
    } | {name: [value] for name in ("inputs", "recurrent") if (value := getattr(args, name))}
    if not args.machines:
        return grid({"depth": DEPTHS} | fields) if fields else None
    return [own for path in args.machines for own in grid(fields, fs.load_machine(path))]
