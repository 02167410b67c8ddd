"""Which ensemble some layers' weights and biases were drawn from, if it is one of a `Network`.

That needs independent normal or uniform numbers, centred on 0, at one scale for all layers.
"""

import math
import warnings
from typing import NoReturn

import numpy as np
from scipy import stats

from funcspace.errors import AccuracyWarning, InputError

OWN_MODEL = "To study it as it is, give fs.sample a function that draws and runs it."
# The p-value below which a test refuses. A layer meets about eight, so that a hundred true
# layers are refused about once in 10,000 times.
SIGNIFICANCE = 1e-7
# Rows and columns of a layer that are tested. More would find the rounding of half precision.
CORNER = 512


def weight_law(weights: list[np.ndarray]) -> str:
    """Tell whether uniform weights are likelier than normal ones, each layer at its best scale."""
    evidence = sum(_evidence_for_uniform(layer) for layer in weights if layer.any())
    return "uniform" if evidence > 0 else "normal"


def sigma_w(weights: list[np.ndarray], law: str) -> float:
    """Return the scale of distinct matrices, each of shape (fan_out, fan_in), or refuse them."""
    scaled = [weight * math.sqrt(weight.shape[1]) for weight in weights]
    corners = [layer[:CORNER, :CORNER] for layer in scaled]
    for number, (layer, corner) in enumerate(zip(scaled, corners, strict=True), 1):
        if not layer.any():
            _refuse("sigma_w", f"The weights of Linear layer {number} are all zero.")
        if flaw := _flaw([corner], law) or _dependence(corner):
            _refuse("sigma_w", f"The weights of Linear layer {number} {flaw}.")
    scale = _common_scale("sigma_w", scaled)
    if flaw := _flaw(corners, law):
        _refuse("sigma_w", f"The weights of the layers together {flaw}.")
    return scale


def sigma_b(biases: list[np.ndarray], fan_ins: list[int]) -> float:
    """Return the scale of distinct vectors of biases, or refuse them."""
    if not any(bias.any() for bias in biases):
        return 0.0
    if _are_default_biases(biases, fan_ins):
        scales = ", ".join(f"{(3 * fan_in) ** -0.5:.2g}" for fan_in in fan_ins[:10])
        scale = _root_mean_square(biases)
        warnings.warn(
            f"A network has normal biases with one sigma_b, but PyTorch's default ones are "
            f"uniform, at {scales}. It is taken as {scale:.3g}, unless you give sigma_b=. "
            + OWN_MODEL,
            AccuracyWarning,
            stacklevel=4,
        )
        return scale
    for number, bias in enumerate(biases, 1):
        if bias.any() and (flaw := _flaw([bias], "normal")):
            _refuse("sigma_b", f"The biases of Linear layer {number} {flaw}.")
    scale = _common_scale("sigma_b", biases)
    if flaw := _flaw(biases, "normal"):
        _refuse("sigma_b", f"The biases of the layers together {flaw}.")
    return scale


def _refuse(name: str, finding: str) -> NoReturn:
    raise InputError(
        f"{finding} A network draws them independently, around 0 and at one {name}. Give {name}= "
        f"for that ensemble with the model's architecture. {OWN_MODEL}"
    )


def _root_mean_square(layers: list[np.ndarray]) -> float:
    return math.sqrt(sum(np.vdot(a, a) for a in layers) / sum(a.size for a in layers))


def _is_unusual(chi_squared: float, freedom: float) -> bool:
    law = stats.chi2
    return min(law.cdf(chi_squared, freedom), law.sf(chi_squared, freedom)) < SIGNIFICANCE


def _common_scale(name: str, layers: list[np.ndarray]) -> float:
    scale = _root_mean_square(layers)
    if any(_is_unusual(np.vdot(a, a) / scale**2, a.size) for a in layers):
        scales = ", ".join(f"{_root_mean_square([layer]):.2g}" for layer in layers[:10])
        _refuse(name, f"The layers differ in scale: their {name} is {scales}.")
    return scale


def _flaw(layers: list[np.ndarray], law: str) -> str:
    """Say how some numbers differ from a sample of a centred law; "" if they do not."""
    values = np.concatenate([layer.ravel() for layer in layers])
    if values.size > 1 and np.ptp(values) == 0:
        return "are constant"
    positive = int(np.count_nonzero(values > 0))
    if stats.binomtest(positive, values.size).pvalue < SIGNIFICANCE:
        return f"are not centred on 0: {positive / values.size:.1%} are positive"
    standard = values / _root_mean_square([values])
    # The mean's z is bounded by the root of the size, so small samples pass.
    if stats.norm.sf(abs(standard.sum()) / math.sqrt(values.size)) < SIGNIFICANCE:
        return "are not centred on 0"
    cdf = stats.norm.cdf if law == "normal" else _uniform_cdf
    too_flat = law == "normal" and _evidence_for_uniform(values) > -math.log(SIGNIFICANCE)
    if too_flat or stats.ks_1samp(standard, cdf, method="asymp").pvalue < SIGNIFICANCE:
        return f"do not follow a {law} law"
    return ""


def _evidence_for_uniform(values: np.ndarray) -> float:
    """Return the log likelihood ratio of the best uniform law to the best normal one."""
    squares = values**2
    ratio = squares.size * math.log(math.pi * math.e / 2 * squares.mean() / squares.max()) / 2
    return ratio - 1  # a fitted bound flatters the uniform law by about one nat


def _uniform_cdf(x: np.ndarray) -> np.ndarray:
    """The distribution function of the centred uniform law of variance 1."""
    return np.clip(0.5 + x / math.sqrt(12), 0, 1)


def _dependence(matrix: np.ndarray) -> str:
    """Say how the entries of a matrix depend on each other; "" if they do not seem to."""
    vectors = matrix if len(matrix) <= matrix.shape[1] else matrix.T
    count, length = vectors.shape
    if count < 2:
        return ""
    norms = np.linalg.norm(vectors, axis=1)
    if not norms.all():
        return "have a row or column of zeros"
    # Between independent vectors, the length times a squared cosine is nearly χ² of one degree.
    cosines = (vectors @ vectors.T / np.outer(norms, norms))[np.triu_indices(count, 1)]
    chi_squared = length * (cosines @ cosines)
    if _is_unusual(chi_squared, cosines.size):
        return (
            "are orthogonal" if chi_squared < cosines.size else "are correlated, as after training"
        )
    for lengths in (np.linalg.norm(matrix, axis=axis) for axis in (0, 1)):
        if len(lengths) > 2 and np.ptp(lengths) < 1e-5 * lengths.mean():  # equal in float32
            return "are normalised to rows or columns of one length"
    return ""


def _are_default_biases(biases: list[np.ndarray], fan_ins: list[int]) -> bool:
    """Tell whether biases are as `nn.Linear` draws them: uniform within ±1/√fan_in."""
    scaled = [bias * math.sqrt(fan_in) for bias, fan_in in zip(biases, fan_ins, strict=True)]
    if any(abs(layer).max() > 1.01 or not layer.any() for layer in scaled):  # 1% for rounding
        return False
    groups = [*([layer] for layer in scaled), scaled]
    return not any(_flaw(group, "uniform") for group in groups) and not any(
        _is_unusual(3 * np.vdot(layer, layer), layer.size) for layer in scaled
    )
