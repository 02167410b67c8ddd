"""The built-in activations. To add one, write its class here and list it in `BUILT_IN`.

Each is a named tuple of one parameter, so a compiled loop takes it as an argument and is
specialised for it. The methods use only arithmetic and `elementary`, so the same lines serve
compiled loops, array libraries and mpmath. Two of one parameter compare equal, as tuples
do: use the network, not its activation, as a key.

Every activation has `traits`, `value(x)` and its derivative `slope(x)`. For its Gaussian moments,
let u and v have variances a and b, covariance c and correlation ρ.

- One with a `degree` has `gaps(d, e)`. That takes d = 1 − ρ and e = 1 + ρ, and returns the same
  two for φ(u) and φ(v), and the slope dρ′/dρ.
- Any other has `moments(a, b, c, delta)`, with delta = ab − c². That returns E φ(u)φ(v) and
  E φ′(u)φ′(v).
"""

import math
from typing import Any, NamedTuple

from numba import types
from numba.extending import overload_method

from funcspace.machines.activations.traits import Traits
from funcspace.numerics.elementary import (
    arc,
    arctan2,
    erf,
    exp,
    like,
    normal_cdf,
    sqrt,
    tanh,
    where,
)
from funcspace.runtime.compiled import OPTIONS, inlined


class Linear(NamedTuple):
    unused: float = 0.0

    @property
    def traits(self) -> Traits:
        return Traits(odd=True, degree=1, mean_square=1.0, powers=(1,))

    def value(self, x: Any) -> Any:
        return x

    def slope(self, x: Any) -> Any:
        return like(x, 0) * x + like(x, 1)

    def gaps(self, d: Any, e: Any) -> tuple[Any, Any, Any]:
        return d, e, 1.0


@inlined
def _rectified_gaps(kink: Any, d: Any, e: Any) -> tuple[Any, Any, Any]:
    """Return `gaps` for a leaky ReLU with kink = (1 − leak)² / (1 + leak²)."""
    acute = d <= e
    angle, excess = arc(where(acute, d, e))
    excess = kink * excess
    # For an obtuse angle, (sin θ − θ cos θ)/π is that of its supplement plus d − 1.
    after = where(acute, d, d - kink * (d - 1)) - excess
    opposite = where(acute, e, e + kink * (1 - e)) + excess
    return after, opposite, where(acute, 1 - kink * angle, (1 - kink) + kink * angle)


class Relu(NamedTuple):
    unused: float = 0.0

    @property
    def traits(self) -> Traits:
        return LeakyRelu(0.0).traits

    def value(self, x: Any) -> Any:
        return where(x < 0, like(x, 0.0), x)

    def slope(self, x: Any) -> Any:
        return where(x > 0, like(x, 1.0), like(x, 0.0))

    def gaps(self, d: Any, e: Any) -> tuple[Any, Any, Any]:
        return _rectified_gaps(1.0, d, e)


class LeakyRelu(NamedTuple):
    leak: float

    @property
    def traits(self) -> Traits:
        if self.leak == 1:
            return Linear().traits
        mean_square = (1 + self.leak**2) / 2
        return Traits(
            odd=False,
            gain=math.sqrt(1 / mean_square),
            max_slope=max(1.0, abs(self.leak)),
            dead_zone=self.leak == 0,
            degree=1,
            mean_square=mean_square,
            powers="even" if self.leak == -1 else "even and 1",
        )

    def value(self, x: Any) -> Any:
        return where(x < 0, like(x, self.leak) * x, x)

    def slope(self, x: Any) -> Any:
        return where(x > 0, like(x, 1.0), like(x, self.leak))

    def gaps(self, d: Any, e: Any) -> tuple[Any, Any, Any]:
        leak = self.leak
        return _rectified_gaps((1 - leak) * (1 - leak) / (1 + leak * leak), d, e)


class Sign(NamedTuple):
    unused: float = 0.0

    @property
    def traits(self) -> Traits:
        return Traits(
            odd=True, has_slope=False, max_slope=math.inf, degree=0, mean_square=1.0, powers="odd"
        )

    def value(self, x: Any) -> Any:
        return where(x < 0, like(x, -1.0), like(x, 1.0))

    def slope(self, x: Any) -> Any:
        return like(x, 0) * x

    def gaps(self, d: Any, e: Any) -> tuple[Any, Any, Any]:
        acute = d <= e
        near = 2 * arc(where(acute, d, e))[0]
        return where(acute, near, 2 - near), where(acute, 2 - near, near), 0.0


class Erf(NamedTuple):
    unused: float = 0.0

    @property
    def traits(self) -> Traits:
        return Traits(odd=True, max_slope=2 / math.sqrt(math.pi), powers="odd")

    def value(self, x: Any) -> Any:
        return erf(x)

    def slope(self, x: Any) -> Any:
        return like(x, 2 / math.sqrt(math.pi)) * exp(-x * x)

    def moments(self, a: Any, b: Any, c: Any, delta: Any) -> tuple[Any, Any]:
        r = sqrt(delta + (a + b) / 2 + 0.25)
        return 2 / math.pi * arctan2(c, r), 2 / math.pi / r


# tanh x = E erf(x / √(2s)) when √s has the Kolmogorov law. This is the 14-point Gauss rule in
# log s, which gives the moments to 7e-16 at variances from 1e-8 to 1e12.
# fmt: off
_TANH_SCALES = (
    0.06656578580681795, 0.09569371334529243, 0.1354120855726263, 0.19264753505702756,
    0.2776999660026116, 0.4066093425280826, 0.6037775890744825, 0.9040111623828142,
    1.3522209610394618, 2.002467464261312, 2.9229436884032376, 4.210389523997689,
    6.029012172684438, 8.767496235664082,
)
_TANH_WEIGHTS = (
    6.077562610404654e-07, 8.832181174652557e-05, 0.0022546957763316194, 0.019996366562793428,
    0.08239507072423322, 0.18642697624914542, 0.25860690022766325, 0.23582944281054696,
    0.1441729020862705, 0.05630047166203429, 0.012541675176245238, 0.001335762411399455,
    5.046658856265829e-05, 3.401567663966645e-07,
)
# fmt: on


class Tanh(NamedTuple):
    unused: float = 0.0

    @property
    def traits(self) -> Traits:
        return Traits(odd=True, powers="odd", costly=True)

    def value(self, x: Any) -> Any:
        return tanh(x)

    def slope(self, x: Any) -> Any:
        height = tanh(x)
        return like(x, 1) - height * height

    def moments(self, a: Any, b: Any, c: Any, delta: Any) -> tuple[Any, Any]:
        product = slope = 0.0
        for i in range(len(_TANH_SCALES)):
            s = _TANH_SCALES[i]
            for j in range(len(_TANH_SCALES)):
                r = sqrt(delta + s * b + _TANH_SCALES[j] * (a + s))
                weight = 2 / math.pi * _TANH_WEIGHTS[i] * _TANH_WEIGHTS[j]
                product = product + weight * arctan2(c, r)
                slope = slope + weight / r
        return product, slope


class Gelu(NamedTuple):
    unused: float = 0.0

    @property
    def traits(self) -> Traits:
        return Traits(odd=False, gain=math.sqrt(2), max_slope=1.13, powers="even and 1")

    def value(self, x: Any) -> Any:
        return x * normal_cdf(x)

    def slope(self, x: Any) -> Any:
        density = like(x, 1 / math.sqrt(2 * math.pi)) * exp(like(x, -0.5) * x * x)
        return normal_cdf(x) + x * density

    def moments(self, a: Any, b: Any, c: Any, delta: Any) -> tuple[Any, Any]:
        spread = 1 + a + b + delta
        root, p, q = sqrt(spread), 1 / (1 + a), 1 / (1 + b)
        angle = arctan2(c, root)
        bend = (c * p) * (c * q) / root + (a * p) * (b * q) * root
        return (
            c / 4 + (c * angle + bend) / (2 * math.pi),
            0.25 + (angle + c * (p + q + 1 / spread) / root) / (2 * math.pi),
        )


class Cubic(NamedTuple):
    g: float

    @property
    def traits(self) -> Traits:
        if self.g == 0:
            return Traits(odd=True, powers=(1,))
        return Traits(odd=True, max_slope=math.inf, powers=(1, 3))

    def value(self, x: Any) -> Any:
        return x + like(x, self.g) * x * x * x

    def slope(self, x: Any) -> Any:
        return like(x, 1) + like(x, 3 * self.g) * x * x

    def moments(self, a: Any, b: Any, c: Any, delta: Any) -> tuple[Any, Any]:
        gain, bent = (1 + 3 * a * self.g) * (1 + 3 * b * self.g), c * self.g
        return c * (gain + 6 * bent * bent), gain + 18 * bent * bent


BUILT_IN: dict[str, Any] = {
    "relu": Relu,
    "sign": Sign,
    "linear": Linear,
    "erf": Erf,
    "tanh": Tanh,
    "gelu": Gelu,
    "leaky_relu": LeakyRelu,
    "cubic": Cubic,
}


def _expose_methods() -> None:
    """Let compiled code call activations' methods."""
    pickers = {
        "value": lambda self, x: self.instance_class.value,
        "slope": lambda self, x: self.instance_class.slope,
        "gaps": lambda self, d, e: self.instance_class.gaps,
        "moments": lambda self, a, b, c, delta: self.instance_class.moments,
    }
    options = OPTIONS | {"forceinline": True}
    for name, pick in pickers.items():
        overload_method(types.BaseNamedTuple, name, jit_options=options, strict=False)(pick)


_expose_methods()
