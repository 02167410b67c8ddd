"""Reading a network's description from a PyTorch model. PyTorch itself is never imported."""

import math
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

import numpy as np

from funcspace.errors import AccuracyWarning, InputError, shown

_ACTIVATIONS = {"ReLU": "relu", "Tanh": "tanh", "GELU": "gelu"}
_NO_EFFECT = ("Identity", "Flatten")
_OWN_MODEL = "To study it as it is, give fs.sample a function that draws and runs it."
Z_LIMIT = 5.0  # standard errors by which a layer's scale may differ from the common one


def network_fields(model: Any, changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields of the ensemble from which an `nn.Sequential` MLP looks to be drawn."""
    linears, activations = _read_layers(model)
    weights = [_values(layer.weight) for layer in linears]
    scaled = [weight.ravel() * math.sqrt(weight.shape[1]) for weight in weights]
    biases = [np.zeros(1) if layer.bias is None else _values(layer.bias) for layer in linears]
    widths = [len(weight) for weight in weights[:-1]]
    if [weight.shape[1] for weight in weights[1:]] != widths:
        shapes = [weight.shape[::-1] for weight in weights]
        raise InputError(f"The Linear layers do not fit together: they are {shown(shapes)}.")
    if len(set(activations)) > 1 and "activation" not in changes:
        names = " and ".join(sorted(set(activations)))
        raise InputError(f"A network has one activation, but the model has {names}. {_OWN_MODEL}")
    fields = {
        "depth": len(linears),
        "activation": activations[0] if activations else "linear",
        "width": (widths[0] if len(set(widths)) == 1 else widths) if widths else None,
        "recurrent": _sharing(linears),
        "weights": "uniform" if _looks_uniform(scaled) else "normal",
    }
    for name, layers in (("sigma_w", scaled), ("sigma_b", biases)):
        if name not in changes:
            fields[name] = _common_scale(name, layers)
    if fields.get("sigma_w") == 0:
        raise InputError("The model's weights are all zero. Initialise them, or give sigma_w.")
    return fields | dict(changes)


def _kind(module: Any) -> str:
    """Return the name of the torch.nn class whose `forward` a module runs, if there is one."""
    owner = next((cls for cls in type(module).__mro__ if "forward" in vars(cls)), object)
    return owner.__name__ if owner.__module__.startswith("torch.nn.") else ""


def _flattened(model: Any) -> Iterator[Any]:
    for module in model:
        if _kind(module) == "Sequential":
            yield from _flattened(module)
        elif _kind(module) not in _NO_EFFECT and not _is_idle_dropout(module):
            yield module


def _is_idle_dropout(module: Any) -> bool:
    return _kind(module) == "Dropout" and not (module.training and module.p)


def _read_layers(model: Any) -> tuple[list[Any], list[str]]:
    """Return the Linear layers and the activations between them."""
    if _kind(model) not in ("Sequential", "Linear"):
        raise InputError(
            f"from_torch reads a torch.nn.Sequential, got {type(model).__name__}. {_OWN_MODEL}"
        )
    linears: list[Any] = []
    activations: list[str] = []
    for module in _flattened(model if _kind(model) == "Sequential" else [model]):
        if _kind(module) == "Linear":
            activations += ["linear"] * (len(linears) - len(activations))
            linears.append(module)
        elif (activation := _activation(module)) is None:
            _refuse(module, "")
        elif len(activations) + 1 != len(linears):
            _refuse(module, " where it does not follow a Linear layer")
        else:
            activations.append(activation)
    if not linears:
        raise InputError("The model has no Linear layer, so there is no network to describe.")
    if len(activations) == len(linears):
        _refuse(module, " after the last Linear layer, so leave it out")
    return linears, activations


def _activation(module: Any) -> str | None:
    if _kind(module) == "LeakyReLU":
        return f"leaky_relu:{float(module.negative_slope)!r}"
    return (
        _ACTIVATIONS.get(_kind(module))
        if getattr(module, "approximate", "none") == "none"
        else None
    )


def _refuse(module: Any, where: str) -> NoReturn:
    raise InputError(
        f"A network cannot represent the layer {str(module)[:80]}{where}. It takes Linear layers "
        f"with ReLU, LeakyReLU, Tanh or exact GELU between them. {_OWN_MODEL}"
    )


def _values(parameter: Any) -> np.ndarray:
    try:
        values = parameter.detach().cpu().double().numpy()
    except (RuntimeError, ValueError, TypeError):  # a lazy layer, or one on the meta device
        raise InputError("The model has no weights yet. Run it once, on a real device.") from None
    if not (values.size and np.isfinite(values).all()):
        raise InputError("The model has a layer that is empty, or that holds NaN or infinity.")
    return values


def _sharing(linears: list[Any]) -> bool | str:
    """Return "hidden" if the square layers are one and the same, and False if none is reused."""
    weights = [id(layer.weight) for layer in linears]
    if len(set(weights)) == len(weights):
        return False
    inner = {(id(layer.weight), id(layer.bias)) for layer in linears[1:-1]}
    if len(inner) == 1 and len(set(weights)) == 3:
        return "hidden"
    raise InputError(
        "A network can share only one Linear layer, used for every layer but the first and the "
        f"last. {_OWN_MODEL}"
    )


def _common_scale(name: str, layers: list[np.ndarray]) -> float:
    """Return the root mean square of all layers, with a warning if they do not share it."""
    from scipy.special import chdtr, chdtrc, ndtr

    variance = float(np.mean(np.concatenate(layers) ** 2))
    sizes, sums = np.array([(layer.size, layer @ layer) for layer in layers]).T
    chances = np.minimum(*(tail(sizes, sums / (variance or 1)) for tail in (chdtr, chdtrc)))
    if variance and chances.min() < ndtr(-Z_LIMIT):
        scales = ", ".join(f"{scale:.2g}" for scale in np.sqrt(sums / sizes)[:10])
        warnings.warn(
            f"A network has one {name}, but the model's layers have {scales}. It is taken as "
            f"{math.sqrt(variance):.3g}, unless you give {name}=. {_OWN_MODEL}",
            AccuracyWarning,
            stacklevel=4,
        )
    return math.sqrt(variance)


def _looks_uniform(layers: list[np.ndarray]) -> bool:
    """Tell whether uniform weights are likelier than normal ones, each layer at its best scale."""
    squares = [layer**2 for layer in layers if layer.any()]
    gains = [s.size * math.log(math.pi * math.e / 2 * s.mean() / s.max()) / 2 for s in squares]
    return sum(gains) > len(gains)  # a fitted bound flatters each layer by about one nat
