"""A linear against a cubic network on MNIST

After 60 epochs, x + 0.1 x³ beats the linear network by about one point of accuracy, with a slightly
lower relative entropy S. The table prints training accuracies of 80.8% and 81.1%, and validation
accuracies of 82.0% and 82.2%.
"""

from typing import Any

import numpy as np

from funcspace.papers import digits
from funcspace.papers.drawing import curve, panels
from funcspace.papers.result import Job, Result, mean, positive, within

QUICK = {"width": 100, "epochs": 6, "rows": 20_000}
TINY = {"width": 8, "epochs": 2, "seeds": 2, "rows": 200}
SCORES = ("decoded", "S", "loss", "test_decoded", "test_S", "test_loss")
COLUMNS = ("accuracy", "S", "loss", "validation accuracy", "validation S", "validation loss")
PRINTED = (0.808, 0.975, 0.097, 0.820, 0.922, 0.096), (0.811, 0.947, 0.097, 0.822, 0.898, 0.096)
CHOICES = (
    f"{digits.BUMP_CHOICES} A run's score is therefore its median over the last sixth of the "
    "epochs (50 to 60)."
)


def least_squares(x: np.ndarray, y: np.ndarray, x_test: np.ndarray, y_test: np.ndarray) -> float:
    """Return the test accuracy of the best linear map, which a linear network can only approach."""
    bumps = digits.bumps()
    to_classes = np.linalg.pinv(x.T @ x, hermitian=True) @ (x.T @ np.eye(10)[y])
    return digits.decoded(x_test @ to_classes @ bumps, bumps[y_test]).mean()


def run(
    job: Job, g: float = 0.1, width: int = 784, epochs: int = 60, seeds: int = 3, rows: int = 60_000
) -> Result:
    data = digits.mnist(rows)
    trainings = [digits.train_on_bumps(job, data, c, width, epochs, seeds) for c in (0.0, g)]
    last = slice(epochs - epochs // 6, epochs + 1)
    linear, cubic = (
        {s: np.median(t.history[s][:, last], axis=1) for s in SCORES} for t in trainings
    )
    table: list[list[Any]] = [
        [f"ours, g = {c:g}", *map(mean, scores.values())] for c, scores in ((0, linear), (g, cubic))
    ]
    table += [[f"thesis, g = {c:g}", *row] for c, row in zip((0, 0.1), PRINTED, strict=True)]
    best = least_squares(*data)
    figure, (ax,) = panels(("g", "validation accuracy", ""))
    curve(ax, [0, g], [row[4] for row in table[:2]], "ours", capsize=3)
    ax.plot([0, 0.1], [row[3] for row in PRINTED], "s--", label="thesis")
    ax.axhline(best, color="grey", linestyle=":", label="least squares")
    gain = mean(cubic["test_decoded"] - linear["test_decoded"], 100)
    drop = mean(linear["test_S"] - cubic["test_S"])
    notes = " ".join(training.note for training in trainings).strip()
    checks = [
        (
            "The linear network validates at 82.0%, to within two points.",
            within(mean(linear["test_decoded"] - 0.820, 100), 2),
            f"Ours reaches {mean(linear['test_decoded'], 100)}%, and least squares {best:.2%}.",
        ),
        (
            "The cubic network is more accurate.",
            positive(gain),
            f"It reaches {mean(cubic['test_decoded'], 100)}%. {notes}".strip(),
        ),
        (
            "It gains about one point (between 0 and 2).",
            within(mean(cubic["test_decoded"] - linear["test_decoded"] - 0.01, 100), 1),
            f"It gains {gain} points.",
        ),
        ("Its S is lower.", positive(drop), f"Linear less cubic is {drop}."),
    ]
    return Result(figure, ["", *COLUMNS], table, checks, CHOICES)
