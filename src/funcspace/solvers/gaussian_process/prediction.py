"""The mean and variance of an infinitely wide network's output on test rows."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from funcspace.machines.network import Network
from funcspace.numerics import cholesky
from funcspace.runtime.runner import Runner, spans
from funcspace.solvers.gaussian_process import rounding
from funcspace.solvers.gaussian_process.examples import Examples
from funcspace.solvers.gaussian_process.posterior import Dense, Factored, LowRank
from funcspace.solvers.gaussian_process.process import Process, require_room
from funcspace.solvers.gaussian_process.refinement import DecimalPosterior, Source
from funcspace.solvers.kernels.matrix import kernel_diagonals, kernels

BLOCK_ROWS = 4 * cholesky.STRIP
BLOCK_ENTRIES = 2**21  # fewer training rows allow longer blocks
# A variance is a difference, and an exact one has four digits beside the noise. Near a training
# row and without noise it is 0, and may be off by a share of the targets' or the prior's variance.
EXACT_VARIANCE_SHARE, VANISHING_SHARE = 1e-4, 1e-10
LARGE_PRIOR = 1e4  # beyond this, a share of the prior's variance could hide one that matters


class Predicted(NamedTuple):
    """Means, and the variance that all outputs share.

    Attributes:
        mean_error, variance_error: What rounding may have done to each row.
        excess: The worst of those over what an exact answer may have.
    """

    mean: np.ndarray
    variance: np.ndarray | None
    mean_error: np.ndarray
    variance_error: np.ndarray
    excess: float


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
        self.process = Process(matrices[-1], examples, runner, Source(network, kind))

    def predict(self, x_test: Any, beta: float, *, variance: bool = True) -> Predicted:
        """Predict in float64, and again in more digits if rounding shows and that is affordable."""
        if isinstance(self.process.posterior(beta), Factored):
            return self._precisely(x_test, beta, variance) or self._unrefined(
                x_test, beta, variance
            )
        found = self._in_blocks(self.process, x_test, beta, variance)
        if found.excess > 1 and self.process.refine(beta):
            return self._precisely(x_test, beta, variance) or found
        return found

    def _unrefined(self, x_test: np.ndarray, beta: float, variance: bool) -> Predicted:
        """Predict in float64 after all, since the test rows are too many for more digits."""
        examples, kinds = self._examples, (self._kind,)
        kernel = kernels(self._network, examples.x, kinds=kinds, runner=self._runner)[0, 0]
        process = Process(kernel, examples, self._runner, Source(self._network, self._kind))
        return self._in_blocks(process, x_test, beta, variance)

    def _in_blocks(
        self, process: Process, x_test: np.ndarray, beta: float, variance: bool
    ) -> Predicted:
        examples, network = self._examples, self._network
        posterior, response = process.posterior(beta), process.sensitivity(beta)
        assert response is not None
        means, variances = np.empty((len(x_test), examples.y.shape[1])), np.empty(len(x_test))
        errors, excess = np.empty((2, len(x_test))), 0.0
        kinds = self._kinds if variance else (self._kind,)
        size = BLOCK_ROWS * max(1, BLOCK_ENTRIES // (BLOCK_ROWS * len(examples.x))) // len(kinds)
        with self._runner.progress("Predicting") as bar:
            for block in spans(len(x_test), size):
                rows = x_test[block]
                cross = kernels(network, rows, examples.x, kinds=kinds, runner=self._runner)[:, 0]
                if examples.copies:
                    cross *= examples.root_counts
                means[block] = posterior.mean(cross[-1])
                diagonals = kernel_diagonals(network, rows, kinds=kinds)[:, 0]
                priors, stds = diagonals[0], np.sqrt(diagonals[-1])
                judge = functools.partial(_excess, means[block], examples.y, priors, beta)
                errors[:, block] = response.prediction_bounds(stds, beta)
                least = np.zeros(len(rows)) if variance else None  # which is the hardest to meet
                if not isinstance(posterior, Dense) or judge(least, errors[:, block]) > 1:
                    probed = cholesky.product(cross[-1], response.probes, self._runner)
                    errors[:, block] = response.predictions(stds, probed)
                    errors[:, block] += process.hidden_errors(beta, diagonals[-1])
                if variance:
                    variances[block] = np.maximum(priors - self._explained(posterior, cross), 0)
                del cross
                excess = max(
                    excess, judge(variances[block] if variance else None, errors[:, block])
                )
                bar.update(block.stop / len(x_test))
        return Predicted(means, variances if variance else None, errors[0], errors[1], excess)

    def _precisely(self, x_test: np.ndarray, beta: float, variance: bool) -> Predicted | None:
        posterior, factor = self.process.posterior(beta), self.process.precise
        assert isinstance(posterior, Factored)
        assert factor is not None
        if (extended := factor.extended(x_test)) is None:
            return None
        features, left_out = (part.astype(float) for part in extended)
        means, variances, errors = posterior.mean(features), None, np.zeros((2, len(x_test)))
        if variance and self._kind == "nngp":
            variances = left_out**2 + posterior.variance(features)
        elif variance:
            x, source = self._examples.x, Source(self._network)
            # The tangent kernel's diagonal bounds that of K.
            if (prior := source.factor(x, self.process.variances, beta, lambda: 1)) is None:
                return None
            descent = DecimalPosterior(factor, self._examples, beta)
            if (variances := descent.descent_variance(extended[0], prior, x_test)) is None:
                return None
        return Predicted(means, variances, errors[0], errors[1], 0.0)

    def _explained(self, posterior: Dense | LowRank, cross: Any) -> Any:
        if self._prior is None:
            return posterior.explained(cross[0])
        weights = posterior.weights(cross[1])
        spread = cholesky.product(weights, self._prior, self._runner)
        spread -= 2 * cross[0]
        return -np.einsum("ij,ij->i", weights, spread)


def _excess(
    means: np.ndarray,
    y: np.ndarray,
    priors: np.ndarray,
    beta: float,
    variances: np.ndarray | None,
    errors: np.ndarray,
) -> float:
    """Return the worst of the errors of means and variances, over what exact ones may have."""
    excess = rounding.mean_excess(errors[0], means, y)
    if variances is None:
        return excess
    scale = float((y**2).mean()) + (np.minimum(priors, LARGE_PRIOR) if beta == math.inf else 0)
    allowed = EXACT_VARIANCE_SHARE * (variances + 1 / beta) + VANISHING_SHARE * scale
    return max(excess, rounding.worst_ratio(errors[1], allowed))
