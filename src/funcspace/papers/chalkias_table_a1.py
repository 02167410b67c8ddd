"""How Gaussian trained weights are

On threes and sevens, the weights are less Gaussian the nearer a layer is to the output. The
divergence grows with g after 10 epochs, but no longer after 300.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

import funcspace as fs
from funcspace.papers import digits
from funcspace.papers.drawing import curve, panels
from funcspace.papers.result import Job, Result, difference, every, positive

QUICK = {"epochs": (3, 20), "seeds": 3, "rows": 20_000}
TINY = {"activations": ("linear", "cubic:0.1"), "width": 8, "epochs": (1, 2), "seeds": 2}
LAYERS = ("input", "hidden", "output")
PRINTED = {
    (10, "linear"): (6.29, 39.25, 146.66),
    (10, "cubic:0.1"): (8.45, 22.65, 130.03),
    (10, "cubic:0.5"): (10.50, 30.30, 142.60),
    (10, "relu"): (21.54, 49.27, 138.16),
    (300, "linear"): (20.51, 43.20, 135.89),
    (300, "cubic:0.1"): (12.50, 43.36, 141.71),
    (300, "cubic:0.5"): (17.05, 43.55, 147.67),
    (300, "relu"): (17.39, 45.42, 134.57),
}
CHOICES = (
    "The printed values cannot be rebuilt: Eq. A.100 compares with an unnormalised exp(−x²), and "
    "no bins are given. We standardise a layer's weights and count them in 50 bins. That is "
    "biased upward by about 47 / (2 × size), so the verdict uses the excess over its mean on "
    "truly Gaussian numbers (the null). The network is 100-100-100-2 without biases, with weights "
    "of variance 1 / fan-in (2 for ReLU), cross-entropy, Adam at rate 0.001, batches of 128, and "
    "the gradient's norm clipped at 1."
)


def run(
    job: Job,
    activations: Sequence[str] = ("linear", "cubic:0.1", "cubic:0.5", "relu"),
    width: int = 100,
    epochs: Sequence[int] = (10, 300),
    seeds: int = 5,
    rows: int = 60_000,
) -> Result:
    x, y, _, _ = digits.mnist(rows)
    kept = (y == 3) | (y == 7)
    data = digits.resized(x[kept]), y[kept]
    settings: dict[str, Any] = {"seeds": seeds, "clip": 1.0, "train_biases": False}
    figure, axes = panels(*(("layer", "KL less its null", f"{e} epochs") for e in epochs))
    table: list[list[Any]] = []
    checks = []
    for ax, count in zip(axes, epochs, strict=True):
        excess = {}
        for k, name in enumerate(activations):
            network = fs.Network(3, name, width)
            training = job.train(f"gaussianity-{count}", network, *data, epochs=count, **settings)
            layers = training.gaussianity()
            excess[name] = [layer.excess for layer in layers]
            curve(ax, np.arange(3) + 0.04 * (k - 1.5), excess[name], name, capsize=3)
            printed = PRINTED.get((count, name), [None] * 3)
            table += [
                [count, name, where, g.divergence, g.null, g.excess, g.initial, g.kurtosis, p]
                for where, g, p in zip(LAYERS, layers, printed, strict=True)
            ]
        ax.set_xticks(range(3), LAYERS)
        checks += _checks(count, excess, early=count == min(epochs))
    columns = ["epochs", "activation", "layer", "KL", "null", "excess", "KL at the start"]
    return Result(figure, [*columns, "kurtosis", "printed"], table, checks, CHOICES)


def _checks(epochs: int, excess: dict[str, list[fs.Estimate]], *, early: bool) -> list[Any]:
    steps = [positive(difference(e[k + 1], e[k])) for e in excess.values() for k in (0, 1)]
    claim = f"After {epochs} epochs, each layer is less Gaussian than the one before."
    checks = [(claim, every(steps), _tally(steps, "steps between layers"))]
    cubics = sorted((float(n.partition(":")[2]), n) for n in excess if n.startswith("cubic"))
    if cubics and "linear" in excess:
        pairs = zip(excess[cubics[-1][1]], excess["linear"], strict=True)
        effects = [positive(difference(*pair)) for pair in pairs]
        found = _tally(effects, f"layers, from g = 0 to {cubics[-1][0]:g}")
        if early:
            checks.append(
                (f"After {epochs} epochs, g raises the divergence.", every(effects), found)
            )
        else:
            unmoved = all(effect is None for effect in effects)
            checks.append((f"After {epochs} epochs, g has no visible effect.", unmoved, found))
    return checks


def _tally(signs: list[bool | None], what: str) -> str:
    up, down, level = map(signs.count, (True, False, None))
    return (
        f"Of {len(signs)} {what}, the excess rises in {up}, falls in {down}, "
        f"and is within errors in {level}."
    )
