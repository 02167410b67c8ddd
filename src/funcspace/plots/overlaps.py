"""Overlaps: against depth, their spread, their map, and across layers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from funcspace.plots.style import prepared_axes

MAX_CURVES = 9
MAX_STEMS = 80  # more distinct overlaps than this are gathered into bins


def layers_plot(values: np.ndarray, quantity: str, legend: str, ax: Any = None) -> Figure:
    """Draw some columns of an array that has one row per layer."""
    ax = prepared_axes(ax, "layer", quantity)
    columns = np.unique(np.linspace(0, values.shape[1] - 1, MAX_CURVES).round().astype(int))
    marker = "o" if len(values) <= 30 else ""
    for column, colour in zip(columns, _shades(len(columns)), strict=True):
        ax.plot(values[:, column], marker=marker, markersize=3, color=colour, label=str(column))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(title=legend, frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    return ax.figure


def spread_plot(spreads: Mapping[int, tuple[np.ndarray, np.ndarray]], ax: Any = None) -> Figure:
    """Draw each layer's overlaps and the share of pairs that has each."""
    ax = prepared_axes(ax, "overlap", "share of pairs")
    for (layer, (values, shares)), colour in zip(
        spreads.items(), _shades(len(spreads)), strict=True
    ):
        values, shares = values[shares > 1e-9], shares[shares > 1e-9]
        if len(values) > MAX_STEMS:
            bins = ((values - values[0]) / np.ptp(values) * MAX_STEMS).astype(int)
            firsts = np.unique(bins, return_index=True)[1]
            moments, shares = np.add.reduceat([values * shares, shares], firsts, axis=1)
            values = moments / shares
        ax.vlines(values, 0, shares, color=colour, linewidth=0.8, alpha=0.6)
        ax.plot(values, shares, "o", markersize=3, color=colour, label=str(layer))
    ax.set_ylim(bottom=0)
    ax.legend(title="layer", frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    return ax.figure


def map_plot(grid: np.ndarray, maps: Mapping[str, np.ndarray], ax: Any = None) -> Figure:
    """Draw maps beside the diagonal, which they cross at their fixed points."""
    ax = prepared_axes(ax, "in one layer", "in the next layer")
    ax.plot(grid, grid, "--", color="grey", linewidth=1)
    for name, values in maps.items():
        ax.plot(grid, values, linewidth=1.8, label=name)
    ax.legend(frameon=False)
    return ax.figure


def across_plot(values: np.ndarray, ax: Any = None) -> Figure:
    """Draw a matrix of overlaps between layers."""
    ax = prepared_axes(ax, "layer", "layer")
    ax.grid(False)
    edge = abs(values).max() or 1
    image = ax.imshow(values, origin="lower", cmap="RdBu", vmin=-edge, vmax=edge)
    ax.figure.colorbar(image, ax=ax, label="overlap")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True))
    return ax.figure


def _shades(count: int) -> np.ndarray:
    return colormaps["viridis"](np.linspace(0, 0.88, count))
