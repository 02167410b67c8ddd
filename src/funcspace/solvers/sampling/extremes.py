"""The states of patterns whose fields or activations lie beyond the range of floats.

Far in the tail of GELU or softplus every node of a narrow layer can underflow. The layer is not
silent, though: its largest states still decide the signs that follow. So such states are taken as
logarithms, which go on by the law that φ follows where its values end.
"""

import functools
from typing import NamedTuple

import numpy as np

from funcspace.machines.activations.probes import FIELDS
from funcspace.machines.activations.traits import Activation
from funcspace.solvers.sampling.scales import MAX_LOG_SCALE

LOG_RANGE = 650.0  # a field or a value with a logarithm beyond this is about to leave the floats
LOG_FAR = 400.0  # values that stop beyond this logarithm were stopped by floats, not by a kink
FITTED = 24  # the last probes, from which a law is found


class Law(NamedTuple):
    """Past `start`, log |φ| is a weighted sum of 1, log h, h and h², and φ has one sign."""

    start: float
    sign: float
    weights: np.ndarray

    def __call__(self, log_fields: np.ndarray) -> np.ndarray:
        return _terms(log_fields - self.start)[:, : len(self.weights)] @ self.weights


def scaled_states(
    phi: Activation, fields: np.ndarray, excess: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return φ(fields · exp(excess)) for patterns × nodes, as states of size 1 and log scales."""
    with np.errstate(all="ignore"):
        log_fields = np.log(abs(fields)) + excess[:, None]
        held = np.sign(fields) * np.exp(np.clip(log_fields, -LOG_RANGE, LOG_RANGE))
        held = np.where(excess[:, None] == 0, fields, held)
        values = phi.value(held) if phi.traits.compiled else phi.unchecked(held)
        logs, signs = np.log(abs(values)), np.sign(values)
        doubted = ~(abs(logs) < LOG_RANGE) | (abs(log_fields) > LOG_RANGE)
        for side, outward, law in _laws(phi):
            k = doubted & (side * fields > 0) & (outward * (log_fields - law.start) > 0)
            logs[k], signs[k] = law(log_fields[k]), law.sign
        if (broken := ~(logs < np.inf)).any():
            phi.value(held[broken])  # which refuses them
        largest = logs.max(axis=1)
        largest[largest == -np.inf] = 0
        states = signs * np.exp(logs - largest[:, None])
    return states, np.clip(largest, -MAX_LOG_SCALE, MAX_LOG_SCALE)


@functools.lru_cache(maxsize=32, typed=True)
def _laws(phi: Activation) -> list[tuple[int, int, Law]]:
    """Return (side of 0, 1 for large fields or −1 for small ones, law) where φ follows one."""
    fields = FIELDS if phi.traits.compiled else phi.probes.fields
    laws = []
    for side in (1, -1):
        values = phi.value(side * fields)
        logs = np.log(abs(values))
        usable = np.flatnonzero(abs(logs) < LOG_RANGE)
        for outward, last in ((1, usable[::-1][:FITTED]), (-1, usable[:FITTED])):
            if len(last) < FITTED or np.ptp(np.sign(values[last])):
                continue
            if fields[last[0]] in FIELDS[[0, -1]] or abs(logs[last[0]]) > LOG_FAR:
                law = _fitted(np.log(fields[last]), logs[last], np.sign(values[last[0]]), outward)
                laws += [(side, outward, law)] if law else []
    return laws


def _fitted(log_fields: np.ndarray, logs: np.ndarray, sign: float, outward: int) -> Law | None:
    """Return a power law, or else an exponential or Gaussian decay, if one fits."""
    terms = _terms(log_fields - log_fields[0])
    for count in (2, 3, 4) if outward > 0 and logs[0] < 0 else (2,):
        weights = np.linalg.lstsq(terms[:, :count], logs)[0]
        if abs(terms[:, :count] @ weights - logs).max() < 1e-4 and (count == 2 or weights[-1] < 0):
            if count == 2:  # a power's last digits would count at a logarithm of a million
                weights = np.array([logs[0], round(weights[1], 6)])
            return Law(log_fields[0], sign, weights)
    return None


def _terms(log_ratio: np.ndarray) -> np.ndarray:
    # Past a ratio of e¹⁰⁰ a decay needs only to keep the nodes in order.
    ratio = np.exp(np.minimum(log_ratio, 100)) * (1 + np.maximum(log_ratio - 100, 0))
    return np.stack([np.ones_like(ratio), log_ratio, ratio, ratio * ratio], axis=-1)
