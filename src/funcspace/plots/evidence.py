"""The evidence against width or beta, the density of an output, and what layers learn."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from funcspace.errors import InputError
from funcspace.estimate import Estimate
from funcspace.plots.ranges import draw_estimates
from funcspace.plots.style import COLOURS, prepared_axes

_STYLES = {  # label, colour, marker, line
    "exact": ("exact", COLOURS[6], "", "-"),
    "anneal": ("annealed, ± 2 errors", COLOURS[0], "o", ""),
    "saddle": ("saddle point", COLOURS[2], "s", ":"),
    "1/n": ("1/N correction", COLOURS[1], "^", "--"),
    "cubic": ("first order in g", COLOURS[3], "D", "-."),
    "gp": ("infinite width", "0.5", "v", "--"),
}
MAX_LAYERS = 6


def width_plot(
    widths: Sequence[int], methods: Mapping[str, Sequence[Estimate | None]], ax: Any = None
) -> Figure:
    """Draw each method's log Z against width. A hollow marker is outside the method's range."""
    ax = prepared_axes(ax, "width", "log evidence")
    shown: list[float] = []
    hollow = False
    for method, answers in methods.items():
        label, colour, marker, line = _STYLES[method]
        points = [
            (w, e.value, e.stderr, e.converged) for w, e in zip(widths, answers, strict=True) if e
        ]
        x, y, stderr, holds = np.array(sorted(points)).T
        style = {"color": colour, "marker": marker, "markersize": 5}
        ax.plot(x, y, linestyle=line, label=label, linewidth=1.4, **style)
        ax.plot(x[holds == 0], y[holds == 0], linestyle="", markerfacecolor="white", **style)
        if method == "anneal":
            ax.vlines(x, y - 2 * stderr, y + 2 * stderr, color=colour)
        hollow |= not holds.all()
        # An expansion that runs away leaves the frame, so as not to flatten the rest.
        shown += y[np.isfinite(y) & ((holds > 0) | (method in ("anneal", "gp")))].tolist()
    if hollow:
        ax.plot([], [], "o", color="0.3", markerfacecolor="white", label="outside its range")
    if shown:
        margin = max(0.25 * (max(shown) - min(shown)), 0.2)
        ax.set_ylim(min(shown) - margin, max(shown) + margin)
    ax.set_xscale("log")
    ticks = sorted(set(widths))[:: -(-len(widths) // 10)]
    ax.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    ax.xaxis.set_minor_locator(NullLocator())
    ax.legend(frameon=False, fontsize="small")
    return ax.figure


def beta_plot(betas: Sequence[float], answers: Sequence[Estimate], ax: Any = None) -> Figure:
    """Draw log Z, with two standard errors, against the finite betas."""
    ax = prepared_axes(ax, "noise precision β", "log evidence")
    order = [k for k in np.argsort(betas) if np.isfinite(betas[k])]
    points = [answers[k] for k in order]
    draw_estimates(ax, np.take(betas, order), points, 2, marker="o", markersize=4)
    if any(point.is_range for point in points):
        ax.legend(frameon=False, fontsize="small")
    ax.set_xscale("log")
    return ax.figure


def density_plot(
    y: np.ndarray, density: np.ndarray, stderr: np.ndarray, limit: np.ndarray, ax: Any = None
) -> Figure:
    """Draw an output's density, with two standard errors, and its Gaussian limit."""
    ax = prepared_axes(ax, "output y", "density")
    order = np.argsort(y)
    y, density, stderr = y[order], density[order], stderr[order]
    (line,) = ax.plot(y, density, linewidth=1.8, label="this network")
    ax.fill_between(
        y, density - 2 * stderr, density + 2 * stderr, color=line.get_color(), alpha=0.25
    )
    ax.plot(y, limit[order], "--", color="0.5", label="infinite width")
    ax.set_yscale("log")
    ax.legend(frameon=False)
    return ax.figure


def layer_plot(layers: Sequence[Any]) -> Figure:
    """Draw the prior kernel, posterior kernel and change of the last few hidden layers."""
    if not layers:
        raise InputError("There are no layer kernels to draw. Give a finite width and depth ≥ 2.")
    numbered = list(enumerate(layers, 1))[-MAX_LAYERS:]
    figure = Figure(figsize=(9, 2.6 * len(numbered)), layout="constrained")
    for axes, (number, layer) in zip(
        figure.subplots(len(numbered), 3, squeeze=False), numbered, strict=True
    ):
        change = layer.posterior - layer.prior
        top = max(abs(layer.prior).max(), abs(layer.posterior).max())
        panels = (
            ("prior", layer.prior, top),
            ("posterior", layer.posterior, top),
            ("change", change, abs(change).max()),
        )
        for ax, (name, matrix, limit) in zip(axes, panels, strict=True):
            figure.colorbar(ax.imshow(matrix, cmap="RdBu_r", vmin=-limit, vmax=limit), shrink=0.85)
            ax.set_title(f"layer {number}: {name}", loc="left", fontsize="medium")
            ax.set_xlabel("example")
            for axis in (ax.xaxis, ax.yaxis):
                axis.set_major_locator(MaxNLocator(5, integer=True))
    return figure
