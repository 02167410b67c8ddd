"""Probability against ranks that may be too large for a float."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from funcspace.plots.powers import label_powers_of_ten
from funcspace.plots.style import prepared_axes


def log_rank_plot(log_p: np.ndarray, log_sizes: np.ndarray, ax: Any = None) -> Figure:
    """Draw log probabilities, in any order, each of which exp(log_sizes) functions have."""
    ax = prepared_axes(ax, "rank of the function", "probability")
    order = np.argsort(-log_p, kind="stable")
    log_ranks = np.maximum(np.logaddexp.accumulate(log_sizes[order]), 0)
    decades = np.array([np.r_[0, log_ranks], log_p[np.r_[order[0], order]]]) / np.log(10)
    ax.plot(*decades, linewidth=1.8)
    label_powers_of_ten(ax)
    ax.set_xlim(0, np.ceil(decades[0, -1] + 0.01))
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    ax.xaxis.set_major_formatter(ax.yaxis.get_major_formatter())
    return ax.figure
