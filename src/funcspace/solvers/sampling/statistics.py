"""Estimates from counts: probabilities, entropy and divergence, with their biases removed."""

import dataclasses
import math

import numpy as np

from funcspace.estimate import Estimate
from funcspace.solvers.sampling.tally import Tally

METHOD = "counting"
LOOSE = 0.1  # nats between the bounds on an entropy, from which on it is only bounded
DOUBT = 0.25  # the relative error of extrapolating to the unseen functions, found on known laws


def frequency(count: int, draws: int) -> Estimate:
    """Return a probability. The error counts two more hits and misses, so it is never zero."""
    centre = (count + 1) / (draws + 2)
    note = "" if count else f"not seen in {draws:,} draws"
    stderr = math.sqrt(centre * (1 - centre) / draws)
    return Estimate(count / draws, stderr, METHOD, "sampled", note)


def log_frequency(count: int, draws: int) -> Estimate:
    if count:
        stderr = math.sqrt((draws - count + 1) / (draws + 1) / count)
        return Estimate(math.log(count / draws), stderr, METHOD, "sampled")
    note = (
        f"It was not seen in {draws:,} draws, so the value is only an upper bound (at 95%), and "
        "the function may be impossible. Raise max_draws, or ask at infinite width."
    )
    return Estimate(min(math.log(3 / draws), 0), math.inf, METHOD, "approximate", note, False)


def interval(count: int, draws: int, level: float) -> tuple[float, float]:
    """Return the exact (Clopper-Pearson) interval of a probability."""
    from scipy.special import betaincinv

    tail = (1 - level) / 2
    low = betaincinv(count, draws - count + 1, tail) if count else 0.0
    high = betaincinv(count + 1, draws - count, 1 - tail) if count < draws else 1.0
    return float(low), float(high)


@dataclasses.dataclass(frozen=True)
class Profile:
    """How many functions (`sizes`) were drawn so many times (`values`), of 2^free_bits at most."""

    values: np.ndarray
    sizes: np.ndarray
    free_bits: int

    @staticmethod
    def of(tally: Tally, free_bits: int) -> "Profile":
        return Profile(*tally.levels(), free_bits)

    @property
    def draws(self) -> int:
        return int(self.values @ self.sizes)

    def seen(self, times: int) -> int:
        return int(self.sizes[self.values == times].sum())

    def unseen_mass(self) -> Estimate:
        """Return the chance that the next draw is a new function, after Good and Turing."""
        once, twice, draws = self.seen(1), self.seen(2), self.draws
        if self._log_unseen == -math.inf:
            return Estimate.exact(0.0, METHOD, "every function was seen")
        variance = max(once + 2 * twice - once**2 / draws, 1)
        return Estimate(once / draws, math.sqrt(variance) / draws, "Good-Turing", "sampled")

    def plug_in_entropy(self) -> float:
        shares = self.values / self.draws
        return float(-(self.sizes * shares) @ np.log(shares))

    def entropy(self) -> Estimate:
        return self.with_entropy(0.0, 1.0, self.influence(self.values), self.values * self.sizes)

    def with_entropy(
        self, base: float, sign: float, influence: np.ndarray, weights: np.ndarray
    ) -> Estimate:
        """Return base ± the entropy, given what each of `weights` draws adds to that sum."""
        low, high = self.entropy_bounds()
        spread = weights @ (influence - weights @ influence / self.draws) ** 2
        # The jackknife counts twice the scatter that is left when all functions are equally likely.
        flat = max(int(self.sizes[self.values > 1].sum()) - 1, 0) / 2
        stderr = math.sqrt(max(spread - flat, flat)) / self.draws
        if high - low < max(LOOSE, stderr):
            excess = self._excess(high - low)
            value, stderr = base + sign * (low + excess), math.hypot(stderr, DOUBT * excess)
            return Estimate(value, stderr, f"{METHOD}, bias removed", "sampled")
        note = (
            f"About {self.unseen_mass().value:.2%} of the probability is in functions not yet "
            f"seen, so {self.draws:,} draws only bound the entropy: it lies between {low:.4g} and "
            f"{high:.4g} nats. Draw more, or use fewer patterns."
        )
        value, stderr = base + sign * (low + high) / 2, math.hypot(stderr, (high - low) / 2)
        return Estimate(value, stderr, f"{METHOD}, between bounds", "approximate", note, False)

    def entropy_bounds(self) -> tuple[float, float]:
        """Return the entropy if the rare functions are equally likely, and if most are very rare.

        The sum over ψ falls short by Σ p E₁(pT), which is the unseen mass times the mean of
        g(z) = e^z E₁(z) over the unseen functions' z = pT. As g is convex in z and concave in
        1/z, the means of those bound it. The lower bound is the estimator of Chao, Wang and Jost.
        """
        from scipy.special import digamma

        draws, once = self.draws, max(self.seen(1), 1)
        seen = (self.sizes * self.values) @ (digamma(draws) - digamma(self.values)) / draws
        low = seen + self._unseen_part(self.seen(1), self.seen(2)) / draws
        high = seen + once * _scaled_e1(math.log(once) - self._log_unseen) / draws
        return float(low), float(max(low, min(high, self.free_bits * math.log(2))))

    def _excess(self, room: float) -> float:
        """Return how far the entropy lies above its lower bound, which is less than `room`.

        The unseen functions add ∫ U(u) du / (1 + u), where U is the mass still unseen after u times
        as many draws again. The lower bound takes U to fall as exp(−ru). Gamma-distributed
        probabilities give (1 + qu)^(−r/q), and the counts of one to three give r and q.
        """
        once, twice, thrice = self.seen(1), self.seen(2), self.seen(3)
        if not once or room <= 0:
            return 0.0
        r = 2 * (twice + 1) / once
        q = min(max(3 * thrice / (twice + 1) - r, 1e-6), 1)
        u = np.exp(np.arange(-8.0, 60.0))  # a trapezoid rule in log u
        slower = np.exp(-r / q * np.log1p(q * u)) - np.exp(-r * u)
        unlimited = once / self.draws * float(slower @ (u / (1 + u)))
        return unlimited * room / (unlimited + room)  # there are only so many functions

    def influence(self, counts: np.ndarray) -> np.ndarray:
        """Return what one draw of a function with each count adds to the entropy, times T."""
        from scipy.special import digamma

        once, twice, part = self.seen(1), self.seen(2), self._unseen_part
        without = [part(once - 1, twice), part(once + 1, twice - 1), part(once, twice + 1)]
        rare = np.r_[part(once, twice) - np.array(without), 0.0]
        return rare[np.minimum(counts, 4) - 1] - digamma(counts) - (counts > 1)

    def _unseen_part(self, once: int, twice: int) -> float:
        if once < 1:
            return 0.0
        log_rate = max(math.log(2 * max(twice + 1, 1)), 2 * math.log(once) - self._log_unseen)
        return once * _scaled_e1(log_rate - math.log(once))

    @property
    def _log_unseen(self) -> float:
        """The logarithm of the most functions that may be unseen."""
        left = 2**self.free_bits - int(self.sizes.sum())
        return math.log(left) if left > 0 else -math.inf


def _scaled_e1(log_z: float) -> float:
    """Return e^z E₁(z)."""
    from scipy.special import exp1

    if log_z < -30:
        return -log_z - np.euler_gamma
    z = math.exp(log_z)
    return math.exp(z) * float(exp1(z)) if z < 500 else 1 / (z + 1)


def divergence(
    profile: Profile, counts: np.ndarray, log_q: np.ndarray, theory_error: float
) -> Estimate:
    """Return KL(P ‖ Q), given Q's log probability of each function that was drawn from P."""
    if (impossible := int(counts[log_q == -np.inf].sum())) > 0:
        note = f"{impossible:,} of the draws are functions that the theory rules out"
        return Estimate.exact(math.inf, METHOD, note)
    cross = float(-(counts @ log_q) / profile.draws)
    found = profile.with_entropy(cross, -1.0, profile.influence(counts) + log_q, counts)
    plug_in = cross - profile.plug_in_entropy()
    note = found.note or (
        f"the plug-in value is {plug_in:.3g}, of which {plug_in - found.value:.3g} is the floor "
        f"that {profile.draws:,} draws of a perfect match would show"
    )
    return dataclasses.replace(found, stderr=math.hypot(found.stderr, theory_error), note=note)
