"""The entropy of the distribution over whole functions."""

from funcspace.estimate import Estimate
from funcspace.machines.circuit import Circuit
from funcspace.runtime.effort import Effort
from funcspace.solvers.circuits.distribution import distributions


def entropies(circuit: Circuit, n: int, depths: list[int], effort: Effort) -> list[Estimate]:
    return [law.entropy for law in distributions(circuit, n, depths, effort)]
