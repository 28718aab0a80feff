"""The benchmark's models, with seeded random weights."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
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


class Hits(nn.Module):
    def __init__(self):
        super().__init__()
        self.tracks = mlp([3, 16, 16], last=True)
        self.hits = mlp([3, 16, 16], last=True)
        self.head = mlp([32, 16, 1])

    def forward(self, tracks, hits, index):
        own, of_hits = self.tracks(tracks), self.hits(hits)
        if torch.onnx.is_in_onnx_export():  # whose index_add cannot repeat an index
            pooled = torch.zeros_like(own).scatter_add(0, index[:, None].expand(-1, 16), of_hits)
        else:
            pooled = torch.zeros_like(own).index_add(0, index, of_hits)
        return self.head(torch.cat([own, pooled], 1))


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Linear(8, 64)
        options = {"activation": "gelu", "batch_first": True, "norm_first": True}
        self.layers = nn.Sequential(
            *(nn.TransformerEncoderLayer(64, 4, 128, **options) for _ in range(2))
        )
        self.head = nn.Linear(64, 1)

    def forward(self, x):
        return self.head(self.layers(self.embed(x)[None])[0])


def normalised(convolution, kind=nn.BatchNorm2d):
    norm = kind(convolution.out_channels)
    norm.running_mean.normal_(0, 0.1)
    norm.running_var.uniform_(0.5, 1.5)
    return nn.Sequential(convolution, norm)


def conv3x3(a, b, stride=1):
    return normalised(nn.Conv2d(a, b, 3, stride, 1, bias=False))


class Residual(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.net = nn.Sequential(conv3x3(width, width), nn.ReLU(), conv3x3(width, width))

    def forward(self, x):
        return (x + self.net(x)).relu()


class Images(nn.Module):
    def __init__(self):
        super().__init__()
        first = [conv3x3(3, 16), nn.ReLU(), Residual(16), Residual(16)]
        second = [conv3x3(16, 32, 2), nn.ReLU(), Residual(32), Residual(32)]
        head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 10), nn.Softmax(1)]
        self.net = nn.Sequential(*first, *second, *head)

    def forward(self, x):
        return self.net(x)


class EdgeConv(nn.Module):
    NEIGHBOURS = 16

    def __init__(self, a, b):
        super().__init__()
        layers = [(normalised(nn.Conv2d(n, b, 1, bias=False)), nn.ReLU()) for n in (2 * a, b, b)]
        self.net = nn.Sequential(*(layer for pair in layers for layer in pair))
        self.shortcut = normalised(nn.Conv1d(a, b, 1, bias=False), nn.BatchNorm1d)

    def forward(self, points, x):
        squares = (points * points).sum(1, keepdim=True)
        nearness = 2 * points.transpose(1, 2) @ points - squares - squares.transpose(1, 2)
        nearest = nearness.topk(self.NEIGHBOURS + 1)[1][:, :, 1:]
        _, channels, n = x.shape
        index = nearest.reshape(-1, 1, n * self.NEIGHBOURS).expand(-1, channels, -1)
        others = x.gather(2, index).reshape(-1, channels, n, self.NEIGHBOURS)
        own = x[..., None].expand(-1, -1, -1, self.NEIGHBOURS)
        return (self.net(torch.cat([own, others - own], 1)).mean(3) + self.shortcut(x)).relu()


class Cloud(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(EdgeConv(a, b) for a, b in pairwise([7, 64, 128, 256]))
        self.head = mlp([256, 256, 10])

    def forward(self, x, mask):
        x = x * mask
        points = x[:, :2]
        for block in self.blocks:
            points = x = block(points + (1 - mask) * 1e3, x) * mask
        return self.head(x.sum(2) / mask.sum(2)).softmax(1)


@dataclass(frozen=True)
class Input:
    """A list of `features`, or else one column whose elements have `shape`."""

    features: int = 0
    shape: tuple = ()
    collection: int = 0
    kind: str = "real"  # or "index", into collection 0, or "mask"


@dataclass(frozen=True)
class Workload:
    make: Callable[[], nn.Module]
    inputs: tuple
    mean_rows: tuple  # by collection
    events: int  # about a tenth of a second's worth
    rowwise: bool = True
    per_event: bool = False  # its output; otherwise that has the rows of collection 0
    exact: bool = False  # every event has the mean number of rows

    def model(self):
        torch.manual_seed(1)
        return self.make().eval()

    def counts(self):
        """By collection, the rows of each event. Some events are empty."""
        if self.exact:
            return [np.full(self.events, mean) for mean in self.mean_rows]
        random = np.random.default_rng(2)
        counts = [random.poisson(mean, self.events) for mean in self.mean_rows]
        kept = (random.random(self.events) > 0.02) & (counts[0] > 0)
        return [count * kept for count in counts]

    def tensors(self, counts):
        """Each input, for all those events."""
        random = torch.Generator().manual_seed(3)
        return [_values(spec, counts, random) for spec in self.inputs]


def _values(spec, counts, random):
    rows = int(counts[spec.collection].sum())
    if spec.kind == "index":
        parents = torch.tensor(np.repeat(counts[0], counts[spec.collection]))
        return (torch.rand(rows, generator=random) * parents).long()
    if spec.kind == "mask":
        slots = spec.shape[-1]
        filled = torch.randint(20, slots + 1, (rows, 1, 1), generator=random)
        return (torch.arange(slots) < filled).float()
    return torch.rand(rows, *(spec.shape or [spec.features]), generator=random) * 2 + 0.01


HITS = (Input(3), Input(3, collection=1), Input(collection=1, kind="index"))
WORKLOADS = {
    "jets": Workload(Jets, (Input(16),), (6,), 20000),
    "tracks": Workload(Tracks, (Input(17),), (1000,), 100),
    "wide": Workload(Wide, (Input(3),), (35,), 1500),
    "sets": Workload(Sets, (Input(8),), (50,), 3000, rowwise=False, per_event=True),
    "hits": Workload(Hits, HITS, (35, 140), 3000, rowwise=False),
    "attention": Workload(Attention, (Input(8),), (50,), 300, rowwise=False),
    "images": Workload(Images, (Input(shape=(3, 9, 9)),), (35,), 50),
    "cloud": Workload(Cloud, (Input(shape=(7, 48)), Input(shape=(1, 48), kind="mask")), (4,), 8),
}


def random_mlp(seed):
    """A label and a workload: widths from 7 to 1,024, and 1 to 100,000 rows in all."""
    random = np.random.default_rng(100 + seed)
    widths = [
        round(np.exp(random.uniform(np.log(7), np.log(1024)))) for _ in range(random.integers(3, 6))
    ]
    activation = [nn.ReLU, nn.Tanh, nn.GELU, nn.SiLU, nn.ELU, nn.LeakyReLU][seed % 6]
    rows = round(10 ** (5 * (seed % 12) / 11))
    events = max(1, rows // 25)
    workload = Workload(
        lambda: mlp(widths, activation), (Input(widths[0]),), (rows // events,), events, exact=True
    )
    return f"{'-'.join(map(str, widths))} {activation.__name__}", workload
