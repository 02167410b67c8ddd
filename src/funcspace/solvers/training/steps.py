"""The compiled parts of training: steps of gradient descent, and scores on a batch."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from funcspace.errors import InputError
from funcspace.machines.activations.traits import Activation
from funcspace.solvers.training.model import MAX_UNROLLED, Model, Parameters
from funcspace.solvers.training.state import Settings

Metric = Callable[[Any, Any], Any]


@dataclasses.dataclass(frozen=True)
class Program:
    """All that compiled code depends on, but for the shapes of its arrays.

    Attributes:
        bits: For two classes on one output, the bit of each class.
    """

    model: Model
    settings: Settings
    classifies: bool
    bits: tuple[int, ...]
    metrics: tuple[tuple[str, Metric], ...]


@functools.lru_cache(maxsize=32)
def compiled(program: Program) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Return `_descend` and `_evaluate` for groups of runs."""
    options = {"xla_cpu_prefer_vector_width": 512} if jax.default_backend() == "cpu" else None

    def grouped(function: Callable[..., Any]) -> Callable[..., Any]:
        def on_group(own: Any, *shared: Any) -> Any:
            if len(own[0]["weights0"]) > 1:
                return jax.vmap(lambda run: function(program, *run, *shared))(own)
            # Products with an axis of runs are slower on a processor, even if its length is 1.
            result = function(program, *jax.tree.map(lambda array: array[0], own), *shared)
            return jax.tree.map(lambda array: array[None], result)

        return jax.jit(on_group, compiler_options=options)

    return grouped(_descend), grouped(_evaluate)


def _descend(
    program: Program, arrays: Parameters, batches: Any, rate: Any, x: Any, y: Any, span: Any
) -> tuple[Parameters, dict[str, Any], Any]:
    """Step through batches[first:last], where span = (first, last, steps of earlier epochs).

    Returns the new arrays, the summed scores, and the first batch that was not finite, or −1.
    """
    first, last, earlier = span

    def step(index: Any, carry: Any) -> Any:
        arrays, totals, failed = carry
        rows = batches[index]

        def mean_loss(trained: Parameters) -> tuple[Any, dict[str, Any]]:
            sums = _evaluate(program, arrays | trained, x, y, rows)
            return sums["loss"] / (rows >= 0).sum(), sums

        trained = {name: arrays[name] for name in program.model.trained}
        gradient, sums = jax.grad(mean_loss, has_aux=True)(trained)
        change, moments = _direction(program.settings, gradient, arrays, earlier + index)
        moved = {name: arrays[name] - rate * change[name] for name in trained}
        failed = jnp.where((failed < 0) & ~jnp.isfinite(sums["loss"]), index, failed)
        return arrays | moved | moments, jax.tree.map(jnp.add, totals, sums), failed

    names = ["loss", *["accuracy"] * program.classifies, *dict(program.metrics)]
    start = arrays, dict.fromkeys(names, jnp.float32(0)), jnp.int32(-1)
    arrays, totals, failed = jax.lax.fori_loop(first, last, step, start)
    # The last update, or Adam's squared gradient, can overflow while the loss is still finite.
    finite = jnp.stack([jnp.isfinite(array).all() for array in arrays.values()]).all()
    return arrays, totals, jnp.where((failed < 0) & ~finite, last - 1, failed)


def _direction(
    settings: Settings, gradient: Parameters, arrays: Parameters, steps: Any
) -> tuple[Parameters, Parameters]:
    """Return the change per unit of learning rate, and the optimiser's new moments."""
    if settings.clip is not None:
        norm = optax.tree.norm(gradient)
        # A norm that overflows would clip the gradient to 0, and hide the divergence.
        factor = jnp.where(jnp.isfinite(norm), jnp.minimum(1, settings.clip / norm), jnp.nan)
        gradient = {name: factor * part for name, part in gradient.items()}
    old = [{name: arrays[f"{kind}_{name}"] for name in gradient} for kind in settings.moments]
    new: Any = ()
    if settings.optimizer == "adam":
        adam = optax.scale_by_adam(b1=settings.momentum)
        gradient, (_, *new) = adam.update(gradient, optax.ScaleByAdamState(steps, *old))
    elif settings.momentum:
        gradient, new = optax.trace(settings.momentum).update(gradient, optax.TraceState(*old))
    pairs = zip(settings.moments, new, strict=True)
    return gradient, {f"{kind}_{name}": part[name] for kind, part in pairs for name in part}


def _evaluate(program: Program, arrays: Parameters, x: Any, y: Any, rows: Any) -> dict[str, Any]:
    """Return each score summed over some rows. Row −1 is padding."""
    real = rows >= 0
    rows = jnp.where(real, rows, rows[0])
    scores = _scores(program, _fields(program.model, arrays, x[rows]), y[rows])
    return {name: jnp.where(real, each, 0).sum(dtype=jnp.float32) for name, each in scores.items()}


def _scores(program: Program, fields: Any, y: Any) -> dict[str, Any]:
    """Return each row's loss, whether its class is right, and the user's metrics."""
    kind = program.settings.loss
    if kind == "logistic":
        bits = jnp.array(program.bits)[y]
        scores = {"loss": jax.nn.softplus((2 * bits - 1) * fields[:, 0])}
        scores["accuracy"] = (fields[:, 0] < 0) == bits
    elif program.classifies:
        hot = jax.nn.one_hot(y, fields.shape[1], dtype=fields.dtype)
        terms = (
            (fields - hot) ** 2 if kind == "squared_error" else -hot * jax.nn.log_softmax(fields)
        )
        scores = {"loss": terms.sum(axis=1), "accuracy": fields.argmax(axis=1) == y}
    else:
        scores = {"loss": ((fields - y) ** 2).sum(axis=1)}
    for name, metric in program.metrics:
        try:
            scores[name] = jnp.asarray(metric(fields, y)).reshape(len(fields))
        except (TypeError, ValueError, IndexError) as cause:
            raise InputError(
                f"The metric {name!r} must turn JAX arrays of outputs and targets into one number "
                f"a row, but: {str(cause).splitlines()[0]}"
            ) from cause
    return scores


def _fields(model: Model, arrays: Parameters, x: Any) -> Any:
    phi = _differentiable(model.network.phi)

    def layer(h: Any, draw: Any) -> Any:
        # A GPU would otherwise round the factors to 10 bits.
        h = jnp.dot(h, draw[0], precision="highest")
        return h if draw[1] is None else h + draw[1]

    def hidden(h: Any, draw: Any) -> tuple[Any, None]:
        return phi(layer(h, draw)), None

    h = x[:, arrays["copies"]] if "copies" in arrays else x
    for k, block in enumerate(model.blocks):
        draws = arrays[f"weights{k}"], arrays.get(f"biases{k}")
        first = jax.tree.map(lambda stack: stack[0], draws)
        if k == len(model.blocks) - 1:
            h = layer(h, first)
        elif block.draws > 1:
            h = jax.lax.scan(hidden, h, draws)[0]
        else:
            h = _repeated(functools.partial(hidden, draw=first), h, block.uses)
    return h


def _repeated(layer: Callable[[Any], Any], h: Any, times: int) -> Any:
    if times > MAX_UNROLLED:
        return jax.lax.scan(lambda h, _: layer(h), h, length=times)[0]
    for _ in range(times):
        h = layer(h)[0]
    return h


def _differentiable(phi: Activation) -> Callable[[Any], Any]:
    """Return the activation as a function that JAX can differentiate."""
    value, slope = phi.value, phi.slope
    if not phi.traits.compiled:
        try:
            jax.eval_shape(jax.grad(lambda h: phi.function(h).sum()), jnp.zeros((2, 2)))
        except Exception:  # it needs NumPy arrays, in whichever way
            value, slope = _on_host(value), _on_host(slope)
        else:
            return phi.function
    function = jax.custom_jvp(lambda h: value(h))
    function.defjvps(lambda change, _, h: change * slope(h))
    return function


def _on_host(function: Callable[[np.ndarray], np.ndarray]) -> Callable[[Any], Any]:
    def call(h: Any) -> np.ndarray:
        try:
            return function(np.asarray(h))
        except InputError:  # it is not finite here, so the run has diverged
            return np.full(h.shape, np.nan, h.dtype)

    return lambda h: jax.pure_callback(
        call, jax.ShapeDtypeStruct(h.shape, h.dtype), h, vmap_method="sequential"
    )
