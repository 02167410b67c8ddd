"""A kernel's weight on each Walsh degree."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from funcspace.plots.powers import label_powers_of_ten
from funcspace.plots.style import prepared_axes


def spectrum_plot(log_weights: np.ndarray, ax: Any = None, label: str = "") -> Figure:
    """Draw the log of each degree's share of the variance. A cross marks an absent degree."""
    ax = prepared_axes(ax, "Walsh degree", "share of the field's variance")
    degrees, present = np.arange(len(log_weights)), np.isfinite(log_weights)
    (line,) = ax.plot(degrees[present], log_weights[present] / np.log(10), "o-", label=label)
    label_powers_of_ten(ax)
    absent, floor = degrees[~present], ax.get_xaxis_transform()
    ax.plot(absent, 0 * absent, "x", color=line.get_color(), transform=floor, clip_on=False)
    ax.set_xlim(-0.4, degrees[-1] + 0.4)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    if label:
        ax.legend(frameon=False)
    return ax.figure
