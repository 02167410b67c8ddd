"""Finding equal rows, on the host or on the card."""

from typing import Any

import numpy as np

from funcspace.runtime.device import namespace, on_card
from funcspace.runtime.runner import spans


def distinct_rows(x: Any) -> tuple[Any, Any]:
    """Return where each distinct row first appears, and for every row its place among those."""
    xp = namespace(x)
    if on_card(x):
        leader = _first_copies(x)
    else:
        seen: dict[bytes, int] = {}  # adding 0 turns −0.0 into 0.0
        leader = np.array([seen.setdefault((row + 0).tobytes(), i) for i, row in enumerate(x)], int)
    return xp.unique(leader, return_inverse=True)


def _first_copies(x: Any) -> Any:
    """Match rows by a hash. One whose hash misleads, once in 2⁶⁴ pairs, stands for itself."""
    xp = namespace(x)
    factors = xp.asarray(np.random.default_rng(0).integers(2**64, size=x.shape[1], dtype=np.uint64))
    bands, hashes = spans(len(x), 8192), xp.empty(len(x), np.uint64)
    for band in bands:
        words = (x[band] + 0.0).view(np.uint64)
        hashes[band] = ((words ^ (words >> 32)) * (factors | 1)).sum(axis=1)
    _, first, group = xp.unique(hashes, return_index=True, return_inverse=True)
    leader = first[group]
    equal = xp.concatenate([(x[band] == x[leader[band]]).all(axis=1) for band in bands])
    return xp.where(equal, leader, xp.arange(len(x)))
