"""What a network predicts on test rows, and its leave-one-out error."""

import argparse
from collections.abc import Iterator
from typing import Any

import funcspace as fs
from funcspace.cli import data_flags, flags
from funcspace.cli.output import Output, save_figure
from funcspace.errors import InputError

SHOWN_ROWS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--beta", type=flags.real, help="noise precision, or inf (default: fit it by evidence)")
    add("--kind", choices=("nngp", "ntk"), default="nngp",
        help="the Bayesian posterior (default), or the end of gradient descent")  # fmt: skip
    add("--measure", choices=("auto", "gaussian", "scaled"), default="auto",
        help="fit the output's scale: where it matters (default), never, or always")  # fmt: skip
    add("--standardize-y", action=argparse.BooleanOptionalAction,
        help="fit numbers at mean 0 and variance 1 (default: only if beta is fitted)")  # fmt: skip
    add("--no-variance", action="store_true", help="skip the variances, which take the longest")
    add("--layer-kernels", action="store_true", help="at finite width, what each layer learns")
    add("--plot", metavar="FILE", help="draw the layer kernels")
    data_flags.add_data(parser, typed="x y x-test", test=True)
    flags.add_effort(parser)
    flags.add_machine(parser)


def run(args: argparse.Namespace) -> Output:
    from funcspace.data.targets import Targets

    machine, data = flags.machine(args), data_flags.data(args)
    exact = getattr(machine, "is_gaussian", True)
    if data.x_test is None and not (exact or args.layer_kernels or args.plot):
        raise InputError("A finite width needs test rows: --test FILE, --holdout 0.2 or --x-test.")
    task = args.task  # typed targets mean what they do in Python; a file's are judged by value
    if args.data:
        classes = Targets.checked(data.y, len(data.x), task).classes
        task = "regression" if classes is None else "classification"
    on_training = data.x_test is None and not exact
    answer = fs.predict(
        machine,
        data.x,
        data.y,
        data.x if on_training else data.x_test,
        args.beta,
        args.kind,
        task=task,
        measure=args.measure,
        standardize_y=args.standardize_y,
        variance=not args.no_variance,
        leave_one_out=exact,
        layer_kernels=args.layer_kernels or bool(args.plot),
        **flags.effort(args),
    )
    if args.plot:
        from funcspace.plots.evidence import layer_plot

        save_figure(layer_plot(answer.layers), args.plot)
    errors = {"Leave-one-out": answer.leave_one_out.error} if answer.leave_one_out else {}
    if data.y_test is not None:
        errors["Test"] = answer.test_error(data.y_test)
    columns = _columns(answer, data, on_training)
    rows = list(_rows(columns, SHOWN_ROWS))
    return Output(
        data=answer.to_dict() | {"test_error": errors.get("Test"), "data": data},
        lines=[
            machine.describe(),
            data.describe(),
            *data.notes,
            "",
            *_scores(errors, answer.classes is None),
        ],
        columns=["row", *columns],
        rows=[[float(f"{c:.5g}") if isinstance(c, float) else c for c in row] for row in rows],
        all_rows=_rows(columns, None),
        notes=_notes(answer, len(next(iter(columns.values())))),
    )


def _scores(errors: dict[str, float], is_regression: bool) -> list[str]:
    if is_regression:
        return [f"{name} root mean square error: {error:.4g}" for name, error in errors.items()]
    return [f"{name} error: {e:.2%} (accuracy {1 - e:.4f})" for name, e in errors.items()]


def _columns(answer: Any, data: Any, on_training: bool) -> dict[str, Any]:
    """Return the table by columns. With no test rows, it holds the leave-one-out predictions."""
    left_out = data.x_test is None and not on_training
    mean = answer.leave_one_out.mean if left_out else answer.mean
    has_variance = answer.variance is not None and not left_out
    name = "predicted from the other rows" if left_out else "predicted"
    if answer.classes is None:
        columns = {name: mean, "variance": answer.variance if has_variance else None}
        columns["stderr"] = answer.mean_stderr if answer.sampling_errors else None
    else:
        chance = answer.probabilities().max(axis=1) if has_variance else None
        columns = {name: answer.classes[mean.argmax(axis=1)], "probability": chance}
    columns["actual"] = data.y if data.x_test is None else data.y_test
    flat: dict[str, Any] = {}
    for title, values in columns.items():
        if values is not None and values.ndim == 2:
            flat |= {f"{title} {k}": column for k, column in enumerate(values.T)}
        elif values is not None:
            flat[title] = values
    return flat


def _rows(columns: dict[str, Any], count: int | None) -> Iterator[list[Any]]:
    cells = zip(*(values[:count].tolist() for values in columns.values()), strict=True)
    return ([number, *row] for number, row in enumerate(cells, 1))


def _notes(answer: Any, total: int) -> list[str]:
    notes = [f"Method: {answer.method} ({answer.kind}): {answer.note}."]
    if answer.classes is not None:
        notes.append(f"Classes: {', '.join(map(repr, answer.classes.tolist()[:30]))}.")
    if answer.layers:
        notes.append("--json holds each hidden layer's kernels, and --plot FILE draws them.")
    if total > SHOWN_ROWS:
        notes.append(f"These are {SHOWN_ROWS} of {total:,} rows; --csv FILE writes them all.")
    return notes
