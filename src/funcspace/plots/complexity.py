"""Probability against complexity."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from funcspace.plots.powers import label_powers_of_ten
from funcspace.plots.style import prepared_axes

GRID = 150  # cells along each axis


def complexity_plot(
    values: np.ndarray, log_p: np.ndarray, label: str = "complexity", ax: Any = None
) -> Figure:
    """Draw one point per function, from its complexity and the log of its probability."""
    ax = prepared_axes(ax, label, "probability")
    possible = np.isfinite(log_p)
    x, y = distinct_points(values[possible], log_p[possible] / np.log(10))
    ax.plot(x, y, "o", markersize=4 if len(x) > 60 else 6, alpha=0.6, markeredgewidth=0)
    label_powers_of_ten(ax)
    return ax.figure


def distinct_points(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return one point from each cell of a fine grid, so that millions still make a small file."""
    shown = np.full((GRID + 1, GRID + 1), -1)
    if len(x):
        shown[_cells(x), _cells(y)] = np.arange(len(x))
    return x[shown[shown >= 0]], y[shown[shown >= 0]]


def _cells(values: np.ndarray) -> np.ndarray:
    return ((values - values.min()) * (GRID / (np.ptp(values) or 1))).astype(np.int32)
