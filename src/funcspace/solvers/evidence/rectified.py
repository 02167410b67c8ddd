"""A ReLU network without biases on rows that are multiples of one row, as a single example is.

Its kernel keeps its shape, and each layer multiplies it by σw²c. Here c = χ²(k)/N, where the number
k of active units is Binomial(N, ½). So the evidence is an average over log ∏c, at any depth.

The layers are independent, so the law of the product tilted by (∏c)ᵗ can be drawn exactly, however
far out in a tail that puts it. The draws come from a mixture of the tilts at which the integrand
peaks, of the prior, and of the networks with a silent layer. That keeps every weight bounded.
"""

import dataclasses
import functools
import math
from typing import Self

import numpy as np
from scipy import special

from funcspace.machines.activations.builtin import Relu
from funcspace.machines.activations.user import resolved
from funcspace.runtime.effort import Effort
from funcspace.runtime.streams import Streams
from funcspace.solvers.evidence.linear import MAX_DRAWS, Observer
from funcspace.solvers.evidence.mixture import Mixture
from funcspace.solvers.evidence.problem import Problem, has_own_layers
from funcspace.solvers.evidence.scales import Kernels
from funcspace.solvers.evidence.tally import Goal, Tally, extended, total

MAX_UNITS = 20_000  # in the distinct widths together, since sums run over every count k
BLOCK_NUMBERS = 2**17
FIRST_DRAWS = 4096
PARALLEL = 1e-14  # rows this near a line, relative to their length, lie on it to rounding
# The moments exist for t > −½, so tilts are searched in log(t + ½): coarsely, and then closely.
_COARSE = np.linspace(math.log(1e-4), math.log(1e12), 150)
ZOOMS, ZOOM_POINTS = 6, 9
DEFENSIVE = 0.2  # the share of draws that is spread over all parts, whatever their mass seems
SILENT_LOG_SCALE = -1e4  # stands for log 0


def applies(problem: Problem, rows: np.ndarray) -> bool:
    """Whether the network is of this kind, with one output, and these features lie on a ray."""
    network = problem.network
    if not isinstance(resolved(network.phi), Relu) or network.sigma_b or problem.outputs > 1:
        return False
    if not has_own_layers(network) or sum(set(network.hidden_widths)) > MAX_UNITS:
        return False
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    if not lengths.any():
        return False
    direction = rows[lengths.argmax()] / lengths.max()
    return bool((abs(rows - lengths * direction) <= PARALLEL * lengths).all())


@dataclasses.dataclass(frozen=True)
class Gains:
    """The law of log ∏c in the networks that have no silent layer.

    Attributes:
        widths, layers: The distinct widths, and how many layers have each.
    """

    widths: tuple[int, ...]
    layers: tuple[int, ...]

    @classmethod
    def of(cls, widths: tuple[int, ...]) -> Self:
        distinct, layers = np.unique(widths, return_counts=True)
        return cls(tuple(distinct.tolist()), tuple(layers.tolist()))

    @property
    def log_silent(self) -> float:
        """The log of the chance that some layer has no active unit."""
        each = -math.log(2) * np.array(self.widths)
        if each.max() < -40:  # then no two layers are silent together
            return float(special.logsumexp(each, b=self.layers))
        return math.log(-math.expm1(np.log1p(-np.exp(each)) @ self.layers))

    def tilted(self, tilts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return log E (∏c)ᵗ at each tilt, and the mean of log ∏c under that tilt."""
        log_moments, means = np.zeros((2, len(tilts)))
        for width, layers in zip(self.widths, self.layers, strict=True):
            shapes, terms = _counts(width, tilts[:, None])
            log_moments += layers * special.logsumexp(terms, axis=1)
            mean = (special.softmax(terms, axis=1) * special.psi(shapes)).sum(axis=1)
            means += layers * (mean + math.log(2 / width))
        return log_moments, means

    def draw(self, tilt: float, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw log ∏c under a tilt."""
        logs = np.zeros(count)
        for width, layers in zip(self.widths, self.layers, strict=True):
            shapes, terms = _counts(width, tilt)
            drawn = rng.choice(shapes, (layers, count), p=special.softmax(terms))
            # Gamma(a) is Gamma(a + 1) times U^(1/a), whose logarithm cannot underflow.
            gammas = np.log(rng.gamma(drawn + 1)) - rng.exponential(size=drawn.shape) / drawn
            logs += gammas.sum(axis=0) + layers * math.log(2 / width)
        return logs


def _counts(width: int, tilt: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """Return, for k = 1 … N, the shape of the tilted gamma law, and log(P(k) · E[cᵗ | k])."""
    k = np.arange(1, width + 1)
    log_chances = -math.log(width + 1) - special.betaln(k + 1, width - k + 1) - width * math.log(2)
    shapes = k / 2 + tilt
    log_moments = special.gammaln(shapes) - special.gammaln(k / 2) + tilt * math.log(2 / width)
    return shapes, log_chances + log_moments


@dataclasses.dataclass(frozen=True)
class Integrand:
    """The likelihood of y as a function of log ∏c, and the law of that."""

    gains: Gains
    log_factor: float  # log σw², summed over the hidden layers
    mixture: Mixture
    beta: float

    @classmethod
    def of(cls, problem: Problem, mixture: Mixture, beta: float) -> Self:
        widths = problem.network.hidden_widths
        log_factor = 2 * len(widths) * math.log(problem.network.sigma_w)
        return cls(Gains.of(widths), log_factor, mixture, beta)

    def kernels(self, logs: np.ndarray) -> Kernels:
        return Kernels(logs[:, None] + self.log_factor, np.zeros((len(logs), 1)))

    def log_fit(self, logs: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):  # far from the peak
            return np.maximum(self.mixture.log_fit(self.kernels(logs), self.beta), -1e300)

    def energy(self, kernels: Kernels) -> np.ndarray:
        return self.mixture.energy(kernels, self.beta)[None, :, None]

    def heights(self, tilts: np.ndarray) -> np.ndarray:
        """Return the saddle-point log of the integrand at the mean of each tilted law."""
        log_moments, means = self.gains.tilted(tilts)
        return log_moments - tilts * means + self.log_fit(means)

    @functools.cached_property
    def peak_kernels(self) -> Kernels:
        """The kernel at the highest peak of the networks that have no silent layer."""
        best = self.peak_tilts[self.heights(self.peak_tilts).argmax()]
        return self.kernels(self.gains.tilted(np.array([best]))[1])

    @functools.cached_property
    def peak_tilts(self) -> np.ndarray:
        """Return 0, and the tilts at which the integrand has its two highest peaks."""
        heights = np.r_[-np.inf, self.heights(np.exp(_COARSE) - 0.5), -np.inf]
        peaks = np.flatnonzero((heights[1:-1] > heights[:-2]) & (heights[1:-1] >= heights[2:]))
        tilts = [0.0]
        for peak in sorted(peaks, key=lambda index: -heights[index + 1])[:2]:
            place, reach = _COARSE[peak], _COARSE[1] - _COARSE[0]
            for _ in range(ZOOMS):
                tried = place + reach * np.linspace(-1, 1, ZOOM_POINTS)
                place = tried[self.heights(np.exp(tried) - 0.5).argmax()]
                reach /= ZOOM_POINTS // 2
            tilts.append(math.exp(place) - 0.5)
        return np.array(tilts)


def sampled(
    integrand: Integrand, observe: Observer, goal: Goal, effort: Effort, size: int = FIRST_DRAWS
) -> Tally:
    """Importance-sample the product, in blocks of at most `size` draws."""
    tilts, gains = integrand.peak_tilts, integrand.gains
    silent = gains.log_silent + integrand.log_fit(np.array([SILENT_LOG_SCALE]))
    shares = special.softmax(np.r_[integrand.heights(tilts), silent])
    shares = (1 - DEFENSIVE) * shares + DEFENSIVE / len(shares)
    allowed = effort.max_draws or MAX_DRAWS
    size = max(2, min(size, FIRST_DRAWS, BLOCK_NUMBERS // sum(gains.layers), allowed // 2))
    first = max(min(FIRST_DRAWS, allowed) // size, 1)
    block = functools.partial(_block, integrand, tilts, shares, observe, effort.streams, size)
    tally = total(effort.runner.map(block, range(first)))
    return extended(tally, block, first, allowed // size, goal, effort.runner)


def _block(
    integrand: Integrand,
    tilts: np.ndarray,
    shares: np.ndarray,
    observe: Observer,
    streams: Streams,
    size: int,
    index: int,
) -> Tally:
    """Draw from the mixture. The last share is that of the networks with a silent layer."""
    rng, gains = streams.generator(index), integrand.gains
    *counts, silent = rng.multinomial(size, shares)
    logs = np.concatenate([gains.draw(t, n, rng) for t, n in zip(tilts, counts, strict=True)])
    log_ratios = np.log(shares[:-1]) + np.outer(logs, tilts) - gains.tilted(tilts)[0]
    log_priors = -np.logaddexp.reduce(log_ratios, axis=1)
    logs = np.r_[logs, np.full(silent, SILENT_LOG_SCALE)]
    log_priors = np.r_[log_priors, np.full(silent, gains.log_silent - math.log(shares[-1]))]
    log_weights = log_priors + integrand.log_fit(logs)
    logs[log_weights < log_weights.max() - 100] = logs[log_weights.argmax()]  # nothing to observe
    return Tally.of(log_weights[:, None], observe(integrand.kernels(logs)))
