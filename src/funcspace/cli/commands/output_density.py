"""The density of a random network's output on one input, with its heavy tails."""

import argparse
import math

import funcspace as fs
from funcspace.cli import flags
from funcspace.cli.output import Output, remarks, save_figure


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--x", type=flags.reals, default=[1.0], metavar="ROW", help="the input (default: 1)")
    add("--y", type=flags.reals, help="outputs, as 0,1,2 (default: five deviations each way)")
    add("--beta", type=flags.real, default=math.inf, help="add noise of this precision")
    add("--method", default="auto", help="auto, exact, saddle, gp, 1/n, cubic or anneal")
    add("--plot", metavar="FILE", help="draw the density beside its Gaussian limit")
    flags.add_effort(parser)
    flags.add_machine(parser)


def run(args: argparse.Namespace) -> Output:
    machine = flags.machine(args)
    answer = fs.output_density(
        machine, args.x, args.y, args.beta, args.method, **flags.effort(args)
    )
    if args.plot:
        save_figure(answer.plot(), args.plot)
    columns = answer.y, answer.density, answer.stderr, answer.estimates, answer.limit
    rows = [
        [float(y), fs.Estimate(density, stderr, e.method, e.kind, "", e.converged), float(limit)]
        for y, density, stderr, e, limit in zip(*columns, strict=True)
    ]
    return Output(
        data=answer,
        lines=[machine.describe()],
        columns=["y", "density", "at infinite width"],
        rows=rows if args.y else rows[len(rows) // 2 :: 3],
        all_rows=rows,
        notes=[*remarks(answer.estimates)[:4], "The density is even in y."],
    )
