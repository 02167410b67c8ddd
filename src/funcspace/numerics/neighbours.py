"""Nearly equal rows, found for the work of one sort."""

import numpy as np

SKETCH = 4  # random directions that a distance is judged along
REACH = 3  # how many places apart a very close pair may land in the sorted order


def close_pairs(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return pairs of rows i and j, and roughly how far apart they are over their size.

    Any pair that is far closer than the usual distance between neighbours is among them.
    """
    directions = np.random.default_rng(0).standard_normal((rows.shape[1], SKETCH))
    sketch = np.einsum("ij,jk->ik", rows / (abs(rows).max(initial=0) or 1), directions)
    order = np.argsort(sketch[:, 0], kind="stable")
    i = np.concatenate([order[:-lag] for lag in range(1, REACH + 1)])
    j = np.concatenate([order[lag:] for lag in range(1, REACH + 1)])
    size = np.maximum(abs(sketch[j]).max(axis=1), 1e-300)
    return i, j, abs(sketch[i] - sketch[j]).max(axis=1) / size
