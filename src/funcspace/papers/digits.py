"""MNIST as the papers prepare it, and the trainings that two figures share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import funcspace as fs
from funcspace.papers.result import Job, mean, within

NODES, SPACING = 784, 78
SHARING: dict[str, Any] = {"layer-dependent": False, "recurrent": "hidden"}
SHARING_CHOICES = (
    "ReLU, weights of variance 2 / fan-in, biases from zero (the hidden one is shared with its "
    "matrix), pixels / 255, cross-entropy, Adam at rate 0.001, batches of 128, and the accuracy "
    "after the last epoch. Both architectures get the same seeds and batches. We take "
    "'comparable' to mean within one point. With 2 hidden layers there is one square matrix, so "
    "nothing is shared and the two are one network: that is drawn, but tests no claim."
)
NOTHING_SHARED = (
    "With fewer than 3 hidden layers nothing is shared, so there is nothing to compare."
)
BUMP_CHOICES = (
    "A 784-784-784 network without biases, weights of variance 1 / fan-in, pixels / 255, squared "
    "error summed over nodes, Adam at rate 0.001, batches of 128, and the gradient's norm clipped "
    "at 1. The predicted class has the centre nearest to the largest output. S is KL(target ‖ "
    "output), with the output clipped at 1e-7 and normalised. Training scores are means over an "
    "epoch's batches, and validation is the test set. Loss and S depend on these choices, so "
    "their sizes cannot be compared with the thesis. At this constant rate the loss spikes now "
    "and then, so one epoch can score far worse than its neighbours."
)


def mnist(rows: int | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return x, y, x_test and y_test, with pixels from 0 to 1, and at most `rows` rows of each."""
    data: Any = fs.read_data("mnist", standardize=False)
    return data.x[:rows] / 255, data.y[:rows], data.x_test[:rows] / 255, data.y_test[:rows]


def pooled(x: np.ndarray) -> np.ndarray:
    """Average 2 × 2 blocks of pixels."""
    return _resampled(x, np.repeat(np.eye(14), 2, axis=1) / 2)


def resized(x: np.ndarray, side: int = 10) -> np.ndarray:
    """Interpolate bilinearly between pixel centres, without antialiasing."""
    source = (28 / side * (np.arange(side) + 0.5) - 0.5).clip(0, 27)
    return _resampled(x, np.maximum(1 - abs(source[:, None] - np.arange(28)), 0))


def _resampled(x: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return (matrix @ x.reshape(-1, 28, 28) @ matrix.T).reshape(len(x), -1)


def compare_sharing(
    job: Job, shapes: Sequence[tuple[int, int]], epochs: int, seeds: int, rows: int | None
) -> tuple[list[str], list[list[Any]], list[tuple[str, Any, str]]]:
    """Train both architectures at each (hidden layers, width). Return columns, rows and checks."""
    x, y, x_test, y_test = mnist(rows)
    data = pooled(x), y, pooled(x_test), y_test
    table: list[list[Any]] = []
    for hidden, width in shapes:
        machines = [fs.Network(hidden + 1, width=width, recurrent=r) for r in SHARING.values()]
        runs = [job.train("sharing", m, *data, epochs=epochs, seeds=seeds) for m in machines]
        own, shared = (100 * run.history["test_accuracy"][:, epochs] for run in runs)
        sizes = [run.parameters for run in runs]
        table.append([hidden, width, mean(own), mean(shared), mean(shared - own), *sizes])
    columns = ["hidden layers", "width", *(f"{name} %" for name in SHARING), "difference"]
    columns += [f"{name} parameters" for name in SHARING]
    checks = [
        (
            f"The accuracies are comparable with {hidden} hidden layers of width {width}.",
            within(gap, 1),
            f"Recurrent {shared}% against {own}%, a difference of {gap} points, with "
            f"{few:,} parameters against {many:,}.",
        )
        for hidden, width, own, shared, gap, many, few in table
        if few < many  # otherwise nothing is shared, and a network would be compared with itself
    ]
    claim = "The accuracies are comparable."
    return columns, table, checks or [(claim, None, NOTHING_SHARED)]


def bumps(spread: float = 10.0) -> np.ndarray:
    """Return each class's target: a Gaussian bump over the output nodes that sums to 1."""
    centres = SPACING * np.arange(10) + SPACING // 2
    heights = np.exp(-0.5 * ((np.arange(NODES) - centres[:, None]) / spread) ** 2)
    return heights / heights.sum(axis=1, keepdims=True)


def decoded(outputs: Any, targets: Any) -> Any:
    """Tell, for each row, whether the largest output is nearest to the right class's centre."""
    # The largest output near each centre, since an argmax over all nodes is slow to run in JAX.
    near = outputs[:, : 9 * SPACING].reshape(-1, 9, SPACING).max(axis=2)
    last = outputs[:, 9 * SPACING :].max(axis=1, keepdims=True)
    peaks = outputs.__array_namespace__().concat([near, last], axis=1)
    return peaks.argmax(axis=1) == targets[:, SPACING // 2 :: SPACING].argmax(axis=1)


def relative_entropy(outputs: Any, targets: Any) -> Any:
    """Return each row's KL(target ‖ output)."""
    clipped = outputs.clip(min=1e-7)
    ratio = targets.clip(min=1e-20) * clipped.sum(axis=1, keepdims=True) / clipped
    return (targets * outputs.__array_namespace__().log(ratio)).sum(axis=1)


def train_on_bumps(
    job: Job, data: Sequence[np.ndarray], g: float, width: int, epochs: int, seeds: int
) -> fs.Training:
    """Fit each image's bump with the activation x + g x³."""
    x, y, x_test, y_test = data
    targets = bumps().astype(np.float32)
    return job.train(
        "bumps",
        fs.Network(2, f"cubic:{g}", width=width),
        *(x, targets[y], x_test, targets[y_test]),
        epochs=epochs,
        seeds=seeds,
        clip=1.0,
        train_biases=False,
        metrics={"decoded": decoded, "S": relative_entropy},
    )
