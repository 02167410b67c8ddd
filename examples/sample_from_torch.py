"""Describe a PyTorch MLP, then draw a million like it and compare them with infinite width."""

import torch
from torch import nn

import funcspace as fs

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(3, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 1))
for layer in model[::2]:
    nn.init.kaiming_normal_(layer.weight)
    nn.init.normal_(layer.bias, std=0.3)

network = fs.Network.from_torch(model)
print(network.describe())

counts = fs.sample(network, 3, 10**6, rng=0)
print(counts)
print("entropy:", counts.entropy, "nats")
print("KL divergence from infinite width:", counts.kl(), "nats")
