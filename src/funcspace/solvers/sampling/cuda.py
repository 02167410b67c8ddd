"""Finite networks on the GPU, weight by weight.

A block of threads takes one network through all layers on a tile of patterns. Each thread holds
8 nodes × 4 patterns in registers. A weight is a hash of its layer's key and its place, so it is
never stored: other tiles, and the layers of a recurrent network, just draw it again.
"""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numba import cuda

import funcspace.machines.activations.cuda  # noqa: F401
from funcspace.errors import InputError
from funcspace.machines.inputs import input_vectors
from funcspace.machines.network import Network
from funcspace.numerics.elementary import like
from funcspace.numerics.products import padded
from funcspace.numerics.random import below, centred_pair, normal_pair, word
from funcspace.runtime.compiled import inlined
from funcspace.runtime.cuda import gpu_kernel, launch
from funcspace.runtime.device import cupy
from funcspace.runtime.memory import require_memory
from funcspace.solvers.sampling.patterns import Patterns, output_bit
from funcspace.solvers.sampling.plan import Plan, planned
from funcspace.solvers.sampling.scales import is_calm, rescaled

NODES, PATTERNS = 8, 4  # of one thread
MAX_THREADS, MAX_TILE = 256, 128
SHARED_BYTES = 48 * 1024
WEIGHT_BYTES = 2**13  # of the shared memory
SCRATCH_BYTES = 2**30
MAX_BLOCKS = 2**14
FIELD_BYTES = 2**29


class Shape(NamedTuple):
    """What a kernel is compiled for. Constant sizes let it keep its sums in registers.

    Attributes:
        tile, chunk, run: A block takes `tile` patterns through `chunk` nodes at once, drawing
            the weights from `run` states at a time.
        rows: Room for a layer's states, with the node that carries the biases.
        in_shared: Whether two layers' states fit in shared memory.
    """

    tile: int
    chunk: int
    run: int
    rows: int
    threads: int
    in_shared: bool
    single: bool

    @staticmethod
    def of(plan: Plan) -> "Shape":
        size = plan.inputs.itemsize
        tile = min(MAX_TILE, max(PATTERNS, 1 << (plan.patterns - 1).bit_length()))
        across = tile // PATTERNS
        groups = -(-int(plan.widths[1:].max()) // NODES)
        passes = -(-groups // min(MAX_THREADS // across, WEIGHT_BYTES // (4 * size * NODES)))
        chunk = NODES * -(-groups // passes)
        rows = padded(int(plan.widths.max()), NODES) + 1
        run = min(rows, WEIGHT_BYTES // (size * chunk))
        in_shared = (2 * rows * tile + run * chunk) * size <= SHARED_BYTES
        threads = padded(max(tile, across * chunk // NODES), 32)
        return Shape(tile, chunk, run, rows if in_shared else 1, threads, in_shared, size == 4)


@dataclasses.dataclass(frozen=True)
class CudaSampler:
    """A `Sampler` whose tables stay on the card."""

    network: Network
    patterns: Patterns
    plan: Plan
    method: str = "explicit weights on the GPU"

    @staticmethod
    def of(machine: Any, rows: np.ndarray) -> "CudaSampler":
        finite = (
            isinstance(machine, Network) and machine.depth and (machine.width or machine.depth == 1)
        )
        if not (finite and machine.phi.traits.compiled):
            raise InputError(
                "device='cuda' samples networks of finite width with a built-in activation. "
                "Use device='cpu' for this machine."
            )
        patterns = Patterns.of(machine, rows)
        plan = planned(machine, input_vectors(machine.inputs, patterns.rows))
        sampler = CudaSampler(machine, patterns, plan)
        what = f"One network of width {plan.widths.max():,}"
        require_memory(sampler._state_bytes, what, lambda free: "Use fewer nodes.", "cuda")
        return sampler

    @property
    def cost(self) -> float:
        weights = float((self.plan.widths[:-1] + 1.0) @ self.plan.widths[1:])
        return 1 + 1e-4 * (weights + 100) * (self.plan.patterns + 50)

    @property
    def length(self) -> int:
        return len(self.patterns.source)

    @property
    def free_bits(self) -> int:
        return self.plan.patterns

    @property
    def batch(self) -> int:
        """The draws whose fields are held at once."""
        return max(1, FIELD_BYTES // (self.plan.inputs[0].nbytes + self.length // 8))

    @property
    def _rows(self) -> int:
        return padded(int(self.plan.widths.max()), NODES) + 1

    @property
    def _state_bytes(self) -> int:
        return 2 * self._rows * Shape.of(self.plan).tile * self.plan.inputs.itemsize

    def draw(self, key: np.uint64, span: slice) -> Any:
        xp, plan, shape = cupy(), self.plan, Shape.of(self.plan)
        draws, kind = span.stop - span.start, plan.inputs.dtype
        fields = xp.empty((draws, plan.patterns), kind)
        blocks = min(draws * -(-plan.patterns // shape.tile), MAX_BLOCKS)
        if not shape.in_shared:
            blocks = min(blocks, max(1, SCRATCH_BYTES // self._state_bytes))
        scratch = xp.empty((1 if shape.in_shared else blocks, 2 * self._rows * shape.tile), kind)
        arrays = map(xp.asarray, (plan.inputs, plan.log_scales, plan.widths))
        rules = (plan.copies, plan.first_shared, plan.end_shared, plan.uniform)
        launch(
            _kernel(shape), blocks * shape.threads, self.network.phi, *arrays, rules, plan.window,
            plan.sigma_w, plan.sigma_b, key, span.start, scratch, fields, block=shape.threads,
        )  # fmt: skip
        tables = xp.empty((draws, -(-self.length // 64)), np.uint64)
        source, sign = xp.asarray(self.patterns.source), xp.asarray(self.patterns.sign)
        launch(_pack, tables.size, fields, source, sign, tables)
        return tables


@inlined
def _weight_pair(kind: Any, key: Any, state: Any, pair: Any, uniform: bool, single: bool) -> Any:
    """Return the weights, of variance 1, from one state to nodes 2 · pair and 2 · pair + 1."""
    place = (np.uint64(state) << np.uint64(30)) + np.uint64(pair)
    if uniform:
        return centred_pair(kind, word(key, 2 * place))
    x, y = normal_pair(key, place, single)
    return like(kind, x), like(kind, y)


@inlined
def _prepare(
    states: Any, first: Any, step: int, nodes: int, window: Any, gain: float, sigma_b: float,
    log_scale: float,
) -> float:  # fmt: skip
    """Give one pattern its bias node, rescale it if it has strayed, and return its next scale."""
    square, bias_node = like(states[0], 0), first + nodes * step
    for node in range(nodes):
        state = states[np.uint32(first + node * step)]
        square += state * state
    if is_calm(window, gain * gain * square + sigma_b * sigma_b, log_scale):
        states[bias_node] = sigma_b / gain
        return log_scale * window.large_power
    factor, states[bias_node], _, following = rescaled(
        window, np.float64(square), log_scale, gain, sigma_b
    )
    for place in range(first, bias_node, step):
        states[place] *= factor
    return following


@functools.cache
def _kernel(shape: Shape) -> Any:
    tile, chunk, run, rows, threads, in_shared, single = shape
    real, across, pairs = np.float32 if single else np.float64, tile // PATTERNS, chunk // 2
    room, drawn = 2 * rows * tile, run * chunk

    def networks(
        phi: Any, inputs: Any, log_scales: Any, widths: Any, rules: Any, window: Any,
        sigma_w: float, sigma_b: float, key: Any, start: int, scratch: Any, fields: Any,
    ) -> None:  # fmt: skip
        copies, first_shared, end_shared, uniform = rules
        weights = cuda.shared.array(drawn, real, alignment=16)  # so that four load as one
        own = cuda.shared.array(room, real, alignment=16)
        sums = cuda.local.array((NODES, PATTERNS), real)
        states = own if in_shared else scratch[cuda.blockIdx.x]
        half = rows * tile if in_shared else scratch.shape[1] // (2 * tile) * tile
        me, zero, tiles = np.uint32(cuda.threadIdx.x), real(0), -(-fields.shape[1] // tile)
        top, left = me // across * NODES, me % across * PATTERNS
        for job in range(cuda.blockIdx.x, len(fields) * tiles, cuda.gridDim.x):
            draw, pattern = job // tiles, min(job % tiles * tile + me, fields.shape[1] - 1)
            draw_key, log_scale = word(key, start + draw), log_scales[pattern]
            for node in range(widths[0] if me < tile else 0):
                row = (
                    below(word(word(draw_key, 0), node), len(inputs)) if copies else np.uint64(node)
                )
                states[np.uint32(node * tile + me)] = inputs[row, pattern]
            for layer in range(len(widths) - 1):
                source, target = layer % 2 * half, (layer + 1) % 2 * half
                nodes, width, last = widths[layer], widths[layer + 1], layer + 2 == len(widths)
                gain, inner = sigma_w / math.sqrt(nodes), nodes + (sigma_b > 0)
                shared = first_shared <= layer < end_shared
                layer_key = word(draw_key, (first_shared if shared else layer) + 1)
                if me < tile:
                    log_scale = _prepare(
                        states, source + me, tile, nodes, window, gain, sigma_b, log_scale
                    )
                output = zero
                for begin in range(0, inner if last else 0, drawn):
                    count = min(drawn, inner - begin)
                    for k in range(me, count, threads):
                        flat = uniform and begin + k < nodes
                        weights[k] = _weight_pair(zero, layer_key, begin + k, 0, flat, single)[0]
                    cuda.syncthreads()
                    for k in range(count if me < tile else 0):
                        place = np.uint32(source + (begin + k) * tile + me)
                        output += weights[np.uint32(k)] * states[place]
                    cuda.syncthreads()
                if last and me < tile:
                    fields[draw, pattern] = output
                for first in range(0, 0 if last else width, chunk):
                    working = top < chunk and first + top < width
                    for i in range(NODES):
                        for j in range(PATTERNS):
                            sums[i, j] = zero
                    for begin in range(0, inner, run):
                        count = min(run, inner - begin)
                        for slot in range(me, count * pairs, threads):
                            state = begin + np.uint32(slot) // np.uint32(pairs)
                            pair = first // 2 + np.uint32(slot) % np.uint32(pairs)
                            flat = uniform and state < nodes
                            x, y = _weight_pair(zero, layer_key, state, pair, flat, single)
                            weights[np.uint32(2 * slot)], weights[np.uint32(2 * slot + 1)] = x, y
                        cuda.syncthreads()
                        for k in range(count if working else 0):
                            w = np.uint64(k * chunk + top)
                            s = np.uint64(source + (begin + k) * tile + left)
                            for i in range(NODES):
                                for j in range(PATTERNS):
                                    sums[i, j] += (
                                        weights[w + np.uint64(i)] * states[s + np.uint64(j)]
                                    )
                        cuda.syncthreads()
                    if working:
                        s = np.uint64(target + (first + top) * tile + left)
                        for i in range(NODES):
                            for j in range(PATTERNS):
                                states[s + np.uint64(i * tile + j)] = phi.value(
                                    real(gain) * sums[i, j]
                                )
                cuda.syncthreads()

    return gpu_kernel(networks)


@gpu_kernel
def _pack(fields: Any, source: Any, sign: Any, tables: Any) -> None:
    draw, part = divmod(cuda.grid(1), tables.shape[1])
    if draw < len(tables):
        bits = np.uint64(0)
        for g in range(64 * part, min(64 * part + 64, len(source))):
            bits |= output_bit(fields[draw, source[g]], sign[g]) << np.uint64(g % 64)
        tables[draw, part] = bits
