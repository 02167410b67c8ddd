"""A sweep's values against one of its axes."""

import itertools
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from funcspace import checks
from funcspace.errors import InputError
from funcspace.plots.ranges import RANGE_LABEL, draw_values
from funcspace.plots.style import COLOURS, prepared_axes

MARKERS = "os^Dv"
MAX_LEGEND = 14
MAX_CURVES = 2000
MAX_MARKED = 60


def sweep_plot(dataset: Any, against: str | None = None, ax: Any = None) -> Figure:
    """Plot a sweep's values with their errors, a curve for each combination of the other axes.

    Args:
        dataset: What `sweep` returned, or a selection from it.
        against: An axis; by default the longest that is made of numbers.
    """
    value = dataset["value"]
    if not value.dims:
        raise InputError("The sweep has no axis to plot against. Give a list for some key.")
    if against is None:
        against = max(value.dims, key=lambda dim: (value[dim].dtype.kind in "if", value.sizes[dim]))
    checks.choice("The axis to plot against", against, value.dims)
    others = [dim for dim in value.dims if dim != against]
    if (curves := value.size // value.sizes[against]) > MAX_CURVES:
        raise InputError(f"That would be {curves:,} curves. Plot a part, chosen with .sel().")
    title = ", ".join(f"{k} = {v.item()}" for k, v in value.coords.items() if v.size == 1)
    ax = prepared_axes(ax, against, value.attrs.get("long_name", "value"), title)
    x, order, joined = _positions(ax, value[against].values)
    # A user's selection may have left out the ends of ranges.
    columns = [dataset.get(name, value * np.nan) for name in ("value", "stderr", "lower", "upper")]
    arrays = [
        column.broadcast_like(value).transpose(*others, against).values.reshape(curves, -1)
        for column in columns
    ]
    places = itertools.product(*(value[dim].values.tolist() for dim in others))
    for k, (place, *curve) in enumerate(zip(places, *arrays, strict=True)):
        pairs = [(dim, at) for dim, at in zip(others, place, strict=True) if value.sizes[dim] > 1]
        draw_values(
            ax,
            x,
            *(array[order] for array in curve),
            color=COLOURS[k % len(COLOURS)],
            marker=MARKERS[k // len(COLOURS) % len(MARKERS)],
            markersize=4 if len(x) <= MAX_MARKED else 0,
            linewidth=1.2,
            linestyle="-" if joined else "none",
            label=", ".join(f"{dim} = {_text(at)}" for dim, at in pairs),
        )
    if curves <= MAX_LEGEND and (curves > 1 or RANGE_LABEL in ax.get_legend_handles_labels()[1]):
        for text in ax.legend(frameon=False, fontsize="small").get_texts():
            text.set_parse_math(False)
    return ax.figure


def _positions(ax: Any, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    """Lay out an axis. Return where its labels go, their order, and whether lines join them."""
    numeric = labels.dtype.kind in "if"
    order = np.argsort(labels) if numeric else np.arange(len(labels))
    labels = labels[order]
    if not (numeric and np.isfinite(labels).all()):  # words, or numbers up to infinity
        ax.set_xticks(range(len(labels)), list(map(_text, labels.tolist())), parse_math=False)
        return np.arange(len(labels)), order, numeric
    if labels[0] > 0 and labels[-1] >= 30 * labels[0] and np.median(labels) < labels[-1] / 4:
        ax.set_xscale("log")
    elif labels.dtype.kind == "i":
        ax.xaxis.get_major_locator().set_params(integer=True)
    return labels, order, True


def _text(label: Any) -> str:
    return f"{label:g}".replace("inf", "∞") if isinstance(label, float) else str(label)
