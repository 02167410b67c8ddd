"""The input forms: what a machine's first layer sees of a pattern."""

import numpy as np

INPUT_FORMS = {
    "plain": "the inputs",
    "bias": "the inputs and a constant",
    "negated": "the inputs and their negations",
    "literals": "the inputs, their negations and both constants",
    "binary": "the inputs as 0/1 bits",
}


def input_vectors(form: str, rows: np.ndarray) -> np.ndarray:
    """Return what a network's first layer sees of each row of spins or real data."""
    if form == "plain":
        return rows
    if form == "binary":
        return (1 - rows) / 2
    one = np.ones_like(rows[:, :1])
    parts = {"bias": (rows, one), "negated": (rows, -rows), "literals": (rows, -rows, one, -one)}
    return np.hstack(parts[form])


def leaves(form: str, rows: np.ndarray) -> np.ndarray:
    """Return the bits that layer 0 can copy, with shape (leaves, patterns), for rows of spins."""
    vectors = input_vectors("plain" if form == "binary" else form, rows)
    return np.ascontiguousarray(vectors.T < 0, dtype=np.uint8)
