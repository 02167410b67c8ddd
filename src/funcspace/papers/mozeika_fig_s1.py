"""Shared against independent weights, by width

With 6 hidden layers, recurrent networks reach an accuracy on pooled MNIST that is comparable to
that of layer-dependent ones, at every width.
"""

from collections.abc import Sequence

from funcspace.papers import digits
from funcspace.papers.drawing import curve, image, panels
from funcspace.papers.result import Job, Result

QUICK = {"widths": (32, 128), "epochs": 3, "seeds": 3, "rows": 10_000}
TINY = {"widths": (8,), "hidden": 3, "epochs": 1, "seeds": 2, "rows": 200}


def run(
    job: Job,
    widths: Sequence[int] = (32, 64, 128, 256),
    hidden: int = 6,
    epochs: int = 10,
    seeds: int = 5,
    rows: int = 60_000,
) -> Result:
    shapes = [(hidden, width) for width in widths]
    columns, table, checks = digits.compare_sharing(job, shapes, epochs, seeds, rows)
    figure, (before, after, ax) = panels(
        ("", "", "(a) 28 × 28"),
        ("", "", "pooled to 14 × 14"),
        ("width", "test accuracy (%)", "(b)"),
    )
    first = digits.mnist(1)[0]
    image(before, first)
    image(after, digits.pooled(first))
    ax.set_xscale("log", base=2)
    for k, name in enumerate(digits.SHARING):
        curve(ax, widths, [row[2 + k] for row in table], name, capsize=3)
    ax.set_xticks(widths, map(str, widths))
    return Result(figure, columns, table, checks, f"The widths. {digits.SHARING_CHOICES}")
