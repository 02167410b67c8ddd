"""Finding equal rows."""

from typing import Any

import numpy as np


def distinct_rows(x: Any) -> tuple[Any, Any]:
    """Return where each distinct row first appears, and for every row its place among those."""
    seen: dict[bytes, int] = {}  # adding 0 turns −0.0 into 0.0
    leader = np.array([seen.setdefault((row + 0).tobytes(), i) for i, row in enumerate(x)], int)
    return np.unique(leader, return_inverse=True)
