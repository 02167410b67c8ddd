"""A network's weight on each Walsh degree."""

import argparse

import funcspace as fs
from funcspace.cli import flags
from funcspace.cli.output import Output, save_figure


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_variables(parser)
    flags.add_depths(parser)
    parser.add_argument("--plot", metavar="FILE", help="draw the weights as PNG, PDF or SVG")
    flags.add_threads(parser)
    flags.add_machine(parser)


def run(args: argparse.Namespace) -> Output:
    machine = flags.machine(args)
    depths = args.depths or [machine.depth]
    spectra = fs.spectrum(machine, args.n, depths=depths, threads=args.threads)
    if args.plot:
        ax = None
        for spectrum in spectra:
            ax = spectrum.plot(ax, f"depth {spectrum.machine.depth}").axes[0]
        save_figure(ax and ax.figure, args.plot)
    return Output(
        data=spectra if args.depths else spectra[0],
        lines=[machine.describe()],
        columns=["depth", "degree", "share of the variance", "variance of one coefficient"],
        rows=[
            [spectrum.machine.depth, degree, *values]
            for spectrum in spectra
            for degree, values in enumerate(
                zip(spectrum.weights, spectrum.eigenvalues, strict=True)
            )
        ],
    )
