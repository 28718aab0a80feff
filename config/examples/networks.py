"""Saves the models of the example jobs in the working directory. Their weights are random."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

import beamlet


def mlp(*widths: int) -> nn.Sequential:
    """With weights large enough to spread the scores."""
    layers: list[nn.Module] = []
    for i in range(len(widths) - 1):
        layer = nn.Linear(widths[i], widths[i + 1])
        nn.init.normal_(layer.weight, std=1.5 / widths[i] ** 0.5)
        layers += [nn.Tanh(), layer] if layers else [layer]
    return nn.Sequential(*layers)


class Classifier(nn.Module):
    """Gives probabilities: of each class, or with one output, of the signal."""

    def __init__(self, *widths: int) -> None:
        super().__init__()
        self.net = mlp(*widths).append(nn.Softmax(1) if widths[-1] > 1 else nn.Sigmoid())

    def forward(self, x: Tensor) -> Tensor:
        scores: Tensor = self.net(x)
        return scores


class ParticleNet(nn.Module):
    """One edge convolution over each constituent's four nearest neighbours."""

    def __init__(self) -> None:
        super().__init__()
        self.edge = nn.Sequential(nn.Conv2d(6, 8, 1), nn.BatchNorm2d(8), nn.ReLU())
        self.head = mlp(8, 3)

    def forward(self, points: Tensor, features: Tensor, mask: Tensor) -> Tensor:
        points = points + (1 - mask) * 1e3
        features = features * mask
        distance = (points.unsqueeze(3) - points.unsqueeze(2)).square().sum(1)
        nearest = distance.topk(4, largest=False)[1].flatten(1).unsqueeze(1)
        others = features.gather(2, nearest.expand(-1, 3, -1)).unflatten(2, [-1, 4])
        own = features.unsqueeze(3).expand_as(others)
        x = self.edge(torch.cat([own, others - own], 1)).mean(3) * mask
        return torch.softmax(self.head(x.sum(2) / mask.sum(2).clamp(min=1)), 1)


class Edges(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.node, self.edge = mlp(3, 8), mlp(16, 8, 1)

    def forward(self, hits: Tensor, edge_index: Tensor) -> Tensor:
        inner, outer = edge_index[0], edge_index[1]
        x = self.node(hits)
        x = x.index_add(0, outer, x[inner].tanh())
        return torch.sigmoid(self.edge(torch.cat([x[inner], x[outer]], 1)))


class Masked(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.net = mlp(2, 8, 1)

    def forward(self, x: Tensor, mask: Tensor, temperature: Tensor) -> Tensor:
        logits = self.net(x).squeeze(2) / temperature
        return torch.softmax(logits.masked_fill(mask == 0, -1e9), 1)


class Heads(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body, self.flavour, self.correction = mlp(3, 16, 8), mlp(8, 3), mlp(8, 1)

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        x = self.body(x)
        return {"correction": self.correction(x), "flavour": self.flavour(x).softmax(1)}


def images() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(3, 4, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), mlp(36, 4), nn.Softmax(1)
    )


# How each is made, and one event's inputs.
MODELS: dict[str, tuple[Callable[[], nn.Module], tuple[Tensor, ...]]] = {
    "tagger.pt2": (lambda: Classifier(4, 16, 2), (torch.rand(5, 4),)),
    "fold_0.pt2": (lambda: Classifier(7, 16, 1), (torch.rand(1, 7),)),
    "fold_1.pt2": (lambda: Classifier(7, 16, 1), (torch.rand(1, 7),)),
    "particlenet.pt": (ParticleNet, ()),
    "selector.pt2": (lambda: Classifier(4, 16, 1), (torch.rand(5, 4),)),
    "edges.pt2": (Edges, (torch.rand(5, 3), torch.zeros(2, 7, dtype=torch.int64))),
    "images.pt2": (images, (torch.rand(5, 3, 9, 9),)),
    "masked.pt2": (
        Masked,
        (torch.rand(1, 6, 2), torch.ones(1, 6, dtype=torch.uint8), torch.tensor(1.0)),
    ),
    "heads.pt2": (Heads, (torch.rand(5, 3),)),
}


def build(name: str) -> nn.Module:
    torch.manual_seed(sum(name.encode()))
    return MODELS[name][0]().eval()


def save(name: str) -> None:
    if name.endswith(".pt"):
        torch.jit.script(build(name)).save(name)
        return
    any_size = torch.export.Dim.AUTO
    shapes = ({0: any_size}, {1: any_size}) if name == "edges.pt2" else None
    beamlet.export(build(name), MODELS[name][1], name, dynamic_shapes=shapes, aot=[])


if __name__ == "__main__":
    for model in MODELS:
        save(model)
