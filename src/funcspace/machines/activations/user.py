"""A user's own activation: any vectorised function, known only by its values."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from funcspace.errors import InputError
from funcspace.machines.activations.traits import Traits

_PROBES = np.geomspace(1e-3, 30, 257)


@dataclasses.dataclass(frozen=True)
class UserActivation:
    """Gives a function the `traits`, `value` and `slope` of a built-in activation."""

    function: Callable[[Any], Any]

    @functools.cached_property
    def traits(self) -> Traits:
        right, left = self.value(_PROBES), self.value(-_PROBES)

        def vanishes(x: np.ndarray) -> bool:
            return bool(np.all(abs(x) <= 1e-14 * (abs(right) + abs(left))))

        odd_part = right - left
        powers = "all"
        if vanishes(right + left):
            powers = "odd"
        elif vanishes(odd_part):
            powers = "even"
        elif vanishes(odd_part - odd_part[-1] * _PROBES / _PROBES[-1]):
            powers = "even and 1"
        jump = np.ptp(self.value(np.array([-1e-200, 1e-200])))
        return Traits(
            odd=powers == "odd",
            has_slope=bool(jump <= 1e-12 * abs(right).max()),
            powers=powers,
            costly=True,
            compiled=False,
        )

    def value(self, x: np.ndarray) -> np.ndarray:
        try:
            with np.errstate(all="ignore"):  # 1 / (1 + exp(-x)) overflows on the way to 0
                result = np.asarray(self.function(x.copy()), dtype=x.dtype)
        except Exception as cause:
            raise InputError(
                f"The activation {self.name} failed on a NumPy array ({cause}). "
                "Give a vectorised function, such as numpy.tanh."
            ) from cause
        if result.shape != x.shape:
            raise InputError(
                f"The activation {self.name} turned shape {x.shape} into {result.shape}. "
                "It must act on each element."
            )
        if not (finite := np.isfinite(result)).all():
            raise InputError(
                f"The activation {self.name} is {result[~finite][0]} at {x[~finite][0]:g}. "
                "It must be finite on every field that the network produces."
            )
        return result

    def slope(self, x: np.ndarray) -> np.ndarray:
        """Return the derivative by central differences, good to about 1e-10."""
        wide = x.astype(np.float64)
        # The step never reaches across zero, where most kinks are.
        step = 6e-6 * np.where(wide == 0, 1, np.minimum(abs(wide), 1 + abs(wide) / 100))
        return ((self.value(wide + step) - self.value(wide - step)) / (2 * step)).astype(x.dtype)

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)
