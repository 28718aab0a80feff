"""The proof that a model is row-wise, as `beamlet inspect` reports it."""

import random

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim

from models import Model

W = torch.linspace(-1, 1, 16).view(4, 4)
PICKS = torch.tensor([3, 0, 0, 1])


def through_view(x):
    y = x.clone()
    y[:, 0].sub_(y.mean())
    return y


def into_slice(x):
    y = torch.zeros(x.shape[0], 4)
    y[:, 1:3] = x[:, :2]
    return y


def attention(q):
    return F.scaled_dot_product_attention(q, q, q)


# Each takes [rows, 4] to [rows, 4].
ROW_WISE = {
    "arithmetic": lambda x: torch.where(x > 0, x.sin(), x * W[0]).clamp(-1, 2),
    "product": lambda x: x @ W,
    "transposed_product": lambda x: (W @ x.t()).t(),
    "softmax": lambda x: x.softmax(-1),
    "transposed_sum": lambda x: x + x.t().sum(0)[:, None],
    "norm": lambda x: F.layer_norm(x, [4]) + F.normalize(x),
    "batch_norm": lambda x: F.batch_norm(x, W[0], W[3], training=False),
    "pieces": lambda x: torch.cat(x.chunk(2, 1)[::-1], 1),
    "stack": lambda x: torch.stack(x.unbind(1)).flip(0).t(),
    "merged_rows": lambda x: x.reshape(-1, 2).cumsum(1).reshape(x.shape[0], 4),
    "picks": lambda x: x[:, PICKS] + x.index_select(1, PICKS),
    "table": lambda x: W[(x[:, 0] > 0).long()] + F.embedding((x[:, 1] > 0).long(), W),
    "sort": lambda x: x.gather(1, x.argsort(1)) + x.topk(1).values,
    "image": lambda x: F.conv2d(x.reshape(-1, 1, 2, 2), W[:3, :3][None, None], padding=1).flatten(
        1
    ),
    "attention": lambda x: attention(x.reshape(-1, 1, 2, 2)).flatten(1),
    "einsum": lambda x: torch.einsum("bi,ij->bj", x, W),
    "token": lambda x: x + W[:1].expand(x.shape[0], 4) + W[1:2].repeat(x.shape[0], 1),
    "rows_inside": lambda x: x.t().reshape(-1, 1).exp().reshape(4, -1).t(),
    "pad": lambda x: F.pad(x, (1, 0))[:, :4],
    "into_slice": into_slice,
}
MIXING = {
    "mean": lambda x: x - x.mean(0),
    "softmax_of_rows": lambda x: x.softmax(0),
    "transposed_softmax": lambda x: x.t().softmax(-1).t(),
    "cumsum": lambda x: x.cumsum(-2),
    "flip": lambda x: x.flip(0),
    "roll": lambda x: x.roll(1),
    "sort_rows": lambda x: x.sort(0).values,
    "first_row": lambda x: x - x[0],
    "count": lambda x: x / x.shape[0],
    "count_as_fill": lambda x: x + torch.full((x.shape[0], 1), x.shape[0]),
    "place": lambda x: x + torch.arange(x.shape[0])[:, None],
    "scramble": lambda x: x.reshape(4, -1).t(),
    "two_orders": lambda x: (x.t().reshape(-1) + x.reshape(-1)).reshape(-1, 4),
    "tile": lambda x: x.repeat(2, 1).reshape(-1, 2, 4).sum(1),
    "stacked_rows": lambda x: torch.stack([x, 2 * x]).reshape(-1, 2, 4).sum(1),
    "gram": lambda x: x @ (x.t() @ x),
    "einsum_of_rows": lambda x: torch.einsum("bi,cj->bj", x, x),
    "attention_of_rows": lambda x: attention(x[None])[0],
    "channels": lambda x: F.conv1d(x.t(), W[..., None].repeat(1, 1, 3), padding=1).t(),
    "statistics": lambda x: F.batch_norm(x, None, None, training=True),
    "rows_by_value": lambda x: x[(x[:, 0] > 0).long()],
    "gather_rows": lambda x: x.gather(0, (x > 0).long()),
    "through_view": through_view,
}


def verdict(cli, model, example=None):
    example = (torch.randn(9, 4),) if example is None else example
    program = torch.export.export(model, example, dynamic_shapes=[{0: Dim.AUTO} for _ in example])
    found = set()
    for form in (program, program.run_decompositions({})):
        torch.export.save(form, cli.folder / "graph.pt2")
        found.add("; row-wise" in cli("inspect", "graph.pt2").stdout)
    return found


def splits_freely(function):
    x = torch.randn(12, 4, generator=torch.Generator().manual_seed(0))
    parts = torch.cat([function(part) for part in x.split([5, 3, 4])])
    return torch.allclose(function(x), parts, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", ROW_WISE | MIXING)
def test_each_operator(cli, name):
    function = (ROW_WISE | MIXING)[name]
    assert splits_freely(function) == (name in ROW_WISE)
    assert verdict(cli, Model(lambda _, x: function(x))) == {name in ROW_WISE}


@pytest.mark.parametrize("seed", range(12))
def test_random_chains(cli, seed):
    chance = random.Random(seed)
    names = chance.choices(list(ROW_WISE), k=4) + chance.choices(list(MIXING), k=seed % 2)
    chance.shuffle(names)

    def chain(x):
        for name in names:
            x = (ROW_WISE | MIXING)[name](x).tanh() + x
        return x

    assert verdict(cli, Model(lambda _, x: chain(x))) == {splits_freely(chain)}, names


def test_common_layers(cli):
    encoder = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    assert verdict(cli, encoder.eval(), (torch.randn(9, 5, 8),)) == {True}
    image = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(True), nn.MaxPool2d(2))
    image.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(), nn.Linear(4, 2)])
    assert verdict(cli, image.eval(), (torch.randn(9, 3, 9, 9),)) == {True}
    encoder.self_attn.batch_first = False
    assert verdict(cli, encoder, (torch.randn(9, 5, 8),)) == {False}
