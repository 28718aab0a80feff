"""Seeded random graphs equal eager, whatever is fused, proved row-wise or lifted in them."""

import os
import random

import pytest
import torch
import torch.nn.functional as F

from graphs import (
    DEVICES,
    Case,
    assert_close,
    expected_of,
    module_for,
    run_modules,
    save_events,
    save_graph,
)

SEEDS = range(int(os.environ.get("BEAMLET_RANDOM_GRAPHS", "40")))


def steps(chance):
    """Functions from two tensors of [rows, 4, 6] to one, with fresh weights."""
    w, square, v = torch.randn(6, 6) / 3, torch.randn(4, 4) / 2, torch.randn(6)
    kernel, joined = torch.randn(4, 4, 3) / 4, torch.randn(6, 12) / 4
    dim, picks = chance.randrange(1, 3), torch.randint(6, (6,))

    def in_place(a, b):
        y = a * 1
        view = y.transpose(1, 2)[:, 1:4]
        view += b.transpose(1, 2)[:, :3]
        return y.relu_()

    rowwise = [
        lambda a, _: F.linear(a, w, v),
        lambda a, _: F.linear(a, w),
        lambda a, _: square @ a,
        lambda a, _: F.conv1d(a, kernel, square[0], padding=1),
        lambda a, b: F.linear(torch.cat([a, b - a], 2), joined),
        lambda a, _: a.relu(),
        lambda a, _: a.tanh(),
        lambda a, _: a * v / 2 - v,
        lambda a, _: F.batch_norm(a, square[0], square[1].abs() + 1, square[2], square[3]),
        lambda a, b: a + b,
        lambda a, b: a - b.sigmoid(),
        lambda a, b: a * b.sin(),
        lambda a, b: a @ b.mT.tanh() @ b.tanh() / 8,
        lambda a, _: F.layer_norm(a + torch.arange(6), [6], v, v, eps=0.1),
        lambda a, _: a.softmax(dim),
        lambda a, b: a - b.mean(dim, keepdim=True),
        lambda a, _: a.transpose(1, 2).reshape(-1, 4, 6),
        lambda a, _: a.flip(dim)[:, :, picks],
        lambda a, b: torch.cat([a[:, :1], b[:, 1:]], 1),
        lambda a, _: F.linear(a.transpose(0, 1).reshape(-1, 6), w)
        .reshape(4, -1, 6)
        .transpose(0, 1),
        in_place,
    ]
    mixing = [
        lambda a, b: a - b.mean(0),
        lambda a, b: a * F.linear(b.tanh().amax(0), w, v).tanh(),
        lambda a, _: a.softmax(0),
        lambda a, b: a.flip(0) + b[-1],
        lambda a, _: torch.cat([a, 2 * a])[1::2],
        lambda a, b: F.scaled_dot_product_attention(
            *(t.transpose(0, 1) for t in (a, b, b))
        ).transpose(0, 1),
        lambda a, _: a + 1 / a.shape[0],
    ]
    return rowwise, mixing


def random_function(seed):
    """Returns the function, and whether it is row-wise."""
    chance = random.Random(seed)
    torch.manual_seed(seed)
    plan = []
    for i in range(chance.randrange(3, 12)):
        rowwise, mixing = steps(chance)
        mixes = seed % 2 == 1 and chance.random() < 0.3
        plan.append((chance.choice(mixing if mixes else rowwise), chance.randrange(i + 1), mixes))
    pooled = seed % 4 == 3

    def function(x):
        values = [x]
        for step, other, _ in plan:
            values.append(step(values[-1], values[other]))
        return (values[-1].tanh() / 16).sum(0, keepdim=True) if pooled else values[-1] / 8

    return function, not pooled and not any(mixes for _, _, mixes in plan)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("first", SEEDS[::20])
def test_random_graphs(cli, first, device):
    cases, rowwise, modules = {}, {}, {}
    for seed in SEEDS[first : first + 20]:
        name = f"seed{seed}"
        function, rowwise[name] = random_function(seed)
        case = cases[name] = Case(function, wide=seed % 3 == 0)
        path = save_graph(case, cli.folder / f"{name}.pt2", functional=seed % 5 == 0)
        modules[name] = module_for(name, case, path)
    events = save_events(cli, counts=[3, 1, 50, 17, 2, 9, 120, 5] * 3)
    report, found = run_modules(cli, modules, "--batch-events", 1000)
    _, again = run_modules(cli, modules, "--batch-events", 5)
    cli.use(device)
    _, on_device = run_modules(cli, modules)
    for name, case in cases.items():
        expected = expected_of(case, events)
        assert_close(found[name], expected, name)
        assert_close(on_device[name], expected, name)
        assert found[name].tobytes() == again[name].tobytes(), name
        assert ("row-wise" in report[name]["batching"]) == rowwise[name], name
        assert report[name]["calls"] == 1, name
