"""Flags that many commands share, and the parsers of their values."""

import argparse
import math
from decimal import Decimal, InvalidOperation
from typing import Any

import funcspace as fs
from funcspace.errors import InputError

MAX_LIST = 100_001
_MACHINE_FIELDS = (
    *("depth", "activation", "gates", "width", "sigma_w", "sigma_b", "inputs"),
    *("recurrent", "random_first_layer", "weights", "noise", "flip"),
)


def whole(text: str) -> int:
    """Read a whole number. 1e6 is one, and 2.5 is an error, never rounded."""
    try:
        value = Decimal(text)
        if value == value.to_integral_value() and abs(value) < 10**40:
            return int(value)
    except (InvalidOperation, OverflowError):
        pass
    raise argparse.ArgumentTypeError(f"must be a whole number, got {text!r}")


def real(text: str) -> float:
    """Read a number, or inf."""
    try:
        if not math.isnan(value := float(text)):
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"must be a number such as 0.5, got {text!r}")


def wholes(text: str) -> list[int]:
    """Read a list such as 1,2,4 in which 0-10 or 0..10 is a range with both its ends."""
    values: list[int] = []
    for part in text.replace("..", "-").split(","):
        first, dash, last = part.strip().partition("-")
        start, stop = (whole(first), whole(last)) if first and dash else (whole(part),) * 2
        if not 0 <= stop - start < MAX_LIST - len(values):
            raise argparse.ArgumentTypeError(f"the range {part!r} is empty or too long")
        values += range(start, stop + 1)
    return values


def reals(text: str) -> list[float]:
    """Read a list such as 0.1,1,inf."""
    return [real(part) for part in text.split(",")]


def matrix(text: str) -> list[list[float]]:
    """Read rows such as 1,0;0,1."""
    return [reals(row) for row in text.split(";")]


def targets(text: str) -> list[list[Any]]:
    """Read numbers as `matrix` does, or else labels such as cat,dog,cat."""
    words = [word.strip() for word in text.split(",")]
    if all(word[:1].isalpha() and word.lower() not in ("nan", "inf") for word in words):
        return [words]
    return matrix(text)


def _width(text: str) -> float | list[int]:
    if text.lower() in ("inf", "infinite", "none"):
        return math.inf
    return [whole(part) for part in text.split(",") if part] if "," in text else whole(text)


def recurrent(text: str) -> bool | str:
    return {"true": True, "false": False}.get(text.lower(), text)


def add_machine(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("machine (a network, unless it has a gate)").add_argument
    add("--machine", metavar="FILE", help="a TOML or JSON file; other flags override its fields")
    add("--depth", type=whole, help="weight layers of a network, gate layers of a circuit")
    add("--width", type=_width, help="one width, or hidden widths as 40,20 (default: infinite)")
    add("--inputs", help="plain, bias, negated, literals or binary")
    add("--recurrent", nargs="?", const=True, type=recurrent, metavar="hidden",
        help="share one draw between layers; 'hidden' leaves out the readout")  # fmt: skip
    add("--activation", help="relu, sign, linear, erf, tanh, gelu, leaky_relu:0.1, cubic:0.1, "
        "or module:function")  # fmt: skip
    add("--sigma-w", type=real, help="weights have variance sigma_w^2 / fan_in")
    add("--sigma-b", type=real, help="standard deviation of the biases")
    add("--weights", help="normal or uniform")
    add("--random-first-layer", action="store_true", default=None,
        help="start from nodes that copy random inputs")  # fmt: skip
    add("--gate", "--gates", dest="gates", action="append", metavar="GATE[=WEIGHT]",
        help="and, or, nand, nor, xor, maj3, maj5, a table or an expression; "
        "repeat it for a mixture")  # fmt: skip
    add("--noise", type=real, help="chance that a gate's output is flipped on a pattern")
    add("--flip", type=real, help="chance that a gate is negated for good")


def machine_fields(args: argparse.Namespace) -> dict[str, Any]:
    """Return the fields that machine flags set."""
    given = vars(args)
    fields = {name: given[name] for name in _MACHINE_FIELDS if given[name] is not None}
    if "gates" in fields:
        fields["gates"] = tuple(map(_weighted_gate, fields["gates"]))
    return fields


def machine(args: argparse.Namespace, default_depth: int | None = None) -> Any:
    """Return the machine that the flags describe."""
    from funcspace.machines.files import machine_from_dict

    fields = machine_fields(args)
    if args.machine:
        return fs.load_machine(args.machine, **fields)
    if getattr(args, "depths", None):
        default_depth = max(args.depths)
    if "depth" not in fields and default_depth is None:
        raise InputError("Describe the machine with --depth, or with --machine FILE.")
    return machine_from_dict({"depth": default_depth} | fields)


def _weighted_gate(text: str) -> tuple[str, float]:
    gate, _, weight = text.replace(":", "=").partition("=")
    try:
        return gate, real(weight or "1")
    except argparse.ArgumentTypeError as cause:
        raise InputError(f"The weight of --gate {gate} {cause}.") from None


def add_variables(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    parser.add_argument("-n", "--n", type=whole, required=required, help="number of variables")


def add_depths(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--depths", type=wholes, help="one answer per depth, as 0-10 or 1,2,4")


def add_threads(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--threads", type=whole, help="default: all; never changes the answer")


def add_seed(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=whole, help="one seed gives one answer")


def add_scheduler(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler")


def add_effort(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--error", type=real, help="the standard error to reach")
    parser.add_argument("--max-draws", type=whole, help="stop after this many draws")
    add_seed(parser)
    add_threads(parser)
    add_scheduler(parser)


def effort(args: argparse.Namespace) -> dict[str, Any]:
    """Return the keywords of a question that `add_effort` provides."""
    given = {"error": args.error, "max_draws": args.max_draws, "executor": args.scheduler}
    return {"rng": args.seed, "threads": args.threads} | {
        name: value for name, value in given.items() if value is not None
    }
