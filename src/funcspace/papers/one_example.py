"""The thesis's partition function Z(y): the density of the output on one example."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

import funcspace as fs
from funcspace.papers.result import Job

CHOICES = "Depth 2, σ_w = 1, no biases, one output, one example x = [1], and the values of β."


def log_z(
    job: Job,
    network: fs.Network,
    ys: Any,
    beta: float,
    method: str = "auto",
    x: float = 1.0,
    **more: Any,
) -> list[fs.Evidence]:
    """Return log Z at each target y."""
    targets = np.reshape(ys, (-1, 1, 1))
    with warnings.catch_warnings():
        if method in ("saddle", "1/n", "cubic"):  # they are drawn to show where they fail
            warnings.simplefilter("ignore", fs.AccuracyWarning)
        return fs.evidence(network, [[x]], targets, beta, method, **more, **job.effort)


def z(estimates: Sequence[fs.Estimate]) -> np.ndarray:
    """Return Z from estimates of its logarithm."""
    return np.exp([estimate.value for estimate in estimates])


def printed(y: np.ndarray, beta: float, coupling: float, g: float = 0.0) -> np.ndarray:
    """Return the thesis's Eq. 2.85, which is Eq. 2.79 at g = 0, and Eq. 2.72 if λ is 0 too."""
    gaussian = np.sqrt(beta / (2 * np.pi)) * np.exp(-beta * y**2 / 2)
    cubic = 1 + g * coupling**3 * (24 * beta * y + 16 * beta**3 * y**3)
    return gaussian * (1 + coupling * (0.5 - beta**2 * y**2)) * cubic
