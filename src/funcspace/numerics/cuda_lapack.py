"""The calls of `lapack` for CuPy arrays, and the one loop of `cholesky` that is not such a call."""

import math
from typing import Any

import numpy as np
from numba import cuda

from funcspace.runtime.cuda import gpu_kernel, launch
from funcspace.runtime.device import cupy

THREADS = 1024


def gemm(c: Any, a: Any, b: Any, alpha: float, beta: float = 1.0) -> None:
    product = a @ b
    product *= alpha
    if beta:
        product += c if beta == 1 else beta * c
    c[...] = product


def syrk(c: Any, a: Any, alpha: float, beta: float = 1.0) -> None:
    whole = c.copy()
    gemm(whole, a, a.T, alpha, beta)
    _set_lower(c, whole)


def trsm(lower: Any, rows: Any, *, transposed: bool = False) -> None:
    from cupyx.scipy.linalg import solve_triangular

    rows[...] = solve_triangular(lower, rows.T, trans=int(transposed), lower=True).T


def potrf(a: Any) -> bool:
    import cupyx

    try:
        with cupyx.errstate(linalg="raise"):
            lower = cupy().linalg.cholesky(a)
    except np.linalg.LinAlgError:
        return False
    _set_lower(a, lower)
    return bool((lower.diagonal() > 0).all())


def _set_lower(target: Any, source: Any) -> None:
    cupy().copyto(target, source, where=cupy().tri(len(target), dtype=bool))


def fill_panel(panel: Any, a: Any, left: Any, floor: Any, pivots: Any, rank: int) -> int:
    """Put the next columns of a pivoted factor into the rows of `panel`; return how many."""
    count = cupy().zeros(1, np.int64)
    launch(_fill_panel, THREADS, panel, a, left, floor, pivots, rank, count, block=THREADS)
    return int(count[0])


@gpu_kernel
def _fill_panel(
    panel: Any, a: Any, left: Any, floor: Any, pivots: Any, rank: int, count: Any
) -> None:
    # One block does it all, since its threads can wait for each other at every pivot.
    best = cuda.shared.array(THREADS, np.float64)
    where = cuda.shared.array(THREADS, np.int32)
    me, threads = cuda.threadIdx.x, cuda.blockDim.x
    for k in range(len(panel)):
        best[me], where[me] = 0.0, -1
        for i in range(me, len(a), threads):
            if left[i] > floor[i] and left[i] > best[me]:
                best[me], where[me] = left[i], i
        half = threads // 2
        while half:
            cuda.syncthreads()
            if me < half and best[me + half] > best[me]:
                best[me], where[me] = best[me + half], where[me + half]
            half //= 2
        cuda.syncthreads()
        pivot, root = where[0], math.sqrt(best[0])
        if pivot < 0:
            return
        for i in range(me, len(a), threads):
            entry = a[max(i, pivot), min(i, pivot)]
            for earlier in range(k):
                entry -= panel[earlier, pivot] * panel[earlier, i]
            # An earlier pivot has nothing left, and is marked so by minus infinity.
            entry = root if i == pivot else (0.0 if left[i] == -math.inf else entry / root)
            panel[k, i] = entry
            left[i] = -math.inf if i == pivot else left[i] - entry * entry
        if me == 0:
            pivots[rank + k], count[0] = pivot, k + 1
        cuda.syncthreads()
