"""A kernel with its training targets: the evidence, and what else needs no test rows."""

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from funcspace.errors import InputError
from funcspace.estimate import Estimate
from funcspace.numerics import cholesky
from funcspace.runtime.memory import require_memory
from funcspace.runtime.runner import Runner
from funcspace.solvers.gaussian_process.examples import Examples
from funcspace.solvers.gaussian_process.posterior import Dense, LowRank, Precision

METHOD = "gp"
TRUSTED_PIVOT = 1e-9  # a row that keeps less of its variance may owe even that to rounding
FITTED = 1e-6  # without noise, the relative residual that still counts as a fit


class Process:
    """Regression with one kernel, at any noise precision beta.

    It takes over the kernel of the distinct rows and factors it in place, one beta at a time.
    No jitter is ever added.
    """

    def __init__(self, kernel: Any, examples: Examples, runner: Runner) -> None:
        self.examples, self.runner = examples, runner
        self._matrix = examples.weighted(kernel)
        self.variances = kernel.diagonal().copy()
        self._used = False
        self._latest: tuple[float, Dense | LowRank] | None = None
        self._blurred = False

    def posterior(self, beta: float) -> Dense | LowRank:
        """Condition on the targets. The result is valid until another beta is asked for."""
        if self._latest is None or self._latest[0] != beta:
            self._latest = None
            if beta == math.inf:
                self.examples.require_agreement()
            posterior = self._conditioned(1 / beta)
            if beta == math.inf and posterior.misfit > FITTED**2 * (self.examples.y**2).sum():
                raise InputError(
                    f"This network cannot fit y exactly, as beta=inf demands: its kernel has "
                    f"rank {len(self.variances) - posterior.nullity:,} to rounding, on "
                    f"{len(self.variances):,} distinct rows. Give a finite beta."
                )
            self._latest = beta, posterior
        return self._latest[1]

    def log_evidence(self, beta: float, *, scaled: bool = False) -> Estimate:
        """Return log p(y), for independent outputs and noise of variance 1 / beta.

        If `scaled`, kernel and noise are both multiplied by `best_scale`.
        """
        posterior = self.posterior(beta)
        rows, outputs = self.examples.scatter.shape
        log_det, scale = posterior.log_det, self.best_scale(beta)
        nullity = posterior.nullity + self.examples.copies
        if beta < math.inf:
            log_det -= nullity * math.log(beta)
        elif nullity:
            raise InputError(
                f"At beta=inf, y has no density: the kernel of these {rows:,} rows has rank "
                f"{rows - nullity:,} to rounding, so some targets fix others. Give a finite beta."
            )
        fit = 1 + math.log(scale) if scaled else scale
        value = outputs * (rows * (math.log(2 * math.pi) + fit) + log_det)
        if self._blurred and posterior.nullity:
            note = "the noise is below the kernel's rounding error; a smaller beta is exact"
            return Estimate(-value / 2, 0.0, METHOD, "approximate", note, converged=False)
        return Estimate.exact(-value / 2, METHOD)

    def best_scale(self, beta: float) -> float:
        """Return the factor on kernel and noise that suits y best: yᵀC⁻¹y for each target."""
        posterior, scatter = self.posterior(beta), self.examples.scatter
        misfit = beta * (posterior.misfit + float((scatter**2).sum())) if beta < math.inf else 0
        return (posterior.fit + misfit) / scatter.size

    def mean_energy(self, beta: float) -> float:
        """Return −∂ log p(y) / ∂beta. It costs as much again as the evidence."""
        if beta == math.inf:
            return 0.0
        parts, noise = self._precision(beta), 1 / beta
        residual = parts.null_product + noise * parts.product
        trace = parts.null_diagonal.sum() + noise * parts.diagonal.sum()
        return float((residual**2).sum() - residual.shape[1] * noise * trace) / 2

    def leave_one_out(self, beta: float) -> Any:
        """Return each original row's target less its prediction from all the other rows."""
        parts = self._precision(beta)
        # In the null space both sides are multiplied by the noise, which may be zero.
        scale = np.where(parts.null_diagonal > 0, 1 / beta, 1.0)
        residual = parts.null_product + scale[:, None] * parts.product
        return residual / (parts.null_diagonal + scale * parts.diagonal)[:, None]

    def kernel(self, noise: float = 0.0) -> Any:
        """Return the covariance of the merged targets, in the array that posteriors use."""
        if self._used:
            cholesky.restore(self._matrix, self.variances)
        self._used, self._latest = True, None
        np.fill_diagonal(self._matrix, self.variances + noise)
        return self._matrix

    def _precision(self, beta: float) -> Precision:
        """Return the posterior's precision, taken back to the original rows."""
        parts, examples = self.posterior(beta).precision(), self.examples
        group = examples.group
        roots = examples.root_counts[group]
        return Precision(
            parts.diagonal[group] / roots**2,
            parts.product[group] / roots[:, None],
            (1 - 1 / roots**2) + parts.null_diagonal[group] / roots**2,
            examples.scatter + parts.null_product[group] / roots[:, None],
        )

    def _conditioned(self, noise: float) -> Dense | LowRank:
        y, runner, matrix = self.examples.y, self.runner, self.kernel(noise)
        self._blurred = False
        definite = cholesky.factor(matrix, runner)
        if definite and (matrix.diagonal() ** 2 > TRUSTED_PIVOT * self.variances).all():
            return Dense(matrix, y, runner)
        rounding = 4 * max(len(y), 16) * sys.float_info.epsilon
        features, pivots = cholesky.pivoted(self.kernel(), rounding, runner)
        kept = features[pivots, np.arange(len(pivots))] ** 2
        # Variances that fade into rounding, with no gap, mark a kernel that is not truly singular.
        fading = bool((kept < 1e3 * rounding * self.variances[pivots]).any())
        if definite and (len(pivots) == len(y) or (fading and noise > rounding * kept[0])):
            cholesky.factor(self.kernel(noise), runner)
            return Dense(matrix, y, runner)
        self._blurred = fading
        require_memory(
            8 * len(pivots) * (2 * len(y) + 3 * len(pivots)),
            f"A singular kernel of {len(y):,} rows and rank {len(pivots):,}",
            lambda free: "Give a smaller beta, such as 1e6.",
        )
        return LowRank(features, pivots, y, noise, runner)


def require_room(rows: int, matrices: int = 1) -> None:
    """Refuse a fit whose kernels would not fit in memory, naming the largest that would."""
    spare = 8 * 2048  # bytes per training row for blocks of work

    def way_out(free: int) -> str:
        most = (math.sqrt(spare**2 + 32 * matrices * free) - spare) / (16 * matrices)
        return f"Up to {int(0.98 * most) // 100 * 100:,} training rows fit; use a random subset."

    require_memory(rows * (8 * matrices * rows + spare), f"A fit to {rows:,} rows", way_out)


def processes(
    network: Any, examples: Examples, runner: Runner, depths: Sequence[int] | None = None
) -> list[Process]:
    """Return the infinite-width network's process at each depth, from one pass over the layers."""
    from funcspace.solvers.kernels.matrix import kernels

    require_room(len(examples.x), len(depths or [0]))
    matrices = kernels(network, examples.x, depths=depths, runner=runner)[0]
    return [Process(matrix, examples, runner) for matrix in matrices]


def network_process(network: Any, x: Any, y: Any, runner: Runner) -> Process:
    """Return the infinite-width network's process on rows x, for y of shape (rows, outputs)."""
    return processes(network, Examples.merged(x, y), runner)[0]
