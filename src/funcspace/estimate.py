"""A number that travels with its error and its method."""

import dataclasses
import math
from decimal import Decimal
from typing import Any, Literal

Kind = Literal["exact", "sampled", "approximate"]


@dataclasses.dataclass(frozen=True)
class Estimate:
    """A value, its standard error, and how it was found.

    Attributes:
        kind: "exact" to rounding, "sampled" with an honest `stderr`, or "approximate" with a
            bias that `stderr` leaves out.
        note: What a reader should know, such as why a function is impossible.
        converged: False if the error asked for was not reached within the work allowed.
    """

    value: float
    stderr: float
    method: str
    kind: Kind
    note: str = ""
    converged: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "value", float(self.value) + 0.0)  # the sum turns -0.0 into 0.0
        object.__setattr__(self, "stderr", float(self.stderr))
        object.__setattr__(self, "converged", bool(self.converged))

    @staticmethod
    def exact(value: float, method: str, note: str = "") -> "Estimate":
        """Return a value that is right to rounding."""
        return Estimate(value, 0.0, method, "exact", note)

    def exp(self) -> "Estimate":
        """Return the probability of which this is the logarithm."""
        value = math.exp(self.value)
        note = self.note
        if value == 0 and self.value > -math.inf:
            note = f"possible, but below the smallest float: log P = {self.value:.6g}"
        stderr = value * self.stderr if value else 0.0
        return Estimate(value, stderr, self.method, self.kind, note, self.converged)

    def to_dict(self) -> dict[str, Any]:
        """Return the fields by name."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def __float__(self) -> float:
        return self.value

    def __format__(self, spec: str) -> str:
        return format(self.value, spec) if spec else str(self)

    def __str__(self) -> str:
        text = with_error(self.value, self.stderr)
        return text if self.converged else f"{text} (not converged)"

    def __repr__(self) -> str:
        note = f"; {self.note}" if self.note else ""
        return f"{self} ({self.kind}: {self.method}{note})"


def with_error(value: float, stderr: float) -> str:
    """Write value ± error, down to the error's leading digit."""
    if stderr == 0 or not math.isfinite(value):
        return f"{value:.10g}"
    if not math.isfinite(stderr):
        return f"{value:.4g} ± {stderr}"
    last = int(f"{stderr:.0e}".partition("e")[2])
    first = int(f"{max(abs(value), stderr):e}".partition("e")[2])
    last = max(last, first - 15)  # a float has no more digits
    if -4 <= first < 7:
        digits = max(0, -last)
        return f"{value:.{digits}f} ± {stderr:.{digits}f}"
    digits = max(0, first - last)
    scaled = [Decimal(x).scaleb(-first) for x in (value, stderr)]
    return f"({scaled[0]:.{digits}f} ± {scaled[1]:.{digits}f})e{first}"
