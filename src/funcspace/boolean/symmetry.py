"""Classes of functions that permuting and negating variables carry into one another."""

import dataclasses
import functools
from typing import Protocol

import numpy as np

from funcspace.boolean.patterns import bit_patterns, packed, unpacked

MAX_LISTED = 4  # up to this n, all 2^(2ⁿ) functions fit in an array


class FunctionClasses(Protocol):
    """A partition of the functions of n variables. A function's code is int(table, 2)."""

    @property
    def sizes(self) -> np.ndarray:
        """The number of functions in each class."""

    def locate(self, code: int) -> int:
        """Return the class of a function."""

    def members(self, index: int) -> np.ndarray:
        """Return the codes in a class, in ascending order."""


@dataclasses.dataclass(frozen=True)
class ListedClasses:
    """Classes given by a label for every code; a representative is its class's smallest code."""

    labels: np.ndarray
    representatives: np.ndarray
    sizes: np.ndarray

    def locate(self, code: int) -> int:
        return int(self.labels[code])

    def members(self, index: int) -> np.ndarray:
        return np.flatnonzero(self.labels == index)


def pattern_generators(n: int, *, negate_inputs: bool) -> list[np.ndarray]:
    """Return permutations of the 2ⁿ patterns that generate the group of input symmetries."""
    patterns = bit_patterns(n)
    moves = [np.roll(patterns, 1, axis=1), patterns[:, [*range(min(n, 2))[::-1], *range(2, n)]]]
    if negate_inputs:
        moves.append(patterns ^ (np.arange(n) == 0))
    return [packed(move) for move in moves]


@functools.cache
def symmetry_classes(n: int, *, negate_inputs: bool, negate_output: bool) -> ListedClasses:
    """Return the classes under permuting the n ≤ 4 variables, and the negations asked for."""
    codes = np.arange(2 ** (2**n))
    images = [_moved(order) for order in pattern_generators(n, negate_inputs=negate_inputs)]
    if negate_output:
        images.append(codes[::-1])
    smallest, before = codes, codes + 1
    while not np.array_equal(smallest, before):
        before = smallest
        for image in images:
            smallest = np.minimum(smallest, smallest[image])
        smallest = smallest[smallest]
    is_first = smallest == codes
    labels = (np.cumsum(is_first) - 1)[smallest]
    return ListedClasses(labels, codes[is_first], np.bincount(labels))


def _moved(order: np.ndarray) -> np.ndarray:
    """Return what becomes of every code when the patterns are reordered."""
    size = len(order)
    image = np.zeros(1, np.int64)
    for weight in packed(unpacked(1 << np.arange(size), size)[:, order]):
        image = np.concatenate([image, image + weight])
    return image
