"""The recursion as it is written down, on dictionaries of exact or very precise numbers."""

import collections
import itertools
from fractions import Fraction

import mpmath
import numpy as np

import funcspace as fs

INPUTS = ("plain", "bias", "negated", "literals")
PRECISE = mpmath.MPContext()
PRECISE.dps = 150


def precise(fraction):
    return PRECISE.mpf(fraction.numerator) / fraction.denominator


def all_rows(n):
    return list(itertools.product((0, 1), repeat=n))


def leaf_law(inputs, rows, number=Fraction):
    variables = list(zip(*rows, strict=True))
    found = variables + [(0,) * len(rows)] * (inputs in ("bias", "literals"))
    if inputs in ("negated", "literals"):
        found += [tuple(1 - bit for bit in leaf) for leaf in found]
    counts = collections.Counter(found)
    return {leaf: number(Fraction(count, len(found))) for leaf, count in counts.items()}


def next_law(circuit, law, number=Fraction):
    following = collections.defaultdict(int)
    for gate, share in circuit.mixture:
        for inputs in itertools.product(law, repeat=gate.n):
            chance = number(share)
            for table in inputs:
                chance *= law[table]
            columns = zip(*inputs, strict=True)
            following[tuple(int(gate.table[int("".join(map(str, c)), 2)]) for c in columns)] += (
                chance
            )
    size = len(next(iter(law)))
    faults = [(circuit.flip, range(size))] + [(circuit.noise, [g]) for g in range(size)]
    for chance, places in faults:
        chance, before = Fraction(repr(chance)), following
        following = collections.defaultdict(int)
        for table, p in before.items():
            following[table] += p * number(1 - chance)
            following[tuple(bit ^ (g in places) for g, bit in enumerate(table))] += p * number(
                chance
            )
        following = {table: p for table, p in following.items() if p}
    total = sum(following.values())
    return {table: p / total for table, p in following.items()}


def log_law(circuit, rows):
    """Return the log probability of each possible string of outputs on rows of bits."""
    law = leaf_law(circuit.inputs, rows, precise)
    for _ in range(circuit.depth):
        law = next_law(circuit, law, precise)
    return {"".join(map(str, table)): float(PRECISE.log(p)) for table, p in law.items()}


def all_tables(size):
    return ["".join(bits) for bits in itertools.product("01", repeat=size)]


def random_circuit(rng, depth, most_inputs=3):
    """Return a mixture of one or two random gates, with or without faults."""
    sizes = 2 ** rng.integers(1, most_inputs + 1, rng.integers(1, 3))
    gates = {"".join(map(str, rng.integers(0, 2, size))): rng.integers(1, 9) / 10 for size in sizes}
    noise, flip = rng.choice([0, 0, 0, 0.03, 0.7, 1], 2)
    return fs.Circuit(gates, depth, inputs=str(rng.choice(INPUTS)), noise=noise, flip=flip)


def assert_logs(estimates, truths):
    assert all(estimate.kind == "exact" for estimate in estimates)
    np.testing.assert_allclose([e.value for e in estimates], truths, rtol=1e-12, atol=1e-11)
