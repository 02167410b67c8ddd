"""Two-class labels, however a user writes them."""

from typing import Any

import numpy as np

from funcspace.boolean.patterns import output_bits
from funcspace.errors import InputError, shown


def two_class_bits(labels: Any) -> np.ndarray:
    """Return labels as bits. Of two words, the later in sorted order is bit 1."""
    typed = isinstance(labels, np.ndarray) and labels.dtype.kind in "biuf"
    values = labels if typed else np.asarray(labels, dtype=object)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values.reshape(-1)  # indexing would leave an np.matrix its two axes
    if typed:  # the type tells more than the values do
        return output_bits("Two-class labels", values)
    if values.ndim != 1 or not all(isinstance(label, str) for label in values):
        return output_bits("Two-class labels", values.tolist())
    classes, bits = np.unique(values, return_inverse=True)
    if len(classes) > 2:
        raise InputError(f"The labels must have two classes, got {shown(classes.tolist())}.")
    return bits.astype(np.uint8)
