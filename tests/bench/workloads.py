"""The benchmark's models, with seeded random weights."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import nn


def mlp(widths, activation=nn.ReLU, last=False):
    layers = []
    for a, b in pairwise(widths):
        layers += [nn.Linear(a, b), activation()]
    return nn.Sequential(*(layers if last else layers[:-1]))


class Jets(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = mlp([16, 64, 32, 32, 5])

    def forward(self, x):
        return self.net(x).softmax(1)


class Tracks(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.randn(17) * 0.3)
        self.register_buffer("std", torch.rand(17) + 0.5)
        blocks = [(nn.Linear(n, 64), nn.LayerNorm(64), nn.ReLU()) for n in (17, 64, 64, 64)]
        self.net = nn.Sequential(*(layer for block in blocks for layer in block), nn.Linear(64, 1))

    def forward(self, x):
        return self.net((x.log().clamp(-5, 5) - self.mean) / self.std).sigmoid()


class Wide(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = mlp([3, 32, 64, 256, 64, 32], nn.ELU, last=True)
        self.value = nn.Linear(32, 1)
        self.classes = nn.Linear(32, 3)

    def forward(self, x):
        h = self.body(x)
        return self.value(h), self.classes(h).softmax(1)


class Sets(nn.Module):
    def __init__(self):
        super().__init__()
        self.phi = mlp([8, 64, 64, 32], last=True)
        self.rho = mlp([32, 64, 3])

    def forward(self, x):
        return self.rho(self.phi(x).sum(0, keepdim=True)).softmax(1)


@dataclass(frozen=True)
class Workload:
    make: type
    features: int
    mean_rows: int
    events: int  # about a tenth of a second's worth
    rowwise: bool = True

    def model(self):
        torch.manual_seed(1)
        return self.make().eval()


WORKLOADS = {
    "jets": Workload(Jets, 16, 6, 60000),
    "tracks": Workload(Tracks, 17, 1000, 150),
    "wide": Workload(Wide, 3, 35, 1500),
    "sets": Workload(Sets, 8, 50, 3000, rowwise=False),
}
