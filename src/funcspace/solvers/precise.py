"""A Cholesky factor of a network's kernel in as many digits as its rows need.

Rows with a huge offset, nearly equal rows and tiny noise make an answer depend on digits that a
float64 kernel does not have. They are lost in the subtractions of the factorisation. Once those
are done, the pivoted factor is a well-conditioned matrix times a diagonal one, and can be rounded.

Correlations are Python integers in fixed point, which multiply far faster than mpmath's numbers.
Only the pivots' columns of the kernel are computed, so a kernel of low rank may have many rows.
"""

import decimal
import functools
import math
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from funcspace.machines.inputs import input_vectors
from funcspace.machines.network import Network
from funcspace.numerics.distinct import distinct_rows
from funcspace.runtime.runner import IN_ORDER

if TYPE_CHECKING:
    from mpmath import mpf

GUARD_BITS = 64  # for the rounding that builds up over layers and pivots
FIRST_BITS, MAX_BITS = 256, 4096  # of a variance that is told from zero
# Work is counted in microseconds of a slow core, at FIRST_BITS.
MAX_WORK = 5e6
PRODUCT_WORK = 0.15  # one term of a sum of integers
LAYER_WORK = 100.0  # one pair of rows through one activation
COSTLY_LAYER_WORK = 20_000.0  # the same for tanh, a double sum


def is_linear(network: Network) -> bool:
    """Whether the network is a perceptron, whatever its depth."""
    return network.depth == 1 or network.phi.traits.powers == (1,)


def greatest_rank(network: Network, x: np.ndarray) -> int:
    """Return a rank that the kernel of the distinct rows x cannot exceed."""
    traits = network.phi.traits
    vectors = input_vectors("binary" if network.inputs == "binary" else "plain", x)
    biased = network.sigma_b > 0 or network.inputs in ("bias", "literals")
    if is_linear(network):
        varying = np.ptp(vectors, axis=0) > 0
        return min(len(x), int(varying.sum()) + bool(biased or vectors[0, ~varying].any()))
    if biased or not traits.compiled:
        return len(x)
    live = vectors[vectors.any(axis=1)]
    leading = live[np.arange(len(live)), (live != 0).argmax(axis=1)]
    lines = len(distinct_rows(live * np.sign(leading)[:, None])[0])
    if traits.odd or traits.powers == "even":  # x and −x have one field, up to its sign
        return lines + (len(x) - len(live)) * (traits.degree == 0)
    if traits.powers == "even and 1" and network.depth == 2:  # f(x) − f(−x) is linear
        return min(len(live), lines + x.shape[1])
    return len(live)


class _Rows(NamedTuple):
    """Rows as the kernel needs them.

    Attributes:
        units: In fixed point, unit vectors whose products are the first layer's correlations.
        stds: For each row, its field's standard deviation at each layer that has an activation.
        scales: The square root of each row's kernel with itself.
    """

    units: np.ndarray
    stds: list[list["mpf"]]
    scales: list["mpf"]


class _Kernel:
    """The kernel's correlations, as whole multiples of 2^−bits."""

    def __init__(self, network: Network, kind: str, bits: int) -> None:
        import mpmath

        self.bits, self._network, self._tangent = bits, network, kind == "ntk"
        self._mp = mp = mpmath.mp.clone()
        mp.prec = bits
        self._weight, self._bias = mp.mpf(network.sigma_w) ** 2, mp.mpf(network.sigma_b) ** 2
        self._first = self._weight, self._bias
        self._layers = 0 if is_linear(network) else network.depth - 1
        if self._layers:
            self._phi = type(network.phi)(mp.mpf(network.phi[0]))
            self._traits = network.phi.traits
        else:  # the tangent kernel counts a term once for each layer that it passes
            gains = [self._weight**layer for layer in range(network.depth)]
            counts = range(1, network.depth + 1) if self._tangent else [1] * network.depth
            weight = counts[-1] * gains[-1] * self._weight
            self._first = weight, self._bias * mp.fdot(counts, gains)

    def rows(self, x: np.ndarray) -> _Rows:
        mp, (weight, bias) = self._mp, self._first
        vectors = input_vectors(self._network.inputs, x)
        whole, exponent = _as_integers(vectors)
        gain, offset = mp.ldexp(mp.sqrt(weight / vectors.shape[1]), exponent), mp.sqrt(bias)
        found = _Rows(np.zeros((len(x), vectors.shape[1] + 1), object), [], [])
        for i in IN_ORDER.steps(range(len(x))):
            square = whole[i] @ whole[i]
            std = mp.sqrt(gain**2 * square + bias)
            if std:
                spare = square.bit_length()
                factor = int(mp.ldexp(gain / std, self.bits + spare))
                found.units[i, :-1] = (whole[i] * factor) >> spare
            # A zero row gets the bias's direction, which without a bias no other row has.
            found.units[i, -1] = int(mp.ldexp(offset / std if std else 1, self.bits))
            stds, scale = self._follow_row(std)
            found.stds.append(stds)
            found.scales.append(scale)
        return found

    def column(self, rows: _Rows, wanted: np.ndarray, others: _Rows, pivot: int) -> np.ndarray:
        """Return the correlations of the wanted rows with one of the others."""
        column = (rows.units[wanted] @ others.units[pivot]) >> self.bits
        for k in IN_ORDER.steps(range(len(wanted) if self._layers else 0)):
            i, rho = wanted[k], self._mp.ldexp(column[k], -self.bits)
            entry = self._follow_pair(rho, rows.stds[i], others.stds[pivot])
            both = rows.scales[i] * others.scales[pivot]
            column[k] = int(self._mp.ldexp(entry / both, self.bits)) if both else 0
        return column

    def _follow_row(self, std: "mpf") -> tuple[list["mpf"], "mpf"]:
        stds, variance, tangent = [], std**2, std**2
        for _ in range(self._layers):
            stds.append(std)
            variance, slope = self._step(self._mp.one, std, std)
            tangent = variance + slope * tangent
            std = self._mp.sqrt(variance)
        return stds, self._mp.sqrt(tangent) if self._tangent else std

    def _follow_pair(self, rho: "mpf", stds: list["mpf"], stds2: list["mpf"]) -> "mpf":
        covariance = tangent = rho * stds[0] * stds2[0]
        for std, std2 in zip(stds, stds2, strict=True):
            if both := std * std2:
                rho = covariance / both
            covariance, slope = self._step(rho, std, std2)
            tangent = covariance + slope * tangent
        return tangent if self._tangent else covariance

    def _step(self, rho: "mpf", std: "mpf", std2: "mpf") -> tuple["mpf", "mpf"]:
        """Return the next layer's covariance, and its derivative in this layer's."""
        mp, traits, both = self._mp, self._traits, std * std2
        # Parallel rows must stay parallel: a sign layer takes the square root of any rounding.
        if 1 - abs(rho) < mp.ldexp(1, GUARD_BITS // 2 - self.bits):
            rho = mp.sign(rho)
        if traits.degree is not None:
            gap, _, slope = self._phi.gaps(1 - rho, 1 + rho)
            product = traits.mean_square * both**traits.degree * (1 - gap)
            slope = traits.mean_square * mp.mpf(slope)
        else:
            rest = both * rho, both**2 * (1 - rho) * (1 + rho)
            product, slope = self._phi.moments(std**2, std2**2, *rest)
            if traits.costly:  # its rounded weights are not quite symmetric
                product2, slope2 = self._phi.moments(std2**2, std**2, *rest)
                product, slope = (product + product2) / 2, (slope + slope2) / 2
        return self._weight * product + self._bias, self._weight * slope


class PreciseFactor:
    """F with FFᵀ = K, but for a negligible variance on each row.

    Attributes:
        pivots: The row that gave each column of F. They form a lower triangle.
    """

    def __init__(self, network: Network, x: np.ndarray, kind: str, bits: int) -> None:
        # No mpmath number is kept, since those of a private context do not pickle.
        self._network, self._x, self._kind, self._bits = network, x, kind, bits + GUARD_BITS
        self._factor = np.zeros((len(x), 0), object)  # of the correlations, in fixed point
        self._scales: list[decimal.Decimal] = []
        self.pivots = np.zeros(0, np.intp)

    @classmethod
    def of(
        cls,
        network: Network,
        x: np.ndarray,
        kind: str = "nngp",
        *,
        bits: int,
        floor: float = 0.0,
        least_rank: int = 1,
        work: float = MAX_WORK,
    ) -> Self | None:
        """Return the factor, or None if it would take more than `work`.

        Args:
            bits: A row is finished once less than 2^−bits of its variance is left,
            floor: or less than this variance.
            least_rank: What is known of the rank, so that hopeless work is not begun.
        """
        most = affordable_rank(network, x.shape, bits, work)
        if most < min(least_rank, len(x)):
            return None
        factor = cls(network, x, kind, bits)
        return factor if factor._eliminate(floor, most) else None

    @classmethod
    def whole(
        cls,
        network: Network,
        x: np.ndarray,
        kind: str = "nngp",
        *,
        least_rank: int = 1,
        log_shrink: float = 0.0,
        work: float = MAX_WORK,
    ) -> Self | None:
        """Return a factor that leaves out no variance, or None if it would take too long.

        The digits are doubled until the rank is full, or stands at twice the digits that its
        faintest pivot needs. `log_shrink` is the log of how small the detail that matters is
        known to be, beside the rows' standard deviations.
        """
        bits = FIRST_BITS + range_bits(network, x) - int(2 * log_shrink / math.log(2))
        while bits <= MAX_BITS:
            found = cls.of(network, x, kind, bits=bits, least_rank=least_rank, work=work)
            if found is None or len(found.pivots) == len(x):
                return found
            if len(found.pivots) >= least_rank and 2 * found._faintest_bits() < bits:
                return found
            bits *= 2
        return None

    @property
    def context(self) -> decimal.Context:
        """Arithmetic in which `decimals` can be squared without loss."""
        return decimal.Context(math.ceil(2 * self._bits * math.log10(2)))

    @functools.cached_property
    def features(self) -> np.ndarray:
        """F in float64."""
        shares = (self._factor / (1 << self._bits)).astype(float)
        return shares * np.array(self._scales, float)[:, None]

    def decimals(self) -> np.ndarray:
        """Return F in all its digits."""
        return self._scaled(self._factor, self._scales)

    def correlation_factor(self, spread: float) -> tuple[np.ndarray, float]:
        """Return F with unit rows, and the log of how much less they really differ.

        If all rows lie within `spread` of the first pivot, they are stretched apart to that.
        """
        # What is left of a dependent row is rounding, which would keep equal fields apart.
        factor = np.where(np.abs(self._factor) >> (self._bits // 3) > 0, self._factor, 0)
        widest, shift = np.abs(factor[:, 1:]).max(initial=0), 0
        if widest and (factor[:, 0] >= 0).all():
            shift = max(0, int(math.log2(spread) + self._bits - math.log2(widest)))
        rows = np.hstack([factor[:, :1], factor[:, 1:] << shift]) / (1 << self._bits)
        return rows.astype(float), -shift * math.log(2)

    def extended(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """Return more rows of `decimals`, and the standard deviation that they leave out.

        None if that would take too long.
        """
        bits, rank = self._bits, len(self.pivots)
        if _work(self._network, x.shape, bits, rank, len(x) * rank) > MAX_WORK:
            return None
        kernel = _Kernel(self._network, self._kind, bits)
        rows, pivot_rows = kernel.rows(x), kernel.rows(self._x[self.pivots])
        factor = np.zeros((len(x), rank), object)
        for k, pivot in enumerate(self.pivots):
            column = kernel.column(rows, np.arange(len(x)), pivot_rows, k) << bits
            column -= factor[:, :k] @ self._factor[pivot, :k]
            factor[:, k] = column // self._factor[pivot, k]
        left = np.maximum((1 << 2 * bits) - (factor * factor).sum(axis=1), 0)
        roots = np.array([math.isqrt(share) for share in left], object)
        scales = _decimals(rows.scales)
        return self._scaled(factor, scales), self._scaled(roots[:, None], scales)[:, 0]

    def _eliminate(self, floor: float, most: int) -> bool:
        """Take the row with the most variance left, until none is. False if `most` are too few."""
        kernel = _Kernel(self._network, self._kind, self._bits)
        rows, bits = kernel.rows(self._x), self._bits
        self._scales = _decimals(rows.scales)
        left = np.array([(1 << 2 * bits) * bool(scale) for scale in rows.scales], object)
        # Without a floor only correlations matter, so every row counts the same.
        log_sizes = np.zeros(len(left))
        if floor:
            logs = [float(scale.context.log(scale)) for scale in rows.scales]
            log_sizes = 2 * (np.array(logs) - bits * math.log(2))
        log_floor = math.log(floor) if floor else -math.inf
        factor = np.zeros((len(left), most), object)
        pivots: list[int] = []
        wanted = np.flatnonzero(left)
        for k in IN_ORDER.steps(range(most + 1)):
            open_rows = wanted[left[wanted] > 1 << (bits + GUARD_BITS)]
            sizes = log_sizes[open_rows] + [math.log(share) for share in left[open_rows]]
            if not (sizes > log_floor).any():
                self._factor, self.pivots = factor[:, :k], np.array(pivots, np.intp)
                return True
            if k == most:
                break
            pivot = int(open_rows[np.argmax(sizes)])
            wanted = wanted[wanted != pivot]
            column = kernel.column(rows, wanted, rows, pivot) << bits
            column -= factor[wanted, :k] @ factor[pivot, :k]
            factor[pivot, k] = math.isqrt(left[pivot])
            factor[wanted, k] = column // factor[pivot, k]
            left[wanted] -= factor[wanted, k] ** 2
            pivots.append(pivot)
        return False

    def _faintest_bits(self) -> int:
        """Return −log₂ of the least share of its variance that a pivot had left."""
        roots = (self._factor[pivot, k].bit_length() for k, pivot in enumerate(self.pivots))
        return 2 * (self._bits - min(roots, default=self._bits))

    def _scaled(self, factor: np.ndarray, scales: list[decimal.Decimal]) -> np.ndarray:
        with decimal.localcontext(self.context):
            return factor * (np.array(scales, object) / (1 << self._bits))[:, None]


def range_bits(network: Network, x: np.ndarray) -> int:
    """Return the bits that the squared ratio of the largest input to the smallest takes up."""
    sizes = np.r_[abs(x[x != 0]), 1.0, network.sigma_b / network.sigma_w or 1.0]
    return 2 * math.ceil(math.log2(sizes.max()) - math.log2(sizes.min()))


def affordable_rank(network: Network, shape: tuple[int, ...], bits: int, work: float) -> int:
    """Return how many columns of the factor that much work pays for."""
    if not (network.phi.traits.compiled or is_linear(network)):
        return 0  # a user's function has only the digits of a float
    ranks = np.arange(1, shape[0] + 1)
    entries = ranks * (shape[0] - (ranks + 1) / 2)
    return int(np.count_nonzero(_work(network, shape, bits, ranks, entries) <= work))


def _work(
    network: Network,
    shape: tuple[int, ...],
    bits: int,
    rank: int | np.ndarray,
    entries: int | np.ndarray,
) -> float | np.ndarray:
    """Return the work of so many entries of a factor."""
    layer = COSTLY_LAYER_WORK if network.phi.traits.costly else LAYER_WORK
    pair = 0.0 if is_linear(network) else layer * (network.depth - 1)
    entry = pair + PRODUCT_WORK * (shape[1] + rank / 2 + 10)
    row = pair + LAYER_WORK + 4 * PRODUCT_WORK * shape[1]
    return (shape[0] * row + entries * entry) * max(1, bits / (2 * FIRST_BITS)) ** 1.5


def _decimals(values: list["mpf"]) -> list[decimal.Decimal]:
    return [decimal.Decimal(str(value)) for value in values]


def _as_integers(values: np.ndarray) -> tuple[np.ndarray, int]:
    """Return Python integers n and one exponent e such that the values are exactly n · 2ᵉ."""
    fractions, exponents = np.frexp(values)
    mantissas = np.ldexp(fractions, 53).astype(np.int64).astype(object)
    lowest = int(exponents.min(initial=0))
    return mantissas << (exponents - lowest).astype(object), lowest - 53
