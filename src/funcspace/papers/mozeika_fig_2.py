"""Shared against independent weights on MNIST

The test accuracy of recurrent networks, whose hidden layers share one matrix, is comparable to
that of layer-dependent ones. The images are 14 × 14, the width is 128, and there are 5 seeds.
"""

from collections.abc import Sequence

from funcspace.papers.digits import SHARING, SHARING_CHOICES, compare_sharing
from funcspace.papers.drawing import curve, panels
from funcspace.papers.result import Job, Result

QUICK = {"hidden": (2, 6, 10), "epochs": 3, "seeds": 3, "rows": 10_000}
TINY = {"hidden": (3,), "width": 8, "epochs": 1, "seeds": 2, "rows": 200}


def run(
    job: Job,
    hidden: Sequence[int] = (2, 4, 6, 8, 10),
    width: int = 128,
    epochs: int = 10,
    seeds: int = 5,
    rows: int = 60_000,
) -> Result:
    shapes = [(layers, width) for layers in hidden]
    columns, table, checks = compare_sharing(job, shapes, epochs, seeds, rows)
    figure, (ax,) = panels(("hidden layers", "test accuracy (%)", ""))
    for k, name in enumerate(SHARING):
        curve(ax, hidden, [row[2 + k] for row in table], name, capsize=3)
    return Result(figure, columns, table, checks, f"The depths. {SHARING_CHOICES}")
