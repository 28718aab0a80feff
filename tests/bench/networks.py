"""Other kinds of network that physicists use, for the benchmark."""

import torch
from torch import nn

from workloads import Input, Workload, mlp


class Recurrent(nn.Module):
    def __init__(self, kind, features, width):
        super().__init__()
        self.layer, self.head = kind(features, width, batch_first=True), mlp([width, width, 3])

    def forward(self, x):
        return self.head(self.layer(x)[0][:, -1])


class Flow(nn.Module):
    def __init__(self):
        super().__init__()
        self.couplings = nn.ModuleList(mlp([4, 32, 32, 8], nn.SiLU) for _ in range(8))

    def forward(self, x):
        for coupling in self.couplings:
            kept, changed = x.chunk(2, 1)
            scale, shift = coupling(kept).chunk(2, 1)
            x = torch.cat([changed * scale.tanh().exp() + shift, kept], 1)
        return x


class Interactions(nn.Module):
    def __init__(self, nodes=16):
        super().__init__()
        self.edges, self.nodes = mlp([16, 32, 16]), mlp([24, 32, 8])
        self.register_buffer("pairs", torch.cartesian_prod(*[torch.arange(nodes)] * 2).T.clone())

    def forward(self, x):
        messages = self.edges(torch.cat([x[:, self.pairs[0]], x[:, self.pairs[1]]], 2))
        return self.nodes(torch.cat([x, messages.unflatten(1, (x.shape[1], -1)).mean(2)], 2)).mean(
            1
        )


class Experts(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate = nn.Linear(20, 6)
        self.experts = nn.ModuleList(mlp([20, 48, 4], nn.Mish) for _ in range(6))

    def forward(self, x):
        return (
            torch.stack([e(x) for e in self.experts], 2) * self.gate(x).softmax(1)[:, None]
        ).sum(2)


def pooled(convolution, pool, widths, flat):
    stages = [(convolution(a, b, 5), nn.ReLU(), pool(2)) for a, b in widths]
    return nn.Sequential(*(m for stage in stages for m in stage), nn.Flatten(), mlp([flat, 64, 2]))


def on_rows(make, events, **spec):
    return Workload(make, (Input(**spec),), (4,), events, exact=True)


NETWORKS = {
    "LSTM of 100, 25 steps": on_rows(lambda: Recurrent(nn.LSTM, 8, 100), 250, shape=(25, 8)),
    "GRU of 32, 20 steps": on_rows(lambda: Recurrent(nn.GRU, 6, 32), 2000, shape=(20, 6)),
    "normalising flow": on_rows(Flow, 10000, features=8),
    "interaction network": on_rows(Interactions, 500, shape=(16, 8)),
    "mixture of experts": on_rows(Experts, 10000, features=20),
    "waveform CNN": on_rows(
        lambda: pooled(nn.Conv1d, nn.MaxPool1d, [(1, 16), (16, 32)], 32 * 61), 500, shape=(1, 256)
    ),
    "jet image CNN": on_rows(
        lambda: pooled(nn.Conv2d, nn.MaxPool2d, [(1, 8), (8, 16)], 400), 500, shape=(1, 33, 33)
    ),
}
