"""What the two panels of entropy against depth share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import funcspace as fs
from funcspace.papers.drawing import curve, panels
from funcspace.papers.result import Job, Result, difference, every, falls, positive, rises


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
            curves[n] = [total.scaled(2.0**-n) for total in totals]
            curve(ax, depths, curves[n], f"n = {n}" * (ax is axes[0]))
            rows += [[name, n, depth, h] for depth, h in zip(depths, curves[n], strict=True)]
        ax.axhline(np.log(2), color="grey", linestyle=":", label="log 2" * (ax is axes[0]))
        ax.set_ylim(-0.02, 0.72)
        ends = ", ".join(f"{points[-1]:.4f} (n = {n})" for n, points in curves.items())
        last = f"At depth {depths[-1]} it is {ends}.{_bounded(depths, curves)}"
        if ax is axes[0]:
            holds = every(map(rises, curves.values()))
            checks.append((f"For {name}, the entropy rises with depth.", holds, last))
            continue
        # A range counts with its lower end, so that it is the peak only if it surely is high.
        peaks = {n: int(np.argmax([h.span(0)[0] for h in hs])) for n, hs in curves.items()}
        holds = every(
            every([falls(points[peaks[n] :]), peaks[n] == 0 or rises(points[: peaks[n] + 1])])
            for n, points in curves.items()
        )
        where = ", ".join(f"{_top(depths, curves[n], peak)} (n = {n})" for n, peak in peaks.items())
        found = f"Within its errors, it is highest at depth {where}. {last}"
        checks.append((f"For {name}, the entropy falls after one peak.", holds, found))
    return Result(figure, ["machine", "n", "depth", "entropy per pattern"], rows, checks, choices)


def _bounded(depths: Sequence[int], curves: dict[int, list[fs.Estimate]]) -> str:
    """Say where only bounds are known, if anywhere."""
    places = []
    for n, points in curves.items():
        if bounded := [str(d) for d, h in zip(depths, points, strict=True) if h.is_range]:
            places.append(f"depth {', '.join(bounded)} (n = {n})")
    return f" Only bounds are known at {'; '.join(places)}." if places else ""


def _top(depths: Sequence[int], points: Sequence[fs.Estimate], peak: int) -> str:
    """Name the depths that the errors cannot tell from the peak."""
    pairs = zip(depths, points, strict=True)
    level = [depth for depth, h in pairs if not positive(difference(points[peak], h))]
    return f"{level[0]} to {level[-1]}" if len(level) > 1 else str(level[0])
