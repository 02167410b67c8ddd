"""A kernel with its training targets: the evidence, and what else needs no test rows."""

import functools
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from funcspace.errors import InputError
from funcspace.estimate import Estimate
from funcspace.machines.network import Network
from funcspace.numerics import cholesky
from funcspace.runtime.memory import require_memory
from funcspace.runtime.runner import Runner
from funcspace.solvers.gaussian_process import rounding
from funcspace.solvers.gaussian_process.examples import Examples
from funcspace.solvers.gaussian_process.posterior import Dense, Factored, LowRank, Precision
from funcspace.solvers.gaussian_process.refinement import DecimalPosterior, Source
from funcspace.solvers.gaussian_process.rounding import Sensitivity
from funcspace.solvers.precise import PreciseFactor, greatest_rank

METHOD = "gp"
TRUSTED_PIVOT = 1e-9  # a row that keeps less of its variance may owe even that to rounding
FITTED = 1e-6  # without noise, the relative residual that still counts as a fit
USABLE_NATS = 0.05  # the rounding error of a converged evidence, unless another is asked for


class Process:
    """Regression with one kernel, at any noise precision beta.

    It takes over the kernel of the distinct rows and factors it in place, one beta at a time.
    No jitter is ever added. If rounding would show in an answer and the kernel has a `source`,
    it is factored again in more digits, as far as that is affordable.

    Attributes:
        accuracy: The relative error of the kernel's entries.
        precise: The factor in more digits, once there is one.
    """

    def __init__(
        self, kernel: Any, examples: Examples, runner: Runner, source: Source | None = None
    ) -> None:
        self.examples, self.runner, self._source = examples, runner, source
        self.accuracy = rounding.ACCURACY
        if source is not None:
            self.accuracy = rounding.kernel_accuracy(source.network, examples.x, kernel)
        self._matrix = examples.weighted(kernel)
        self.variances = kernel.diagonal().copy()
        self.precise: PreciseFactor | None = None
        self._precise_to = self._tried_to = 0.0  # the greatest beta that it serves, and was tried
        self._used = False
        self._latest: tuple[float, Dense | LowRank] | None = None

    def posterior(self, beta: float) -> Dense | LowRank:
        """Condition on the targets. The result is valid until another beta is asked for."""
        if self._latest is None or self._latest[0] != beta:
            self._latest = None
            if beta == math.inf:
                self.examples.require_agreement()
            posterior = self._conditioned(beta)
            if beta == math.inf and posterior.misfit > FITTED**2 * (self.examples.y**2).sum():
                if self.refine(beta):
                    return self.posterior(beta)
                raise InputError(
                    f"This network cannot fit y exactly, as beta=inf demands: its kernel has "
                    f"rank {len(self.variances) - posterior.nullity:,} to rounding, on "
                    f"{len(self.variances):,} distinct rows. Give a finite beta.{self._rescue()}"
                )
            self._latest = beta, posterior
        return self._latest[1]

    def refine(self, beta: float) -> bool:
        """Factor the kernel in the digits that beta needs. False if that brings nothing new."""
        if self._source is None or beta <= self._tried_to:
            return False
        self._tried_to = beta
        found = self._source.factor(self.examples.x, self.variances, beta, self._least_rank)
        if found is not None:
            self.precise, self._precise_to, self._latest = found, beta, None
        else:  # a smaller beta would seldom need much less, and the work would be lost again
            self._tried_to = math.inf
        return found is not None

    def log_evidence(
        self, beta: float, *, scaled: bool = False, error: float = USABLE_NATS
    ) -> Estimate:
        """Return log p(y), for independent outputs and noise of variance 1 / beta.

        If `scaled`, kernel and noise are both multiplied by `best_scale`. The answer is converged
        if rounding leaves no more than `error`.
        """
        if beta == math.inf and self.posterior(beta).nullity:
            self.refine(beta)
        found = self.rough_evidence(beta, scaled=scaled, error=error)
        if found.kind != "exact" and self.refine(beta):
            found = self.rough_evidence(beta, scaled=scaled, error=error)
        return found

    def rough_evidence(
        self, beta: float, *, scaled: bool = False, error: float = USABLE_NATS
    ) -> Estimate:
        """Return `log_evidence` in the digits at hand."""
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
                + self._rescue()
            )
        fit = 1 + math.log(scale) if scaled else scale
        value = -outputs * (rows * (math.log(2 * math.pi) + fit) + log_det) / 2
        harmless = rounding.harmless_nats(value, rows * outputs, error)
        doubt = self._evidence_error(beta, scale if scaled else 1.0, harmless)
        if doubt <= harmless:
            return Estimate.exact(value, METHOD)
        converged = doubt <= max(error, rounding.USABLE_SHARE * abs(value))
        note = rounding.FEW_DIGITS if converged else rounding.LOST_DIGITS
        return Estimate(value, doubt, METHOD, "approximate", note, converged)

    def sensitivity(self, beta: float) -> Sensitivity | None:
        """Return how the posterior responds to rounding in the kernel; None if there is none."""
        posterior = self.posterior(beta)
        if isinstance(posterior, Factored):
            return None
        return posterior.sensitivity(self.variances, self.accuracy)

    def hidden_errors(self, beta: float, priors: np.ndarray) -> np.ndarray:
        """Return what hidden variance may do to the means and variances of rows with these priors.

        A test row's covariance with that part of the training rows is at most √(prior · hidden).
        """
        share = self._hidden_share(beta)
        if not 0 < share < rounding.FIRST_ORDER:
            return np.full((2, len(priors)), math.inf if share else 0.0)
        misfit = beta * self.posterior(beta).misfit
        return np.array([np.sqrt(priors * share * misfit), priors * share])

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
        return self.checked_leave_one_out(beta)[0]

    def checked_leave_one_out(self, beta: float) -> tuple[np.ndarray, float]:
        """Return `leave_one_out`, and its rounding error over what an exact one may have."""
        examples, response = self.examples, self.sensitivity(beta)
        if response is None:
            assert self.precise is not None
            return DecimalPosterior(self.precise, examples, beta).leave_one_out(), 0.0
        parts = self._precision(beta)
        # In the null space both sides are multiplied by the noise, which may be zero.
        scale = np.where(parts.null_diagonal > 0, 1 / beta, 1.0)
        weight = parts.null_diagonal + scale * parts.diagonal
        residual = (parts.null_product + scale[:, None] * parts.product) / weight[:, None]
        priors = self.variances[examples.group]
        errors = response.prediction_bounds(np.sqrt(priors), beta)[0]
        excess = rounding.mean_excess(errors, residual, examples.y)
        if excess > 1 or not isinstance(self.posterior(beta), Dense):
            # A row is predicted with the weights of its row of C⁻¹, over the diagonal.
            probed = response.probes[examples.group] * (scale / weight)[:, None]
            errors = response.predictions(np.sqrt(priors), probed)[0]
            errors += self.hidden_errors(beta, priors)[0]
            excess = rounding.mean_excess(errors, residual, examples.y)
        if excess > 1 and self.refine(beta):
            return self.checked_leave_one_out(beta)
        return residual, excess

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

    def _evidence_error(self, beta: float, scale: float, harmless: float) -> float:
        """Return the rounding error in nats, or a cheaper bound on it if that is harmless."""
        posterior, y = self.posterior(beta), self.examples.y
        outputs = y.shape[1]
        if isinstance(posterior, Dense):
            fit = posterior.fit / scale
            bound = rounding.log_density_bound(self.variances, beta, fit, outputs, self.accuracy)
            if bound <= harmless:
                return bound
        response = self.sensitivity(beta)
        error = 0.0 if response is None else response.log_density(scale)
        if not posterior.nullity:
            return error
        # The residual is divided by the noise, and so is its error.
        slip = rounding.ACCURACY * math.sqrt((y**2).sum())
        if response is not None:
            slip += response.push * math.sqrt(self.variances.max())
        error += beta * slip * (math.sqrt(posterior.misfit) + slip) / scale
        # Variance that is hidden in the null space would add to the noise there.
        share = self._hidden_share(beta)
        if share > rounding.FIRST_ORDER:
            return math.inf
        return error + share * (outputs + beta * posterior.misfit / scale) / 2

    def _hidden_share(self, beta: float) -> float:
        """Return the variance that may lie outside a singular posterior's range, over the noise."""
        posterior, size = self.posterior(beta), len(self.variances)
        if isinstance(posterior, Dense | Factored) or size - posterior.nullity >= self._most_rank:
            return 0.0
        hidden = posterior.left_out(self.variances) + self.accuracy * float(self.variances.max())
        return beta * hidden * posterior.nullity if hidden else 0.0

    @functools.cached_property
    def _most_rank(self) -> int:
        source = self._source
        return (
            len(self.variances)
            if source is None
            else greatest_rank(source.network, self.examples.x)
        )

    def _rescue(self) -> str:
        """Return advice for a kernel that may owe its lack of rank to rounding."""
        if self.precise is not None or self._source is None:
            return ""
        return " If x has a large offset or scale, centre and scale its columns."

    def _least_rank(self) -> int:
        """Return the rank that float64 can see."""
        return len(self._pivoted()[1])

    def _pivoted(self) -> tuple[np.ndarray, np.ndarray]:
        return cholesky.pivoted(self.kernel(), self._rank_tolerance, self.runner)

    @property
    def _rank_tolerance(self) -> float:
        return 4 * max(len(self.variances), 16) * sys.float_info.epsilon

    def _conditioned(self, beta: float) -> Dense | LowRank:
        y, runner, noise = self.examples.y, self.runner, 1 / beta
        if self.precise is not None and beta <= self._precise_to:
            features = self.precise.features * self.examples.root_counts[:, None]
            return Factored(features, self.precise.pivots, y, noise, runner)
        matrix = self.kernel(noise)
        definite = cholesky.factor(matrix, runner)
        if definite and (matrix.diagonal() ** 2 > TRUSTED_PIVOT * self.variances).all():
            return Dense(matrix, y, runner)
        (features, pivots), tolerance = self._pivoted(), self._rank_tolerance
        kept = features[pivots, np.arange(len(pivots))] ** 2
        # Variances that fade into rounding, with no gap, mark a kernel that is not truly singular.
        fading = bool((kept < 1e3 * tolerance * self.variances[pivots]).any())
        if self._source is not None:  # where more is known, a gap proves nothing
            fading = len(pivots) < self._most_rank
        visible = noise > self.accuracy * self.variances.max() * math.sqrt(len(y))
        if definite and (len(pivots) == len(y) or (fading and visible)):
            cholesky.factor(self.kernel(noise), runner)
            return Dense(matrix, y, runner)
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
    network: Network, examples: Examples, runner: Runner, depths: Sequence[int] | None = None
) -> list[Process]:
    """Return the infinite-width network's process at each depth, from one pass over the layers."""
    from funcspace.solvers.kernels.matrix import kernels

    require_room(len(examples.x), len(depths or [0]))
    matrices = kernels(network, examples.x, depths=depths, runner=runner)[0]
    networks = [network] if depths is None else [network.at_depth(depth) for depth in depths]
    return [
        Process(matrix, examples, runner, Source(own))
        for own, matrix in zip(networks, matrices, strict=True)
    ]


def network_process(network: Any, x: Any, y: Any, runner: Runner) -> Process:
    """Return the infinite-width network's process on rows x, for y of shape (rows, outputs)."""
    return processes(network, Examples.merged(x, y), runner)[0]
