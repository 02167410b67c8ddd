"""What the two panels of entropy against depth share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import funcspace as fs
from funcspace.papers.drawing import curve, panels
from funcspace.papers.result import Job, Result, difference, every, falls, positive, rises, scaled


def entropy_curves(
    job: Job,
    machines: dict[str, fs.Network | fs.Circuit],
    ns: Sequence[int],
    depths: Sequence[int],
    error: float,
    choices: str,
) -> Result:
    """Test that the first machine's entropy rises with depth, and the second's peaks and falls."""
    figure, axes = panels(*(("depth", "entropy / 2ⁿ (nats)", name) for name in machines))
    rows: list[list[Any]] = []
    checks = []
    for ax, (name, machine) in zip(axes, machines.items(), strict=True):
        curves = {}
        for n in ns:
            totals = fs.entropy(machine, n, depths=depths, error=error * 2**n, **job.effort)
            curves[n] = [scaled(total, 2.0**-n) for total in totals]
            curve(ax, depths, curves[n], f"n = {n}" * (ax is axes[0]))
            rows += [[name, n, depth, h] for depth, h in zip(depths, curves[n], strict=True)]
        ax.axhline(np.log(2), color="grey", linestyle=":", label="log 2" * (ax is axes[0]))
        ax.set_ylim(-0.02, 0.72)
        ends = ", ".join(f"{points[-1].value:.4f} (n = {n})" for n, points in curves.items())
        last = f"At depth {depths[-1]} it is {ends}."
        if ax is axes[0]:
            holds = every(map(rises, curves.values()))
            checks.append((f"For {name}, the entropy rises with depth.", holds, last))
            continue
        peaks = {n: int(np.argmax([h.value for h in points])) for n, points in curves.items()}
        holds = every(
            every([falls(points[peaks[n] :]), peaks[n] == 0 or rises(points[: peaks[n] + 1])])
            for n, points in curves.items()
        )
        where = ", ".join(f"{_top(depths, curves[n], peak)} (n = {n})" for n, peak in peaks.items())
        found = f"Within its errors, it is highest at depth {where}. {last}"
        checks.append((f"For {name}, the entropy falls after one peak.", holds, found))
    return Result(figure, ["machine", "n", "depth", "entropy per pattern"], rows, checks, choices)


def _top(depths: Sequence[int], points: Sequence[fs.Estimate], peak: int) -> str:
    """Name the depths that the errors cannot tell from the peak."""
    pairs = zip(depths, points, strict=True)
    level = [depth for depth, h in pairs if not positive(difference(points[peak], h))]
    return f"{level[0]} to {level[-1]}" if len(level) > 1 else str(level[0])
