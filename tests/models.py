"""Models for tests. Each is compiled once, and cached until this file or the exporter changes."""

import fcntl
import hashlib
from pathlib import Path

import awkward as ak
import numpy as np
import torch
from torch import nn
from torch.export import Dim

import beamlet
from beamlet import machine
from conftest import ROOT

AUTO = {0: Dim.AUTO}


class Model(nn.Module):
    """A function of a small seeded network, 4 -> 2, and of one input."""

    def __init__(self, function, width=4):
        super().__init__()
        torch.manual_seed(0)
        self.net = nn.Sequential(nn.Linear(width, 16), nn.Tanh(), nn.Linear(16, 2))
        self.function = function

    def forward(self, x):
        return self.function(self.net, x)


class Pair(Model):
    def forward(self, x, y):
        return self.function(self.net, x, y)


class Unruly(nn.Module):
    """Overwrites its input, and differs in training mode."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.net = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 1))
        self.net[1].running_mean.normal_()

    def forward(self, x):
        x[:, 0].sub_(1)
        return self.net(x).squeeze()


class Types(nn.Module):
    def forward(self, whole, flag, wide, image):
        return {
            "big": whole * 2**40 + 1,
            "either": flag | (wide > 50),
            "third": wide / 3,
            "half": (wide / 8).half(),
            "brain": wide.round().bfloat16(),
            "small": whole.to(torch.uint8),
            "image": image.transpose(1, 2) * 2,
        }


class Hits(nn.Module):
    def forward(self, tracks, hits, index):
        return tracks[:, :2].index_add(0, index, hits[:, 2:].sigmoid())


class Big(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.table = nn.Embedding(100_000, 250)  # 100 MB

    def forward(self, x):
        return self.table(x).sum(1)


def rows(n=9, width=4):
    return torch.randn(n, width)


def by_columns(n, pitch, width=4):
    return torch.randn(width, pitch)[:, :n].t()


def scores(net, x):
    """Its first operator is element-wise, so wrong strides give wrong numbers."""
    return net((x / 2).tanh()).softmax(1)


def centred(net, x):
    return net(x - x.mean(0))


def attending(net, x):
    heads = x[None, None]
    return net(nn.functional.scaled_dot_product_attention(heads, heads, heads)[0, 0]).sum(0)


def both(net, x, y):
    return {"jets": net(x.tanh()), "muons": y.tanh().sum(1)}


def with_event(net, x, y):
    """y is one row of event values."""
    return net(x * y[:, :1]), torch.cat([net(x).sum(0, keepdim=True), y], 1), x.pow(2).sum()


def indices(n, below):
    return torch.arange(n) % below


# name: (model, example, dynamic shapes)
EXPORTED = {
    "tagger": lambda: (Model(scores), (rows(),), None),
    "centred": lambda: (Model(centred), (rows(),), None),
    "two": lambda: (Pair(both), (rows(), rows()), None),
    "event": lambda: (Pair(with_event), (rows(), rows(1, 2)), None),
    "unruly": lambda: (Unruly().train(), (torch.zeros(1, 4),), None),
    "one_row": lambda: (Model(lambda n, x: n(x) * (2 if x.shape[0] > 1 else 100)), (rows(),), None),
    "odd": lambda: (Model(lambda net, x: net(x) * (2 if x.shape[0] % 2 else 3)), (rows(),), None),
    "bounded": lambda: (Model(scores), (rows(),), ({0: Dim("n", min=4, max=64)},)),
    "bounded_centred": lambda: (Model(centred), (rows(),), ({0: Dim("n", max=64)},)),
    "types": lambda: (
        Types(),
        (indices(5, 9), indices(5, 2) > 0, torch.rand(5).double(), torch.rand(5, 2, 3)),
        None,
    ),
    "hits": lambda: (Hits(), (rows(5), rows(12), indices(12, 5)), None),
    # An operator that the compiled code leaves to libtorch's dispatcher.
    "dispatched": lambda: (Model(lambda net, x: torch.special.airy_ai(net(x))), (rows(),), None),
    # Its compiled code divides by the number of rows.
    "attending": lambda: (Model(attending), (rows(),), None),
    "big": lambda: (Big(), (indices(9, 7),), None),
}

# Straight from aoti_compile_and_package, with 8 threads compiled in.
STOCK = {
    "stock": lambda: (Model(scores, 17), (rows(500, 17),), (AUTO,)),
    "stock_centred": lambda: (
        Model(lambda n, x: centred(n, x.sub_(1))),
        (by_columns(9, 32),),
        (AUTO,),
    ),
    "stock_two": lambda: (Pair(both), (by_columns(9, 32), by_columns(7, 48)), (AUTO, AUTO)),
    "stock_one_pitch": lambda: (Pair(both), (by_columns(9, 32), by_columns(7, 32)), (AUTO, AUTO)),
    "stock_tied": lambda: (
        Pair(lambda n, x, y: n(x + y)),
        (rows(), by_columns(9, 9)),
        (AUTO, AUTO),
    ),
    "stock_fixed": lambda: (Model(scores), (rows(1),), None),
    "stock_training": lambda: (Unruly().train(), (rows(),), (AUTO,)),
}


def stock_package(model, example, shapes, path):
    program = torch.export.export(model, example, dynamic_shapes=shapes)
    options = machine.inductor_options() | {"cpp.threads": 8, "cpp.min_chunk_size": 1}
    del options["aot_inductor.embed_kernel_binary"]
    torch._inductor.aoti_compile_and_package(
        program, package_path=str(path), inductor_configs=options
    )


def cache_folder():
    sources = [Path(__file__), *sorted(Path(beamlet.__file__).parent.glob("*.py"))]
    key = b"".join(path.read_bytes() for path in sources)
    key += repr([torch.__version__, torch.cuda.is_available(), machine.target("cpu")]).encode()
    folder = ROOT / ".cache" / "models" / hashlib.sha256(key).hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def model_file(name):
    path = cache_folder() / f"{name}.pt2"
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if path.exists():
            return path
        model, example, shapes = (EXPORTED | STOCK)[name]()
        if name in EXPORTED:
            return beamlet.export(model, example, path, dynamic_shapes=shapes)
        unfinished = path.with_suffix(".unfinished.pt2")
        stock_package(model, example, shapes, unfinished)
        return unfinished.rename(path)


def module(name, inputs, outputs, **more):
    """A `pytorch` module for a job, by default on the aot engine."""
    files = {"type": "pytorch", "model": model_file(name), "engine": "aot"}
    return files | {"inputs": inputs, "outputs": outputs} | more


def tensor(values, fields=None):
    """One event's tensor: a column, or with `fields` a list of features."""
    if fields is None:
        return torch.tensor(ak.to_numpy(values))
    return torch.tensor(np.stack([ak.to_numpy(values[f]) for f in fields], -1)).float()


def eager(name, events, inputs):
    """The model's result for each event. `inputs` gives an event's tensors."""
    model = (EXPORTED | STOCK)[name]()[0].eval()
    with torch.no_grad():
        return [model(*inputs(event)) for event in events]


def assert_equal(found, expected, fields=None):
    """Compares, event by event, an output's columns with eager's tensors."""
    assert len(found) == len(expected)
    for ours, theirs in zip(found, expected, strict=True):
        values = np.stack([ak.to_numpy(ours[f]) for f in fields], -1) if fields else np.array(ours)
        assert values.size == theirs.numel()
        np.testing.assert_allclose(values.ravel(), theirs.numpy().ravel(), rtol=1e-5, atol=1e-5)
