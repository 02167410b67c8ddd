"""Probability against rank."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from funcspace.plots.powers import label_powers_of_ten
from funcspace.plots.style import prepared_axes

MAX_STEPS = 2000


def rank_plot(log_p: np.ndarray, sizes: np.ndarray, ax: Any = None, label: str = "") -> Figure:
    """Draw descending log probabilities, of which `sizes` functions have each, as a staircase."""
    ax = prepared_axes(ax, "rank of the function", "probability")
    ends = np.cumsum(sizes, dtype=float)
    if len(ends) > MAX_STEPS:
        kept = np.unique(np.searchsorted(ends, np.geomspace(1, ends[-1], MAX_STEPS)))
        log_p, ends = log_p[kept], ends[kept]
    # Exponents go on a linear axis, since a probability may be too small for a float.
    ax.stairs(log_p / np.log(10), np.r_[1, ends + 1], baseline=None, linewidth=1.8, label=label)
    ax.set_xscale("log")
    label_powers_of_ten(ax)
    if label:
        ax.legend(frameon=False)
    return ax.figure
