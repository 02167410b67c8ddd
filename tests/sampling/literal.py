"""Machines simulated exactly as they are defined, and a test of whether two samples agree."""

import collections

import numpy as np
from scipy import stats

import funcspace as fs
from funcspace.boolean.patterns import spin_patterns
from funcspace.machines.inputs import input_vectors, leaves

SIGNIFICANCE = 1e-5


def network_fields(network, rows, draws, rng):
    """Return every layer's fields, each as draws × nodes × patterns."""
    vectors = input_vectors(network.inputs, rows).T
    widths = [*network.hidden_widths, 1]
    states = np.broadcast_to(vectors, (draws, *vectors.shape))
    if network.random_first_layer:
        first = network.width if np.ndim(network.width) == 0 else widths[0]
        states = vectors[rng.integers(len(vectors), size=(draws, first))]
    shared, layers = None, []
    for layer, width in enumerate(widths):
        shape = (draws, width, states.shape[1])
        weights = rng.normal(size=shape)
        if network.weights == "uniform":
            weights = rng.uniform(-np.sqrt(3), np.sqrt(3), shape)
        biases = rng.normal(size=(draws, width, 1))
        is_square = layer > 0 or network.random_first_layer
        is_own_readout = network.recurrent == "hidden" and layer == len(widths) - 1
        if network.recurrent and is_square and not is_own_readout:
            shared = shared or (weights, biases)
            weights, biases = shared[0][:, :width], shared[1][:, :width]
        layers.append(
            network.sigma_w / np.sqrt(shape[2]) * weights @ states + network.sigma_b * biases
        )
        states = network.phi.value(layers[-1])
    return layers


def circuit_bits(circuit, rows, draws, rng):
    shape, each = (draws, circuit.width), np.arange(draws)[:, None]
    bits = rng.choice(leaves(circuit.inputs, rows), shape)
    gates, shares = zip(*circuit.mixture, strict=True)
    for layer in range(circuit.depth):
        if layer == 0 or not circuit.recurrent:
            wires = rng.integers(circuit.width, size=(10, *shape))
            chosen = rng.choice(len(gates), shape, p=np.array(shares, float))
            flips = rng.random((*shape, 1)) < circuit.flip
        below, bits = bits.astype(int), np.zeros_like(bits)
        for number, gate in enumerate(gates):
            entry = sum(below[each, wires[j]] << (gate.n - 1 - j) for j in range(gate.n))
            bits[chosen == number] = gate.bits[entry][chosen == number]
        bits ^= flips ^ (rng.random(bits.shape) < circuit.noise)
    return bits[:, 0]


def literal_counts(machine, rows, draws, seed=0):
    rng = np.random.default_rng(seed)
    rows = spin_patterns(rows) if np.ndim(rows) == 0 else np.asarray(rows, float)
    if isinstance(machine, fs.Circuit):
        bits = circuit_bits(machine, rows, draws, rng)
    else:
        bits = network_fields(machine, rows, draws, rng)[-1][:, 0] < 0
    text = (bits + np.uint8(ord("0"))).astype(np.uint8, order="C").view(f"S{len(rows)}")
    return collections.Counter(table.decode() for table in text.ravel().tolist())


def agree(first, second):
    """Tell whether two samples pass a chi-square test, with the rare functions pooled."""
    first, second = dict(first.items()), dict(second.items())
    table = np.array([[first.get(f, 0), second.get(f, 0)] for f in first.keys() | second.keys()])
    rare = table.sum(axis=1) * table.sum(axis=0).min() < 10 * table.sum()
    table = np.vstack([table[~rare], table[rare].sum(axis=0)])
    table = table[table.any(axis=1)]
    assert len(table) > 1, "the samples are too thin to compare"
    return stats.chi2_contingency(table).pvalue > SIGNIFICANCE


def on_patterns(counts, kept):
    """Return the counts of what the functions give on a few patterns."""
    found = collections.Counter()
    for table, count in counts.items():
        found["".join(table[g] for g in kept)] += count
    return found
