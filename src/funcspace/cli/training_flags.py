"""The flags of the commands that train networks."""

import argparse
from typing import Any

from funcspace.cli.flags import real, whole

_PASSED_ON = (
    *("epochs", "seeds", "optimizer", "learning_rate", "momentum", "batch_size", "clip"),
    *("train_biases", "threads"),
)


def add_descent(parser: argparse.ArgumentParser, epochs: str, seeds: str, rate: str) -> Any:
    """Add the flags, with the defaults that their help names. Return a function that adds more."""
    add = parser.add_argument_group("training").add_argument
    add("--epochs", type=whole, help=f"passes over the rows (default: {epochs})")
    add("--seeds", type=whole, help=f"how many networks to train (default: {seeds})")
    add("--optimizer", choices=("adam", "sgd"), help="default: adam")
    add("--learning-rate", "--lr", type=real, help=f"default: {rate}")
    add("--momentum", type=real, help="default: 0.9 for adam, 0 for sgd")
    add("--batch-size", type=whole, help="default: 128")
    add("--clip", type=real, help="the largest norm of the gradient")
    add("--train-biases", action=argparse.BooleanOptionalAction,
        help="untrained biases keep their draws, so without --sigma-b there are none")  # fmt: skip
    return add


def descent(args: argparse.Namespace) -> dict[str, Any]:
    """Return the keywords of `train` that were given."""
    given = {name: getattr(args, name) for name in _PASSED_ON} | {"rng": args.seed}
    return {name: value for name, value in given.items() if value is not None}
