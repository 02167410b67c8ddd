"""Two-class labels, however a user writes them."""

from typing import Any

import numpy as np

from funcspace.boolean.patterns import output_bits
from funcspace.errors import InputError, shown


def two_class_bits(labels: Any) -> np.ndarray:
    """Return labels as bits. Of two words, the later in sorted order is bit 1."""
    values = np.asarray(labels, dtype=object)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1 or not all(isinstance(label, str) for label in values):
        return output_bits("Two-class labels", values.tolist())
    classes, bits = np.unique(values, return_inverse=True)
    if len(classes) > 2:
        raise InputError(f"The labels must have two classes, got {shown(classes.tolist())}.")
    return bits.astype(np.uint8)
