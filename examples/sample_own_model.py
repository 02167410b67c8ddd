"""Count the functions of a model that funcspace cannot describe: a residual network in PyTorch."""

import torch
from torch import nn

import funcspace as fs


class Residual(nn.Module):
    def __init__(self, inputs, width):
        super().__init__()
        self.first = nn.Linear(inputs, width)
        self.block = nn.Sequential(nn.LayerNorm(width), nn.ReLU(), nn.Linear(width, width))
        self.readout = nn.Linear(width, 1)

    def forward(self, x):
        hidden = self.first(x)
        return self.readout(hidden + self.block(hidden))


def residual(rng, patterns):
    """Draw one model, seeded from `rng`, and return its outputs. A negative one is bit 1."""
    torch.manual_seed(rng.integers(2**63))
    return Residual(patterns.shape[1], 32)(torch.tensor(patterns, dtype=torch.float32))


counts = fs.sample(residual, 5, 2000, rng=0)
print(counts)
print("P(constant False) =", counts.probability("0"))
counts.plot_complexity().savefig("residual.png")
