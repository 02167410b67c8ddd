"""The number of phrases in the parsing of Lempel and Ziv (1976), for packed tables.

Each phrase is the shortest piece that cannot be copied from an earlier start. The copy may
overlap the phrase, and an unfinished last phrase counts.
"""

import numpy as np

from funcspace.numerics.lanes import aligned_zeros
from funcspace.runtime.compiled import compiled, inlined

LANES = 128  # tables parsed side by side
MAX_MASKED = 4096  # masks cost length² / 64 steps; the automaton is slower, but linear

_ZERO, _ONE, _TOP, _ALL = np.uint64(0), np.uint64(1), np.uint64(63), np.uint64(2**64 - 1)
_SWAPS = tuple(np.uint64((2**64 - 1) // (2 ** (2**k) + 1)) for k in range(6))


def phrase_counts(packed: np.ndarray, length: int, *, backward: bool = False) -> np.ndarray:
    """Return the phrases in each table of `length` bits, read from its start or its end."""
    counts = np.empty(len(packed), np.uint64)
    if length > MAX_MASKED:
        room = np.empty((2 * length + 2, 4), np.int32)
        for k, words in enumerate(packed):
            bits = np.unpackbits(words.view(np.uint8), count=length, bitorder="little")
            counts[k] = _by_automaton(bits[::-1].copy() if backward else bits, room)
    else:
        room = aligned_zeros((2 * packed.shape[1] + 5, LANES), np.uint64)
        _by_masks(packed, length, backward, room, counts)
    return counts


@inlined
def _reversed(word: np.uint64) -> np.uint64:
    for k in range(6):
        shift, mask = np.uint64(1 << k), _SWAPS[k]
        word = (word >> shift & mask) | (word & mask) << shift
    return word


@compiled
def _by_masks(
    packed: np.ndarray, length: int, backward: bool, room: np.ndarray, counts: np.ndarray
) -> None:
    """Keep a mask of the places at which an earlier copy of the current phrase ends."""
    words = packed.shape[1]
    flip, before, alive, total, carry = room[-1], room[-2], room[-3], room[-4], room[-5]
    start = 64 * words - length if backward else 0  # reversal brings the padding to the front
    for first in range(0, len(packed), LANES):
        lanes = min(LANES, len(packed) - first)
        for w in range(words):
            for k in range(lanes):
                word = packed[first + k, words - 1 - w if backward else w]
                room[w, k] = _reversed(word) if backward else word
                room[words + w, k] = alive[k] = total[k] = _ZERO
        for place in range(start, start + length):
            top, shift = place >> 6, np.uint64(place & 63)
            current = room[top]
            for k in range(lanes):
                flip[k] = (current[k] >> shift & _ONE) - _ONE
                before[k] = alive[k]
                total[k] += np.uint64(alive[k] == _ZERO)
                alive[k] = carry[k] = _ZERO
            for w in range(top + 1):
                earlier = (_ONE << shift) - _ONE if w == top else _ALL
                if w == 0:
                    earlier &= _ALL << np.uint64(start)
                table, ends = room[w], room[words + w]
                for k in range(lanes):
                    grown, carry[k] = ends[k] << _ONE | carry[k], ends[k] >> _TOP
                    matching = (earlier if before[k] == _ZERO else grown) & (table[k] ^ flip[k])
                    ends[k] = matching
                    alive[k] |= matching
        for k in range(lanes):
            counts[first + k] = total[k]


@compiled
def _by_automaton(bits: np.ndarray, states: np.ndarray) -> int:
    """Grow a suffix automaton, which knows the longest ending that has occurred before."""
    link, longest = 2, 3  # columns 0 and 1 are the transitions; state 0 is none and 1 the root
    for column in range(4):
        states[1, column] = 0
    last, used, phrases, matched = 1, 2, 0, 0
    for bit in bits:
        state, last, used = last, used, used + 1
        states[last, 0] = states[last, 1] = 0
        states[last, link], states[last, longest] = 1, states[state, longest] + 1
        while state and not states[state, bit]:
            states[state, bit] = last
            state = states[state, link]
        repeated = states[state, longest] + 1 if state else 0
        if state:
            states[last, link] = target = states[state, bit]
            if states[target, longest] != repeated:
                for column in range(3):
                    states[used, column] = states[target, column]
                states[used, longest] = repeated
                states[target, link] = states[last, link] = used
                while state and states[state, bit] == target:
                    states[state, bit] = used
                    state = states[state, link]
                used += 1
        phrases += matched == 0
        matched = matched + 1 if repeated > matched else 0
    return phrases
