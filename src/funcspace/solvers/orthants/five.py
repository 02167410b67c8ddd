"""The law of all 2³² functions of five variables.

Every class gets a first estimate, which gives the support, the entropy and the ranking. A class is
then refined to the error asked for when one of its functions is looked up.
"""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from funcspace.boolean.five import five_classes
from funcspace.boolean.patterns import packed, unpacked
from funcspace.boolean.symmetry import symmetry_classes
from funcspace.estimate import Estimate
from funcspace.machines.network import Network
from funcspace.runtime.effort import Effort
from funcspace.runtime.runner import Runner, spans
from funcspace.solvers.law import ClassLaw
from funcspace.solvers.orthants.distribution import class_law
from funcspace.solvers.orthants.feasibility import possible
from funcspace.solvers.orthants.field import Field, field_of_vectors
from funcspace.solvers.orthants.orthant import log_orthants
from funcspace.solvers.orthants.results import as_estimate, exact_results

FIRST_ERROR = 0.05
LIKELIEST = 500  # classes that are refined at once, since they head the ranking
BLOCK = 1024


@dataclasses.dataclass(frozen=True)
class RefinedLaw(ClassLaw):
    """A law whose table is rough, and which looks again at any class that is asked about."""

    error: float = 0.0
    refine: Callable[[int], Estimate] | None = None
    _refined: dict[int, Estimate] = dataclasses.field(default_factory=dict)

    def log_probability(self, bits: np.ndarray) -> Estimate:
        first = super().log_probability(bits)
        if first.stderr <= self.error or self.refine is None:
            return first
        index = self.classes.locate(int(packed(bits)))
        if index not in self._refined:
            self._refined[index] = self.refine(index)
        return self._refined[index]


def refined_law(network: Network, field: Field, effort: Effort) -> RefinedLaw:
    """Return the law, with `effort.error` on each function that is looked up."""
    classes, error = five_classes(), effort.error or FIRST_ERROR
    results = exact_results(len(classes.sizes))
    candidates = np.flatnonzero(_halves_possible(field, classes.representatives, effort))
    task = functools.partial(_estimate, field, max(error, FIRST_ERROR))
    blocks = [
        (classes.representatives[candidates[cut]], effort.part(0, cut.start))
        for cut in spans(len(candidates), BLOCK)
    ]
    results[candidates] = np.concatenate(list(effort.runner.map(task, blocks, "Classes")))
    likeliest = np.argsort(-results["value"], kind="stable")[:LIKELIEST]
    codes = classes.representatives[likeliest]
    results[likeliest] = log_orthants(
        field, unpacked(codes, 32), np.full(len(codes), error), effort.part(1)
    )
    law = class_law(network, field, classes, results)
    alone = dataclasses.replace(
        effort, runner=Runner(effort.runner.threads)
    )  # outlives any executor
    return RefinedLaw(
        **vars(law), error=error, refine=functools.partial(_refine, field, error, alone)
    )


def _halves_possible(field: Field, codes: np.ndarray, effort: Effort) -> np.ndarray:
    """Rule out at a glance the functions that are impossible on one half of the cube already."""
    half = field_of_vectors(field.factor[field.source[:16]])
    halves = symmetry_classes(4, negate_inputs=True, negate_output=True)
    signs = half.signs(unpacked(halves.representatives, 16))
    allowed = possible(half.factor, signs, effort.runner)[halves.labels]
    return allowed[codes >> 16] & allowed[codes & 0xFFFF]


def _estimate(field: Field, error: float, block: tuple[np.ndarray, Effort]) -> np.ndarray:
    codes, effort = block
    return log_orthants(field, unpacked(codes, 32), np.full(len(codes), error), effort, rough=True)


def _refine(field: Field, error: float, effort: Effort, index: int) -> Estimate:
    bits = unpacked(five_classes().representatives[[index]], 32)
    return as_estimate(log_orthants(field, bits, np.array([error]), effort.part(2, index))[0])
