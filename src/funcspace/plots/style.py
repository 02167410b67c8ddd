"""The look that all plots share."""

from typing import Any

from matplotlib.figure import Figure

# The colour-blind-safe palette of Okabe and Ito.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")


def prepared_axes(ax: Any, xlabel: str, ylabel: str, title: str = "") -> Any:
    """Label the given axes, or those of a new figure. Labels are text, never mathematics."""
    if ax is None:
        ax = Figure(figsize=(5.6, 3.7), layout="constrained").subplots()
        ax.set_prop_cycle(color=COLOURS)
    ax.set_xlabel(xlabel, parse_math=False)
    ax.set_ylabel(ylabel, parse_math=False)
    ax.set_title(title, loc="left", parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25, linewidth=0.6)
    return ax
