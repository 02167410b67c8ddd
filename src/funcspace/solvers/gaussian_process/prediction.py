"""The mean and variance of an infinitely wide network's output on test rows."""

from typing import Any

import numpy as np

from funcspace.machines.network import Network
from funcspace.numerics import cholesky
from funcspace.runtime.runner import Runner, spans
from funcspace.solvers.gaussian_process.examples import Examples
from funcspace.solvers.gaussian_process.process import Process, require_room
from funcspace.solvers.kernels.matrix import kernel_diagonals, kernels

BLOCK_ROWS = 4 * cholesky.STRIP
BLOCK_ENTRIES = 2**21  # fewer training rows allow longer blocks


class Predictor:
    """A network fitted to rows x and targets of shape (rows, outputs).

    "nngp" is the Bayesian posterior. "ntk" is where gradient flow ends, over initialisations
    (Lee et al. 2019): with v = (Θ + I/beta)⁻¹θ, the mean is vᵀy and the variance
    k₀ − 2vᵀk + vᵀKv.
    """

    def __init__(self, network: Network, x: Any, y: Any, kind: str, runner: Runner) -> None:
        self._network, self._kind, self._runner = network, kind, runner
        self._examples = examples = Examples.merged(x, y)
        self._kinds = ("nngp",) if kind == "nngp" else ("nngp", "ntk")
        require_room(len(examples.x), len(self._kinds))
        matrices = kernels(network, examples.x, kinds=self._kinds, runner=runner)[:, 0]
        self._prior = examples.weighted(matrices[0]) if kind == "ntk" else None
        self.process = Process(matrices[-1], examples, runner)

    def predict(self, x_test: Any, beta: float, *, variance: bool = True) -> tuple[Any, Any]:
        """Return the means, and the variance that all outputs share (or None), block by block."""
        examples = self._examples
        posterior = self.process.posterior(beta)
        means = np.empty((len(x_test), examples.y.shape[1]))
        variances = np.empty(len(x_test)) if variance else None
        kinds = self._kinds if variance else (self._kind,)
        size = BLOCK_ROWS * max(1, BLOCK_ENTRIES // (BLOCK_ROWS * len(examples.x))) // len(kinds)
        with self._runner.progress("Predicting") as bar:
            for block in spans(len(x_test), size):
                rows = x_test[block]
                cross = kernels(self._network, rows, examples.x, kinds=kinds, runner=self._runner)
                if examples.copies:
                    cross *= examples.root_counts
                means[block] = posterior.mean(cross[-1, 0])
                if variances is not None:
                    prior = kernel_diagonals(self._network, rows)[0, 0]
                    variances[block] = np.maximum(prior - self._explained(cross[:, 0], beta), 0)
                del cross
                bar.update(block.stop / len(x_test))
        return means, variances

    def _explained(self, cross: Any, beta: float) -> Any:
        posterior = self.process.posterior(beta)
        if self._prior is None:
            return posterior.explained(cross[0])
        weights = posterior.weights(cross[1])
        spread = cholesky.product(weights, self._prior, self._runner)
        spread -= 2 * cross[0]
        return -np.einsum("ij,ij->i", weights, spread)
