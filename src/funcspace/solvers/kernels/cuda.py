"""Kernels on the GPU: one thread takes one pair of rows through all layers."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import cuda

import funcspace.machines.activations.cuda  # noqa: F401
from funcspace.errors import InputError
from funcspace.machines.activations.traits import Activation
from funcspace.runtime.compiled import inlined
from funcspace.runtime.cuda import gpu_kernel, launch
from funcspace.runtime.runner import Runner, spans
from funcspace.solvers.kernels import close_pairs
from funcspace.solvers.kernels.homogeneous import GAP, KINDS, entry, gaps_from_chord, step
from funcspace.solvers.kernels.layers import Layers
from funcspace.solvers.kernels.pairs import CLOSE, Pairs, chord, normalise_row
from funcspace.solvers.kernels.profile import evaluate, locate
from funcspace.solvers.kernels.smooth import closed_form, correlation

BAND_ROWS = 2048
BAND_PAIRS = 2**27
BAND_STEPS = 2e10  # pairs times layers between checks for Ctrl-C
# A warp covers 4 rows of 8, so its writes fill whole sectors on both sides of the diagonal.
BLOCK = (8, 16)


def normalise(rows: Any, weight: float, bias: float, directions: Any, lengths: Any) -> None:
    launch(_normalise, len(rows), rows, weight, bias, directions, lengths)


def fill(
    out: Any,
    phi: Activation,
    table: np.ndarray | None,
    pairs: Pairs,
    layers: Layers,
    depths: Sequence[int],
    kinds: Sequence[str],
    runner: Runner,
) -> None:
    """Fill `out`, of shape (kinds, depths, m, m2), with kernels or gaps; from the table, if any."""
    if not phi.traits.compiled:
        raise InputError(
            "device='cuda' takes the built-in activations only, because a Python function does "
            "not run on the card. Use device='cpu'."
        )
    xp, (m, m2), stops = runner.xp, pairs.shape, np.array(depths) - 1
    smooth, std = table is None and phi.traits.degree is None, xp.asarray(layers.std[stops])
    if table is not None:
        kernel, steps, given = _from_table, 1, (xp.asarray(table), pairs.directions)
    else:
        kernel, steps = _smooth if smooth else _angles, depths[-1] * (1 + 200 * phi.traits.costly)
        plan = ([KINDS[kind] for kind in kinds], stops, layers.g, layers.h)
        given = (phi, *map(xp.asarray, (*plan, layers.field if smooth else pairs.directions)))
    fragile, close = smooth and close_pairs.are_fragile(phi, layers), []
    height = max(1, min(BAND_ROWS, int(min(BAND_PAIRS, BAND_STEPS / steps) / m2)))

    def work(band: slice) -> None:
        tile = (band, slice(0, band.stop if pairs.symmetric else m2))
        rho = pairs.correlations(tile)
        if fragile:
            close.append(close_pairs.find(pairs, tile, rho))
        place = (band.start, pairs.offset)
        launch(kernel, rho.shape[::-1], out, rho, std, *place, *given, block=BLOCK)

    runner.each(work, spans(m, height), "kernel")
    if smooth:
        close_pairs.mend(out, phi, pairs, layers, depths, kinds, close, Runner(runner.threads))


@gpu_kernel
def _normalise(rows: Any, weight: float, bias: float, directions: Any, lengths: Any) -> None:
    i = cuda.grid(1)
    if i < len(rows):
        lengths[i] = normalise_row(rows[i], weight, bias, directions[i])


@cuda.jit(device=True)
def _pair(rho: Any, top: int, offset: int) -> tuple[int, int]:
    """Return this thread's row and column of the result; the row is −1 if it has no work."""
    j, row = cuda.grid(2)
    idle = row >= rho.shape[0] or j >= rho.shape[1] or (offset == 0 and j > top + row)
    return -1 if idle else top + row, j


@inlined
def _first_gap(rho: float, directions: Any, i: int, other: int) -> float:
    if abs(rho) <= 1 - CLOSE:
        return 1 - abs(rho)
    return 0.0 if i == other else chord(directions[i], directions[other], math.copysign(1.0, rho))


@inlined
def _put(matrix: Any, i: int, j: int, offset: int, value: float) -> None:
    matrix[i, j] = value
    if offset == 0:
        matrix[j, i] = value


@inlined
def _write(out: Any, kinds: Any, slot: int, place: Any, std: Any, state: Any) -> None:
    i, j, offset = place
    for k in range(len(kinds)):
        scale = 1.0 if kinds[k] == GAP else std[slot, i] * std[slot, offset + j]
        _put(out[k, slot], i, j, offset, scale * entry(kinds[k], state[0], state[1], state[2]))


@gpu_kernel
def _from_table(
    out: Any, rho: Any, std: Any, top: int, offset: int, table: Any, directions: Any
) -> None:
    i, j = _pair(rho, top, offset)
    if i < 0:
        return
    first = rho[i - top, j]
    piece, t = locate(first, _first_gap(first, directions, i, offset + j), table.shape[2] // 2)
    for slot in range(out.shape[1]):
        scale = std[slot, i] * std[slot, offset + j]
        for k in range(out.shape[0]):
            _put(out[k, slot], i, j, offset, scale * evaluate(table[k, slot], piece, t))


@gpu_kernel
def _angles(
    out: Any, rho: Any, std: Any, top: int, offset: int,
    phi: Any, kinds: Any, stops: Any, g: Any, h: Any, directions: Any,
) -> None:  # fmt: skip
    i, j = _pair(rho, top, offset)
    if i < 0:
        return
    tangent, other, start = rho[i - top, j], offset + j, 0
    d, e = gaps_from_chord(tangent, _first_gap(tangent, directions, i, other))
    for slot in range(len(stops)):
        for k in range(start, stops[slot]):
            d, e, carried = step(phi, d, e, g[k, i], h[k, i], g[k, other], h[k, other])
            tangent = (e - d) / 2 + carried * tangent
        start = stops[slot]
        _write(out, kinds, slot, (i, j, offset), std, (d, e, tangent))


@gpu_kernel
def _smooth(
    out: Any, rho: Any, std: Any, top: int, offset: int,
    phi: Any, kinds: Any, stops: Any, g: Any, h: Any, field: Any,
) -> None:  # fmt: skip
    i, j = _pair(rho, top, offset)
    if i < 0:
        return
    other, start = offset + j, 0
    now = tangent = 1.0 if i == other else correlation(rho[i - top, j], 1.0, 0.0)
    for slot in range(len(stops)):
        for k in range(start, stops[slot]):
            product, rate = closed_form(phi, now, field[k, i], field[k, other])
            both = g[k, i] * g[k, other]
            now = 1.0 if i == other else correlation(product, both, h[k, i] * h[k, other])
            tangent = now + both * rate * tangent
        start = stops[slot]
        _write(out, kinds, slot, (i, j, offset), std, (1 - now, 1 + now, tangent))
