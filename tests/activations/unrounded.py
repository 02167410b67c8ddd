"""Finite networks simulated so that rounding cannot touch them, with no code of funcspace's."""

import collections

import numpy as np
from scipy import special

FARTHEST = 600.0  # the log of the largest field that is formed as a float

# log |φ(h)| and the sign of φ(h), from h and log |h|.
IN_LOGS = {
    "gelu": lambda h, log_h: (log_h + special.log_ndtr(np.maximum(h, -1e100)), np.sign(h)),
    "silu": lambda h, log_h: (log_h + special.log_expit(h), np.sign(h)),
    "softplus": lambda h, log_h: (
        np.where(h < -30, h, np.where(h > 30, log_h, np.log(np.logaddexp(0, h)))),
        np.ones_like(h),
    ),
    "elu": lambda h, log_h: (
        np.where(h > -1e-20, log_h, np.log(-np.expm1(-abs(h)))),
        np.sign(h),
    ),
    "tanh": lambda h, log_h: (np.where(log_h < -50, log_h, np.log(np.tanh(abs(h)))), np.sign(h)),
    "square": lambda h, log_h: (2 * log_h, np.ones_like(h)),
}


def _counted(bits):
    return collections.Counter("".join(row) for row in np.where(bits, "1", "0"))


def counts_in_logs(name, depth, width, sigma_w, rows, draws, seed=0):
    """Count the functions of a network without biases, each pattern with a log scale of its own."""
    rng = np.random.default_rng(seed)
    states = np.broadcast_to(np.transpose(rows), (draws, *np.shape(rows)[::-1]))
    log_scale = np.zeros((draws, 1, len(rows)))
    for layer in range(depth):
        weights = rng.normal(size=(draws, width, states.shape[1]))
        sums = sigma_w / np.sqrt(states.shape[1]) * weights @ states
        if layer == depth - 1:
            break
        with np.errstate(all="ignore"):
            log_h = np.log(abs(sums)) + log_scale
            h = np.sign(sums) * np.exp(np.clip(log_h, -FARTHEST, FARTHEST))
            logs, signs = IN_LOGS[name](h, log_h)
        log_scale = logs.max(axis=1, keepdims=True)
        states = signs * np.exp(logs - log_scale)
        log_scale = np.clip(log_scale, -1e8, 1e8)
    return _counted(sums[:, 0] < 0)


def tanh_counts_of_a_pair(depth, width, sigma_w, sigma_b, row, step, draws, seed=0):
    """Count a tanh network's functions on row and row + step, carrying their difference."""
    rng = np.random.default_rng(seed)
    pair = np.broadcast_to(np.transpose([row, step]), (draws, len(row), 2))
    for layer in range(depth):
        weights = rng.normal(size=(draws, width, pair.shape[1]))
        h, change = np.moveaxis(sigma_w / np.sqrt(pair.shape[1]) * weights @ pair, 2, 0)
        h = h + sigma_b * rng.normal(size=h.shape)
        if layer == depth - 1:
            break
        with np.errstate(all="ignore"):
            exact = np.sinh(change) / np.cosh(h) / np.cosh(h + change)
        change = np.where(abs(change) < 1, exact, np.tanh(h + change) - np.tanh(h))
        pair = np.stack([np.tanh(h), change], axis=2)
    return _counted(np.c_[h[:, 0], h[:, 0] + change[:, 0]] < 0)
