"""A survey of the scales at which a network might fit its targets, made before any sampling.

If the data need outputs far from the prior's usual size, the posterior's mass can lie behind a
barrier that no draw and no chain crosses. Their weights are then even, and prove nothing. So the
evidence of a wide network is found at many scales, less what the prior charges for each. Every
distant peak becomes a `Start`. The survey only says where to look, and enters no answer's value.
"""

import dataclasses
import functools
import math
from typing import NamedTuple

import numpy as np

from funcspace.runtime.streams import Streams
from funcspace.solvers.evidence.draws import OVERFLOW, Regression, narrowed
from funcspace.solvers.evidence.problem import LOG_2PI, Problem, has_own_layers, scaled_features
from funcspace.solvers.evidence.silence import ALIVE, SILENT
from funcspace.solvers.evidence.starts import Start, log_variance, some_rows

# Distances are differences of log variances. The likelihood turns over in about 2.5 of them, so
# two peaks cannot lie closer. Smaller weights are found unaided down to a twentieth of the size.
FAR_ABOVE, FAR_BELOW = 2.5, 6.0
STEP = 1.5  # between the scales that are tried
REACH = 12.0  # above the targets' own variance, for directions in which the kernel is weak
MAX_SCALES = 24  # in one pass
MARGIN = 8.0  # in nats: a peak this far under the highest is still visited
# Multiplying a layer's variance by eᵘ costs s·N·(eᵘ − 1 − u)/2 nats. The share s is 1 for a linear
# layer, about 0.4 for ReLU, and less where units align with the targets: so both ends are tried.
SHARES = (0.25, 1.0)
# Shrinking a layer costs at least one weight's ½ nat per unit. A little less breaks the ties.
SHRINKING_COST = 0.4
NARROW = 0.2  # the sum of 1/width beyond which typical draws lie well below the mean
MIN_WIDTH = 128  # of the wide network


class Scan(NamedTuple):
    """The wide network at several scales, with one row for each.

    Attributes:
        changes: By how much each hidden layer's log variance was changed.
        log_variances: Of each hidden layer's fields, then of the output.
        log_fits: The evidence, with shape (scales, targets, betas).
        silent: The share of the last hidden layer's units that give 0 on every row.
    """

    changes: np.ndarray
    log_variances: np.ndarray
    log_fits: np.ndarray
    silent: np.ndarray


class Survey:
    """Says, for each target and beta, from where chains must start."""

    def __init__(self, problem: Problem, streams: Streams) -> None:
        self._problem, self._streams = problem, streams
        self._widths = np.array(problem.network.hidden_widths, float)
        self._narrow = (1 / self._widths).sum() > NARROW
        self._rescaled: dict[tuple[bool, int], Start] = {}

    @functools.cached_property
    def prior(self) -> Start:
        return Start.measured(self._problem, self._streams.generator(1))

    def starts(self, target: int, beta: int) -> list[Start]:
        """Return the starts that a cell needs, or none if the prior alone will do."""
        if not len(self._widths):
            return []
        below = self._start_below(target, beta)
        distant = self._starts_above(target, beta) + below
        if self._narrow and self.prior.alive < 0.5 and has_own_layers(self._problem.network):
            starts = [dataclasses.replace(start, region=ALIVE) for start in (*distant, self.prior)]
            starts.append(dataclasses.replace(self.prior, region=SILENT))
        else:
            starts = [*distant, self.prior] if distant else []
        jumps = max(
            [0.0, *((self.prior.log_variances - start.log_variances).max() / 2 for start in below)]
        )
        return [dataclasses.replace(start, jumps=jumps) for start in starts]

    def silent_floor(self, target: int, beta: int) -> float:
        """Return a rough lower bound on log Z: the networks whose last hidden layer is silent."""
        if not len(self._widths) or self._problem.betas[beta] == math.inf:
            return -math.inf
        share = float(self._own.silent[0])
        share -= 3 * math.sqrt(share / MIN_WIDTH)  # three standard errors
        if share <= 0:
            return -math.inf
        return self._widths[-1] * math.log(share) + self._silent_fits[target, beta]

    def _starts_above(self, target: int, beta: int) -> list[Start]:
        scan, starts = self._larger, []
        charges = self._widths @ (np.expm1(scan.changes) - scan.changes).T / 2
        log_fits, reached = scan.log_fits[:, target, beta], scan.log_variances[0]
        peaks = {row for share in SHARES for row in _peaks(log_fits - share * charges)}
        for row in sorted(peaks):
            if (scan.log_variances[row] - reached).max() > FAR_ABOVE:
                starts.append(self._start(scan, row, float(charges[row])))
                reached = scan.log_variances[row]
        return starts

    def _start_below(self, target: int, beta: int) -> list[Start]:
        if (scan := self._smaller) is None:
            return []
        charges = -SHRINKING_COST * scan.changes.sum(axis=1)
        row = int((scan.log_fits[:, target, beta] - charges).argmax())
        if (scan.log_variances[0] - scan.log_variances[row]).max() > FAR_BELOW:
            return [self._start(scan, row, float(charges[row]))]
        return []

    def _start(self, scan: Scan, row: int, cost: float) -> Start:
        key = scan is self._larger, row
        if key not in self._rescaled:
            rng = self._streams.generator(2)
            start = Start.measured(self._problem, rng, scan.log_variances[row])
            self._rescaled[key] = dataclasses.replace(start, cost=cost)
        return self._rescaled[key]

    @functools.cached_property
    def _drift(self) -> float:
        """How much less a layer raises the log variance in a typical draw than in a wide one."""
        if not self._narrow:
            return 0.0
        wide = self._scan(np.zeros(1), np.full(1, np.inf), 0.0).log_variances[0, -1]
        return max(wide - self.prior.log_variances[-1], 0) / len(self._widths)

    @functools.cached_property
    def _own(self) -> Scan:
        """The wide network at the scale of a typical draw."""
        return self._scan(np.zeros(1), np.full(1, np.inf), self._drift)

    @functools.cached_property
    def _log_targets(self) -> tuple[float, float]:
        """The least and the greatest log variance that the targets and their noise call for."""
        squares = (self._problem.ys**2).mean(axis=(1, 2))
        betas = self._problem.betas
        least, greatest = squares.min() + 1 / betas[-1], squares.max() + 1 / betas[0]
        return math.log(least or greatest or 1), math.log(greatest or 1)

    @functools.cached_property
    def _larger(self) -> Scan:
        """The scan that raises all hidden layers alike, as the posterior does. Row 0 is its own."""
        layers, highest = len(self._widths), self._highest_change()
        count = min(math.ceil(layers * highest / STEP), MAX_SCALES)
        changes = np.linspace(0, highest, count + 1)
        lowest = min(self._log_targets[0], -math.log(min(self._problem.betas[-1], 1e300))) - REACH
        while True:
            scan = self._scan(changes, np.full(len(changes), np.inf), self._drift)
            # In a deep network, one step can pass over every scale that matters.
            seen = scan.log_variances[:, -1].clip(lowest, self._log_targets[1] + REACH)
            coarse = (np.diff(seen) > 2 * STEP) & (layers * np.diff(changes) > 2 * STEP)
            if not coarse.any() or len(changes) > 4 * MAX_SCALES:
                return scan
            between = np.linspace(changes[:-1][coarse], changes[1:][coarse], 5)[1:-1]
            changes = np.union1d(changes, between)

    def _highest_change(self) -> float:
        """Return a rise of each layer's log variance beyond which no peak can lie."""
        problem, layers = self._problem, len(self._widths)
        missing = self._log_targets[1] - self._own.log_variances[0, -1]
        # With less, the differences between rows fade from layer to layer.
        critical = self._drift - 2 * math.log(problem.network.sigma_w)
        useful = max(missing / layers, critical, 0) + REACH / layers + 1
        # No kernel fits better than the noise alone would if the targets were 0.
        best = problem.ys[0].size * (np.log(problem.betas) - LOG_2PI) / 2
        gain = float((best - self._own.log_fits[0]).max()) + MARGIN
        charge = 2 * gain / (SHARES[0] * self._widths.sum())
        affordable = math.log1p(charge + math.sqrt(2 * charge))  # solves eᵘ − 1 − u ≥ charge
        return min(useful, affordable)

    @functools.cached_property
    def _smaller(self) -> Scan | None:
        """The scan that caps every hidden layer's variance, if any is large. Row 0 has no cap."""
        # The caps span the targets' size, and the size at which an activation bends.
        lowest, highest = min(self._log_targets[0], 0) - 2, max(self._log_targets[1], 0) + 2
        if self._own.log_variances.max() < lowest + FAR_BELOW:
            return None
        count = min(math.ceil((highest - lowest) / STEP), MAX_SCALES)
        caps = np.r_[np.inf, np.linspace(highest, lowest, count + 1)]
        return self._scan(np.zeros(len(caps)), caps, self._drift)

    @functools.cached_property
    def _silent_fits(self) -> np.ndarray:
        problem = self._problem
        biases = np.full((1, problem.examples, 1), problem.network.sigma_b)
        return Regression(biases, problem.examples).fit(problem.ys, problem.betas)[0, 0]

    def _scan(self, rises: np.ndarray, caps: np.ndarray, drift: float) -> Scan:
        """Run one wide network at each scale: log variances rise by so much, up to a cap."""
        problem, rows = self._problem, some_rows(self._problem)
        network, rng = problem.network, self._streams.generator(0)
        features = np.repeat(narrowed(problem.features[None, rows]), len(rises), axis=0)
        examples = features.shape[1]
        width = max(MIN_WIDTH, 2 * examples)
        # A user's function may overflow at these scales without doing so at its own.
        function = getattr(network.phi, "unchecked", network.phi.value)
        changes, log_variances = [], []
        for _ in self._widths:
            before = log_variance(features) - drift
            change = np.minimum(rises, caps - before)
            gains = np.exp((change - drift) / 2)
            fields = features @ rng.standard_normal((features.shape[2], width))
            with np.errstate(all="ignore"):
                values = function(fields * gains[:, None, None])
            values = np.nan_to_num(values, nan=OVERFLOW).clip(-OVERFLOW, OVERFLOW)
            features = narrowed(scaled_features(network, values), slack=1)
            changes.append(change)
            log_variances.append(before + change)
        log_variances.append(log_variance(features))
        log_fits = Regression(features, examples).fit(problem.ys[:, rows], problem.betas)[0]
        log_fits = np.maximum(log_fits, -1e300) * (problem.examples / examples)
        silent = (~values.any(axis=1)).mean(axis=1) * (examples == problem.examples)
        return Scan(np.transpose(changes), np.transpose(log_variances), log_fits, silent)


def _peaks(heights: np.ndarray) -> list[int]:
    """Return the local maxima that come within `MARGIN` of the highest."""
    padded = np.r_[-np.inf, heights, -np.inf]
    local = (heights > padded[:-2]) & (heights >= padded[2:])
    return np.flatnonzero(local & (heights > heights.max() - MARGIN)).tolist()
