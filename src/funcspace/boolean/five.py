"""The 616,126 classes of functions of five variables, under permutations and all negations.

A symmetry brings one of the ten faces of the cube to the front, then moves both halves of the
table by one of the 768 symmetries of four variables.
"""

import dataclasses
import functools
import itertools

import numpy as np

from funcspace.boolean.patterns import bit_patterns, packed, unpacked
from funcspace.boolean.symmetry import symmetry_classes
from funcspace.runtime.compiled import compiled

GROUP = 7680


@dataclasses.dataclass(frozen=True)
class FiveClasses:
    """Classes given by their smallest codes, in ascending order."""

    representatives: np.ndarray
    sizes: np.ndarray

    def locate(self, code: int) -> int:
        return int(np.searchsorted(self.representatives, _images(code).min()))

    def members(self, index: int) -> np.ndarray:
        return np.unique(_images(int(self.representatives[index])))


@functools.cache
def five_classes() -> FiveClasses:
    """Find the classes. The front half of a smallest code is itself the smallest of its class."""
    halves = symmetry_classes(4, negate_inputs=True, negate_output=True)
    smallest = halves.representatives[halves.labels]
    codes, sizes = [], []
    for front in halves.representatives:
        fixing = np.zeros(2**16, np.int64)
        _count_fixing(front, smallest, *_tables(), fixing)
        codes.append(front << 16 | np.flatnonzero(fixing))
        sizes.append(GROUP // fixing[fixing > 0])
    return FiveClasses(np.concatenate(codes), np.concatenate(sizes))


@functools.cache
def _tables() -> tuple[np.ndarray, np.ndarray]:
    """Return what each byte of a code becomes: on each face, and under each move of a half."""
    five, four = bit_patterns(5), bit_patterns(4)
    faces = [
        packed(np.roll(five ^ (np.arange(5) == 0) * side, turn, axis=1))
        for turn, side in itertools.product(range(5), range(2))
    ]
    moves = [
        packed(four[:, order] ^ flips)
        for order in itertools.permutations(range(4))
        for flips in four
    ]
    half = _byte_images(np.array(moves))
    negated = half ^ np.array([0xFFFF, 0])[:, None, None]
    return _byte_images(np.array(faces)), np.concatenate([half, negated], axis=2).astype(np.uint16)


def _byte_images(orders: np.ndarray) -> np.ndarray:
    """Return images[byte, value, order]; a reordered code is the XOR of its bytes' images."""
    size = orders.shape[1]
    weights = (1 << size - 1 - np.argsort(orders, axis=1)).T[::-1].reshape(-1, 8, len(orders))
    return unpacked(np.arange(256), 8)[:, ::-1].astype(np.int64) @ weights


def _images(code: int) -> np.ndarray:
    faces, moves = _tables()
    turned = np.bitwise_xor.reduce([faces[k, code >> 8 * k & 255] for k in range(4)])
    front, back = (moves[0, h & 255] ^ moves[1, h >> 8] for h in (turned >> 16, turned & 0xFFFF))
    return (front.astype(np.int64) << 16 | back).ravel()


@compiled
def _count_fixing(
    front: int, smallest: np.ndarray, faces: np.ndarray, moves: np.ndarray, fixing: np.ndarray
) -> None:
    """For each back half, count the symmetries that fix the code; 0 if one makes it smaller."""
    for back in range(2**16):
        count = 0
        for face in range(10):
            code = faces[0, back & 255, face] ^ faces[1, back >> 8, face]
            code ^= faces[2, front & 255, face] ^ faces[3, front >> 8, face]
            if smallest[code >> 16] < front:
                count = 0
                break
            if smallest[code >> 16] == front:
                a, b = moves[0, code >> 16 & 255], moves[1, code >> 24]
                c, d = moves[0, code & 255], moves[1, code >> 8 & 255]
                below = 0
                for move in range(len(a)):
                    same, moved = a[move] ^ b[move] == front, c[move] ^ d[move]
                    below += same & (moved < back)
                    count += same & (moved == back)
                if below:
                    count = 0
                    break
        fixing[back] = count
