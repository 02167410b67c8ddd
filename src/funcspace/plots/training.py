"""Scores against epochs, and what training finds against the prior."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from funcspace.plots.floor import ONCE_LABEL, draw_floor
from funcspace.plots.powers import label_powers_of_ten
from funcspace.plots.style import COLOURS, prepared_axes


def curves_plot(history: Mapping[str, np.ndarray]) -> Figure:
    """Draw a panel for each score: its mean over runs, in a band that spans them."""
    names = [name for name in history if not name.startswith("test_")]
    figure = Figure(figsize=(max(4.2 * len(names), 5.6), 3.6), layout="constrained")
    for ax, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        prepared_axes(ax, "epoch", name).xaxis.set_major_locator(MaxNLocator(integer=True))
        for key, label, colour in zip(
            (name, f"test_{name}"), ("training", "test"), COLOURS, strict=False
        ):
            if key in history:
                runs = np.ma.masked_invalid(history[key])
                epochs = np.arange(runs.shape[1])
                ax.plot(epochs, runs.mean(axis=0), color=colour, label=label)
                band = runs.min(axis=0), runs.max(axis=0)
                ax.fill_between(epochs, *band, color=colour, alpha=0.2, linewidth=0)
        if name == "loss" and (history[name] > 0).any():
            ax.set_yscale("log")
    figure.axes[0].legend(frameon=False)
    return figure


def completions_plot(
    log_prior: np.ndarray,
    counts: np.ndarray,
    runs: int,
    ax: Any = None,
    *,
    bounded: np.ndarray | None = None,
) -> Figure:
    """Draw each completion's frequency against its prior probability, with the diagonal.

    Args:
        bounded: Which of `log_prior` are only upper bounds.
    """
    ax = prepared_axes(ax, "prior probability, given the examples", "share of trained networks")
    possible = np.isfinite(log_prior)
    bounded = np.zeros(possible.sum(), bool) if bounded is None else bounded[possible]
    counts = counts[possible]
    x, y = log_prior[possible] / np.log(10), np.log10(counts / runs)
    low = min(x.min(initial=-1), y.min(initial=-1))
    ax.plot([low, 0], [low, 0], ":", color="grey", label="equal")
    error = np.sqrt(1 / counts - 1 / runs) / np.log(10)
    plain, once = (counts > 1) & ~bounded, (counts == 1) & ~bounded
    style = {"fmt": "o", "markersize": 3.5, "elinewidth": 0.5, "alpha": 0.6}
    colour = ax.errorbar(x[plain], y[plain], error[plain], **style)[0].get_color()
    if once.any():
        draw_floor(ax, x[once], -np.log10(runs), colour, ONCE_LABEL)
    if bounded.any():
        words = "the prior is at most this"
        ax.plot(x[bounded], y[bounded], "<", color=colour, fillstyle="none", label=words)
    ax.set_ylim(y.min(initial=-1) - 0.1, 0.1)
    label_powers_of_ten(ax)
    ax.xaxis.set(
        major_locator=MaxNLocator(integer=True), major_formatter=ax.yaxis.get_major_formatter()
    )
    ax.legend(fontsize="small", loc="upper left")
    return ax.figure
