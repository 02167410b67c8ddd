"""An upper bound on a kernel's rank in exact arithmetic, from the network's symmetries."""

import numpy as np

from funcspace.machines.inputs import input_vectors
from funcspace.machines.network import Network
from funcspace.numerics.distinct import distinct_rows


def is_perceptron(network: Network) -> bool:
    """Whether the output is affine in the input, as at depth 1 or with a linear activation."""
    return network.depth == 1 or network.phi.traits.powers == (1,)


def greatest_rank(network: Network, x: np.ndarray) -> int:
    """Return a rank that the kernel of the distinct rows x cannot exceed."""
    traits = network.phi.traits
    vectors = input_vectors("binary" if network.inputs == "binary" else "plain", x)
    biased = network.sigma_b > 0 or network.inputs in ("bias", "literals")
    if is_perceptron(network):
        varying = np.ptp(vectors, axis=0) > 0
        return min(len(x), int(varying.sum()) + bool(biased or vectors[0, ~varying].any()))
    if biased or not traits.compiled:
        return len(x)
    live = vectors[vectors.any(axis=1)]
    zero_rows = len(x) - len(live)
    if traits.degree is not None:  # positive multiples of a row have proportional fields
        on_axis = np.count_nonzero(live, axis=1) == 1  # where that needs no inexact division
        live = np.where(on_axis[:, None], np.sign(live), live)
        live = live[distinct_rows(live)[0]]
    leading = live[np.arange(len(live)), (live != 0).argmax(axis=1)]
    lines = len(distinct_rows(live * np.sign(leading)[:, None])[0])
    if traits.odd or traits.powers == "even":  # x and −x have one field, up to its sign
        return lines + zero_rows * (traits.degree == 0)
    if traits.powers == "even and 1" and network.depth == 2:  # f(x) − f(−x) is linear
        return min(len(live), lines + x.shape[1])
    return len(live)
