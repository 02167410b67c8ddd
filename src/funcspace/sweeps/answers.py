"""The questions that can be swept, and what a sweep keeps of each one's answer."""

import dataclasses
import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

import funcspace as fs
from funcspace import checks
from funcspace.data.targets import Targets
from funcspace.errors import InputError
from funcspace.estimate import Estimate

# Variables by name. Each is a number, a word, or {"dims": names, "data": array}.
Answer = dict[str, Any]

SET_BY_SWEEP = ("depths", "rng", "threads", "executor")
LEFT_OUT = ("metrics", "checkpoint", "layer_kernels", "keep_partial")
MAX_TOP = 10_000
# The dimensions of a `value` that is an array.
INNER_AXES = {"spectrum": ["degree"], "overlaps": ["distance"], "kernel": ["row", "column"]}
INNER_AXES["predict"] = ["row", "output"]


@dataclasses.dataclass(frozen=True)
class Question:
    """How a sweep asks the public function of the same name.

    Attributes:
        quantity: What `value` is, in words.
        summary: Turns the function's result into an answer. Its other arguments join the
            function's own in a spec.
        from_data: Gives the arguments that a data file fills.
    """

    name: str
    quantity: str
    summary: Callable[..., Answer]
    from_data: Callable[[Any], dict[str, Any]] | None = None

    @property
    def function(self) -> Callable[..., Any]:
        return getattr(fs, self.name)

    @functools.cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        """Those of the function, after the machine."""
        return dict(list(inspect.signature(self.function).parameters.items())[1:])

    @functools.cached_property
    def views(self) -> list[str]:
        """The arguments of the summary, which change no block."""
        return list(inspect.signature(self.summary).parameters)[1:]

    @property
    def arguments(self) -> list[str]:
        own = [name for name in self.parameters if name not in SET_BY_SWEEP + LEFT_OUT]
        return own + self.views

    @property
    def required(self) -> list[str]:
        return [name for name, p in self.parameters.items() if p.default is p.empty]


def _estimate(found: Estimate, **more: Any) -> Answer:
    fields = {field.name: getattr(found, field.name) for field in dataclasses.fields(Estimate)}
    return {name: item for name, item in fields.items() if item is not None} | more


def _exact(value: Any, method: str, **more: Any) -> Answer:
    return _estimate(Estimate.exact(0, method), value=value, **more)


def _along(data: Any, *dims: str) -> dict[str, Any]:
    return {"dims": list(dims), "data": np.asarray(data)}


def _size(count: int | None) -> float:
    """Return a count as a float, since it may be as large as 2^(2^n)."""
    return math.nan if count is None else float(count) if count < 10**308 else math.inf


def _likeliest(pairs: list[tuple[str, Estimate]]) -> Answer:
    answer = {
        "function": _along(np.array([table for table, _ in pairs], str), "rank"),
        "probability": _along([p.value for _, p in pairs], "rank"),
        "probability_stderr": _along([p.stderr for _, p in pairs], "rank"),
    }
    if any(p.is_range for _, p in pairs):
        lower, upper = zip(*(_ends(p) for _, p in pairs), strict=True)
        answer["probability_lower"] = _along(lower, "rank")
        answer["probability_upper"] = _along(upper, "rank")
    return answer


def _ends(found: Estimate) -> tuple[float, float]:
    return found.span() if found.is_range else (math.nan, math.nan)


def _distribution(law: Any, f: Any = None, top: int = 10) -> Answer:
    pairs = law.top(checks.integer("top", top, 0, MAX_TOP))
    found = law.entropy if f is None else law[f]
    answer = _estimate(found, support=_size(law.support), **_likeliest(pairs))
    return answer | {"converged": found.converged and law.converged}


def _sample(counts: Any, f: Any = None, top: int = 10) -> Answer:
    if counts.interrupted:
        raise InputError(f"The counts filled the memory after {counts.draws:,} draws. Draw fewer.")
    likeliest = counts.top(checks.integer("top", top, 0, MAX_TOP))
    pairs = [(table, counts.probability(table)) for table, _ in likeliest]
    found = counts.entropy if f is None else counts.probability(f)
    return _estimate(found, distinct=len(counts), **_likeliest(pairs))


def _limit(limit: Any) -> Answer:
    from funcspace.questions.limit import FIGURES

    unknown = Estimate.exact(math.nan, "fixed points", "the entropy is not known")
    figures = {name: value for name in FIGURES if (value := getattr(limit, name)) is not None}
    return _estimate(
        limit.entropy or unknown, limit_kind=limit.kind, support=_size(limit.support), **figures
    )


def _evidence(found: Any) -> Answer:
    names = ("mean_energy", "mean_energy_stderr")
    return _estimate(found, **{name: float(getattr(found, name)) for name in names})


def _bound(found: Any) -> Answer:
    log_p = found.log_probability
    answer = _estimate(found, log_probability=log_p.value)
    if log_p.is_range:
        answer["log_probability_lower"], answer["log_probability_upper"] = log_p.span()
    return answer


def _tune(found: Any) -> Answer:
    fitted = {name: getattr(found.machine, name) for name in ("sigma_w", "sigma_b")}
    fitted |= {} if found.beta is None else {"beta": found.beta}
    return _estimate(found.evidence, **{f"fitted_{name}": float(v) for name, v in fitted.items()})


def _rank(ranking: Any) -> Answer:
    return _tune(ranking[0]) | {"measure": ranking.measure}


def _predict(found: Any, y_test: Any = None) -> Answer:
    answer = {name: getattr(found, name) for name in ("method", "kind", "note", "converged")}
    answer["fitted_beta"] = float(found.beta)
    if found.leave_one_out:
        answer["leave_one_out_error"] = found.leave_one_out.error
    if y_test is not None or not len(found.mean):
        error = found.leave_one_out.error if y_test is None else found.test_error(y_test)
        return {"value": error, "stderr": 0.0 if found.kind == "exact" else math.nan} | answer
    dims = ("row", "output")[: found.mean.ndim]
    arrays = {"value": found.mean, "stderr": found.mean_stderr, "variance": found.variance}
    return {name: _along(a, *dims) for name, a in arrays.items() if a is not None} | answer


def _train(found: Any) -> Answer:
    scores = {name: found.score(name) for name in found.history}
    more = {name: score.value for name, score in scores.items()}
    more |= {f"{name}_stderr": score.stderr for name, score in scores.items()}
    return _estimate(scores.get("test_loss", scores["loss"]), diverged=len(found.diverged), **more)


def _kernel(matrix: np.ndarray) -> Answer:
    return _exact(_along(matrix, *("which", "row", "column")[-matrix.ndim :]), "kernel recursion")


def _spectrum(found: Any) -> Answer:
    weights = _along(found.weights, "degree")
    return _exact(weights, "kernel on the hypercube", mean_degree=found.mean_degree)


def _overlaps(found: Any) -> Answer:
    return _exact(_along(found.by_distance[-1], "distance"), "overlap recursion")


def _supervised(data: Any) -> dict[str, Any]:
    return {"x": data.x, "y": data.y}


def _with_test_rows(data: Any) -> dict[str, Any]:
    is_regression = data.y is None or Targets.checked(data.y, len(data.x)).classes is None
    task = "regression" if is_regression else "classification"
    return _supervised(data) | {"x_test": data.x_test, "y_test": data.y_test, "task": task}


def _numeric(data: Any) -> dict[str, Any]:
    return {"x": data.x, "y": None if data.y is None else data.numeric_y()}


_ENTROPY = "entropy (nats)"
QUESTIONS = {
    question.name: question
    for question in (
        Question("entropy", _ENTROPY, lambda found: _estimate(found)),
        Question("distribution", _ENTROPY, _distribution),
        Question("sample", _ENTROPY, _sample, lambda data: {"x": data.x}),
        Question("limit", _ENTROPY, _limit),
        Question(
            "log_probability",
            "log probability",
            lambda found: _estimate(found),
            lambda data: {"x": data.x, "f": data.y},
        ),
        Question("evidence", "log evidence", _evidence, _numeric),
        Question("bound", "bound on the test error", _bound, _supervised),
        Question("rank", "log evidence", _rank, _supervised),
        Question("tune", "log evidence", _tune, _supervised),
        Question("predict", "prediction error", _predict, _with_test_rows),
        Question("train", "loss", _train, _with_test_rows),
        Question("kernel", "kernel", _kernel, lambda data: {"x": data.x}),
        Question("spectrum", "share of the variance", _spectrum),
        Question("overlaps", "mean overlap", _overlaps),
    )
}


def quantity(question: Question, given: set[str]) -> str:
    """Return what `value` is, given the names of the arguments."""
    if "f" in question.views and "f" in given:
        return "probability"
    if "x_test" in given and "y_test" in question.views and "y_test" not in given:
        return "predicted mean"
    return "test loss" if question.name == "train" and "y_test" in given else question.quantity
