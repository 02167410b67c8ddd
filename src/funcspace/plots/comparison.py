"""Sampled probabilities against those of a theory."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from funcspace.plots.complexity import distinct_points
from funcspace.plots.style import prepared_axes


def comparison_plot(theory: np.ndarray, counts: np.ndarray, draws: int, ax: Any = None) -> Figure:
    """Draw each function's share of the draws, over the band in which counting scatters it."""
    ax = prepared_axes(ax, "probability in theory", "share of the draws")
    floor = 0.01 / draws  # functions that the theory makes rarer still are drawn here
    x, y = np.exp(distinct_points(np.log(np.maximum(theory, floor)), np.log(counts / draws)))
    grid = np.geomspace(min(x.min(), y.min()) / 1.5, max(x.max(), y.max()) * 1.5, 100)
    # The square root of a count has a standard deviation of one half.
    low, high = (np.maximum(np.sqrt(grid * draws) + side, 0.1) ** 2 / draws for side in (-1, 1))
    ax.fill_between(grid, low, high, color="grey", alpha=0.2, linewidth=0)
    ax.plot(grid, grid, color="grey", linewidth=1)
    ax.loglog(x, y, "o", markersize=4, alpha=0.6, markeredgewidth=0)
    ax.set(xlim=(grid[0], grid[-1]), ylim=(max(grid[0], 0.5 / draws), grid[-1]))
    return ax.figure
