"""Sampled probabilities against those of a theory."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from funcspace.plots.complexity import distinct_points
from funcspace.plots.floor import ONCE_LABEL, draw_floor
from funcspace.plots.style import prepared_axes


def comparison_plot(theory: np.ndarray, counts: np.ndarray, draws: int, ax: Any = None) -> Figure:
    """Draw each function's share of the draws, over the band in which counting scatters it."""
    ax = prepared_axes(ax, "probability in theory", "share of the draws")
    edge = 0.01 / draws  # functions that the theory makes rarer still are marked here
    x, y = np.exp(distinct_points(np.log(np.maximum(theory, edge)), np.log(counts / draws)))
    grid = np.geomspace(min(x.min(), y.min()) / 1.5, max(x.max(), y.max()) * 1.5, 100)
    # The square root of a count has a standard deviation of one half.
    low, high = (np.maximum(np.sqrt(grid * draws) + side, 0.1) ** 2 / draws for side in (-1, 1))
    ax.fill_between(grid, low, high, color="grey", alpha=0.2, linewidth=0)
    ax.plot(grid, grid, color="grey", linewidth=1)
    beyond = np.isclose(x, edge, atol=0)
    once = np.isclose(y * draws, 1) & ~beyond
    plain = ~(once | beyond)
    (line,) = ax.loglog(x[plain], y[plain], "o", markersize=4, alpha=0.6, markeredgewidth=0)
    if once.any():
        draw_floor(ax, x[once], 1 / draws, line.get_color(), ONCE_LABEL)
    if beyond.any():
        style = {"color": line.get_color(), "markersize": 5, "fillstyle": "none"}
        ax.plot(x[beyond], y[beyond], "<", label="rarer still in theory", **style)
    if not plain.all():
        ax.legend(fontsize="small", loc="upper left")
    ax.set(xlim=(grid[0], grid[-1]), ylim=(max(grid[0], 0.5 / draws), grid[-1]))
    return ax.figure
