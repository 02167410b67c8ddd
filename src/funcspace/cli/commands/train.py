"""Train finite networks by gradient descent."""

import argparse
import math
import warnings
from pathlib import Path
from typing import Any

import funcspace as fs
from funcspace.cli import data_flags, flags, training_flags
from funcspace.cli.output import Output, save_figure
from funcspace.errors import InputError

SHOWN_EPOCHS, SHOWN_ROWS = 12, 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", metavar="FILE", help="save the networks here (.npz), also while they train")
    add("--resume", action="store_true", help="go on from --out, if it exists")
    add("--load", metavar="FILE", help="do not train, but predict --test with these networks")
    add("--trust", action="store_true", help="import the module:function that --load names")
    add("--gaussianity", action="store_true", help="show how far each layer is from a Gaussian")
    add("--plot", metavar="FILE", help="draw the scores against the epoch")
    add = training_flags.add_descent(parser, "10", "1", "0.001")
    add("--loss", help="cross_entropy, logistic or squared_error (default: by the target)")
    add("--until-fitted", action="store_true", help="stop a run once every class is right")
    add("--standardize-y", action=argparse.BooleanOptionalAction, default=True,
        help="fit numbers at mean 0 and variance 1 (default: yes)")  # fmt: skip
    data_flags.add_data(parser, test=True)
    flags.add_seed(parser)
    flags.add_threads(parser)
    flags.add_machine(parser)


def run(args: argparse.Namespace) -> Output:
    if args.resume and not args.out:
        raise InputError("--resume needs --out FILE, the file to go on from.")
    if args.out and not args.resume and Path(args.out).expanduser().exists():
        raise InputError(f"{args.out} exists. Add --resume to go on from it, or name another file.")
    if args.load and (
        args.out or args.machine or flags.machine_fields(args).keys() - {"activation"}
    ):
        raise InputError("--load takes the networks as they are. Drop --out and the machine.")
    if args.load:
        training, data = _loaded(args)
    else:
        data = data_flags.data(args)
        training = _trained(args, data)
    if args.plot:
        save_figure(training.plot(), args.plot)
    if args.load and data.x_test is not None:
        return _predictions(training, data)
    return _curves(training, data, args.gaussianity)


def _trained(args: argparse.Namespace, data: Any) -> "fs.Training":
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fs.AccuracyWarning)  # the output tells of divergence
        return fs.train(
            flags.machine(args),
            data.x,
            data.y,
            None if data.y_test is None else data.x_test,
            data.y_test,
            task=args.task,
            loss=args.loss or "auto",
            until_fitted=args.until_fitted,
            standardize_y=args.standardize_y,
            checkpoint=args.out,
            **training_flags.descent(args),
        )


def _loaded(args: argparse.Namespace) -> tuple["fs.Training", Any]:
    training = fs.Training.load(args.load, args.activation, trust=args.trust)
    data = data_flags.data_as_trained(args, training.was_trained_on)
    if data is None:
        raise InputError(
            f"{args.load} was trained on other rows. Give the --data and data flags of its "
            "training: they fix how the test rows are encoded and scaled."
        )
    return training, data


def _predictions(training: "fs.Training", data: Any) -> Output:
    from funcspace.data.targets import with_known_targets

    predicted = training.predict(data.x_test)
    scored, actual = with_known_targets(predicted, data.y_test)
    lines, error = [training.machine.describe(), data.describe(), *data.notes], None
    if data.y_test is not None and training.classes is None:
        error = float(((scored - actual) ** 2).mean() ** 0.5)
        lines.append(f"Test root mean square error: {error:.4g}")
    elif data.y_test is not None:
        error = float((scored != actual).mean())
        lines.append(f"Test error: {error:.2%}")
    table = predicted.reshape(len(predicted), -1)
    names = (
        [f"predicted {k}" for k in range(table.shape[1])] if predicted.ndim > 1 else ["predicted"]
    )
    rows = [[number, *row] for number, row in enumerate(table.tolist(), 1)]
    more = [f"These are {SHOWN_ROWS} of {len(rows):,} rows; --csv FILE writes them all."]
    return Output(
        data={"predicted": predicted, "test_error": error, "data": data},
        lines=lines,
        columns=["row", *names],
        rows=rows[:SHOWN_ROWS],
        all_rows=rows,
        notes=more if len(rows) > SHOWN_ROWS else [],
    )


def _curves(training: "fs.Training", data: Any, gaussianity: bool) -> Output:
    names = list(training.history)

    def row(epoch: int) -> list[Any]:
        return [epoch, *(_brief(training.score(name, epoch)) for name in names)]

    stride = max(1, math.ceil(training.epochs / SHOWN_EPOCHS))
    settings = training.describe_settings() | {"parameters": training.parameters}
    layers = training.gaussianity() if gaussianity else []
    notes = [
        f"Layer {g.layer} ({g.size:,} weights): KL from a Gaussian {_brief(g.divergence)}; "
        f"Gaussian numbers give {g.null:.2g} (spread {g.null_spread:.1g})."
        for g in layers
    ]
    if training.model.train_biases and not training.machine.sigma_b:
        notes.append("Biases start at zero and are trained; --no-train-biases leaves them out.")
    scaled = training.classes is None and training.coding.scale != (1.0,)
    notes += ["The loss is in units of the targets' variance."] * scaled
    return Output(
        data=training.to_dict() | {"gaussianity": layers, "data": data},
        lines=[
            training.machine.describe(),
            data.describe(),
            *data.notes,
            f"Settings: {', '.join(f'{name} {value}' for name, value in settings.items())}.",
        ],
        columns=["epoch", *names],
        rows=[row(epoch) for epoch in (*range(0, training.epochs, stride), training.epochs)],
        all_rows=(
            [epoch, *(training.score(name, epoch) for name in names)]
            for epoch in range(training.epochs + 1)
        ),
        notes=list(filter(None, [*notes, training.note])),
        failed=len(training.diverged) == training.seeds,
    )


def _brief(score: "fs.Estimate") -> str:
    if math.isnan(score.value):
        return "-"
    return str(score) if math.isfinite(score.stderr) else f"{score.value:.4g}"
