"""The output of a shallow linear network

At width 10, Z(y) is centred on zero and tends to a delta function as the temperature falls. The
norm of x only sets its normalisation.
"""

from collections.abc import Sequence

import numpy as np

import funcspace as fs
from funcspace.papers.drawing import panels
from funcspace.papers.one_example import CHOICES, log_z, z
from funcspace.papers.result import Job, Result

QUICK = TINY = {"points": 41}


def run(
    job: Job,
    width: int = 10,
    betas: Sequence[float] = (1.0, 10.0, np.inf),
    xs: Sequence[float] = (0.1, 0.5, 1, 4),
    points: int = 161,
) -> Result:
    network, y = fs.Network(2, "linear", width), np.linspace(-4, 4, points)
    figure, (left, right) = panels(("y", "Z", "(a) x = 1"), ("y", "Z", "(b) β = 10"))
    curves = [(left, beta, 1.0, f"β = {beta:g}") for beta in betas]
    curves += [(right, 10, x, f"x = {x:g}") for x in xs]
    rows, peaks = [], set()
    for ax, beta, x, label in curves:
        exact, saddle = (z(log_z(job, network, y, beta, m, x)) for m in ("exact", "saddle"))
        ax.plot(y, exact, label=label)
        ax.plot(y, saddle, "k:", linewidth=1)
        rows += [[beta, x, *cells] for cells in zip(y, exact, saddle, strict=True)]
        peaks.add(round(y[exact.argmax()], 9) + 0.0)
    left.plot([], "k:", linewidth=1, label="saddle point")
    cold = z(log_z(job, network, [0, 1], np.inf, "exact"))
    shapes = [np.divide(*z(log_z(job, network, [1, 0], 10, "exact", x))) for x in xs]
    ratios = ", ".join(f"{ratio:.4f} at x = {x:g}" for x, ratio in zip(xs, shapes, strict=True))
    checks = [
        (
            "Z is centred on zero.",
            max(map(abs, peaks)) < y[1] - y[0],
            f"It peaks at y = {', '.join(f'{peak:g}' for peak in peaks)}.",
        ),
        (
            "Z tends to a delta function.",
            cold[1] < 1e-6,
            f"At β = ∞ it is the prior's density, with Z(0) = {cold[0]:.4f}, Z(1) = {cold[1]:.4f}.",
        ),
        ("x only sets the normalisation.", np.ptp(shapes) < 0.01, f"Z(1) / Z(0) is {ratios}."),
    ]
    choices = f"{CHOICES} The caption has ten outputs, for which Z(0) diverges at β = ∞."
    return Result(figure, ["beta", "x", "y", "Z exact", "Z saddle"], rows, checks, choices)
