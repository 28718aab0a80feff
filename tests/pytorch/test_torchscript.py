"""Files from torch.jit.save give each event what the module gives it in Python."""

import subprocess
import zipfile
from typing import NamedTuple

import awkward as ak
import numpy as np
import pytest
import torch
from torch import Tensor, nn

from conftest import unsanitized
from events import COUNTS, collection, job, output, save

pytestmark = [
    pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this PyTorch cannot write them"),
    pytest.mark.filterwarnings("ignore"),  # of tracing, and that TorchScript is deprecated
]

FEATURES = ["Jet.a", "Jet.b", "Jet.c", "Jet.d"]


def rows(jets, fields="abcd", dtype=torch.float32):
    return torch.tensor(np.stack([np.asarray(jets[f]) for f in fields], 1)).to(dtype)


def mlp():
    torch.manual_seed(0)
    net = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(0.3), nn.Linear(8, 2))
    net(torch.randn(50, 4) * 3)
    return net


def entry(cli, name, scripted, inputs=(FEATURES,), outputs=None, **more):
    scripted.save(cli.folder / f"{name}.pt")
    return {
        "type": "pytorch",
        "model": f"{name}.pt",
        "inputs": inputs,
        "outputs": outputs or [f"Jet.{name}"],
    } | more


def assert_close(found, expected):
    expected = torch.cat([part.detach().double().flatten() for part in expected])
    np.testing.assert_allclose(ak.to_numpy(ak.flatten(found, axis=None)), expected, 1e-5, 1e-6)


class Centred(nn.Module):
    """Mixes rows, overwrites its input, forks, and stores a result in itself."""

    def __init__(self):
        super().__init__()
        self.attention = nn.MultiheadAttention(4, 2)
        self.lstm = nn.LSTM(4, 2)
        self.last = torch.zeros(1)

    def forward(self, x):
        x.sub_(torch.jit.wait(torch.jit.fork(torch.mean, x, [0])))
        y = self.lstm(self.attention(x, x, x)[0].view(-1, 1, 4))[0][:, 0]
        self.last = y
        return y


def as_saved_on_a_gpu(path):
    """Renames the device of every storage, and of every tensor that the code makes."""
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    changed = {
        name: data.replace(b"X\x03\0\0\0cpu", b"X\x06\0\0\0cuda:0").replace(b'"cpu"', b'"cuda:0"')
        for name, data in entries.items()
    }
    assert {name.rsplit(".")[-1] for name in entries if changed[name] != entries[name]} >= {
        "py",
        "pkl",
    }
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in changed.items():
            archive.writestr(name, data)


class Ranked(nn.Linear):
    def forward(self, x):
        return super().forward(x) + torch.arange(x.shape[0])[:, None]


def test_modules_as_people_save_them(cli, backend):
    events = save(cli, Jet=collection(COUNTS))
    net, double, centred, ranked = mlp(), mlp().double().eval(), Centred(), Ranked(4, 2)
    modules = {
        "training": entry(cli, "training", torch.jit.script(net), {"input": FEATURES}),
        "traced": entry(cli, "traced", torch.jit.trace(net.eval(), torch.ones(3, 4)), rowwise=True),
        "frozen": entry(cli, "frozen", torch.jit.freeze(torch.jit.script(double))),
        "centred": entry(cli, "centred", torch.jit.script(centred), engine="torchscript"),
        "gpu": entry(cli, "gpu", torch.jit.trace(ranked, torch.ones(3, 4))),
    }
    as_saved_on_a_gpu(cli.folder / "gpu.pt")
    report = cli.run(job(modules), "--threads", 2, "--batch-events", 5).report["modules"]
    found = output(cli).Jet
    for name, model in [("training", net), ("traced", net), ("centred", centred), ("gpu", ranked)]:
        assert_close(found[name], [model.eval()(rows(jets)) for jets in events.Jet if len(jets)])
    assert_close(found.frozen, [double(rows(jets).double()) for jets in events.Jet])
    assert "float64" in str(found.frozen.type)
    assert found.a.tolist() == events.Jet.a.tolist()
    assert {(m["engine"], m["backend"]) for m in report.values()} == {("torchscript", backend)}
    assert report["training"]["calls"] == np.count_nonzero(COUNTS)
    assert "spot-checked" in report["traced"]["batching"]


class Heads(NamedTuple):
    total: Tensor
    scaled: Tensor


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(100, 2)

    def forward(self, x, kind, mask, scale: float, shift: Tensor | None = None, power: int = 2):
        y = (x + self.table(kind)).masked_fill(~mask[:, None], 0.0) * scale
        return Heads(y.sum(0, keepdim=True), y**power if shift is None else y + shift)


class Nested(nn.Module):
    def forward(self, pair: tuple[Tensor, Tensor], named: dict[str, Tensor], more: list[Tensor]):
        return {"z": pair[0] - 2 * pair[1], "y": named["u"] - 3 * named["v"] + more[1] / more[0]}


class Listed(nn.Module):
    def forward(self, xs: list[Tensor]):
        return [xs[0].topk(2, 1)[0], xs[1].sum()]


def test_arguments_and_results_of_every_form(cli):
    jets = collection(COUNTS, kind="int8", good="bool", wide="float64")
    events = save(cli, Jet=jets, k=np.linspace(1, 2, len(COUNTS)))
    mixed = Mixed()
    inputs = {"scale": "k", "mask": "Jet.good", "kind": "Jet.kind", "x": ["Jet.wide", "Jet.kind"]}
    parts = {"named.v": "Jet.c", "pair.0": "Jet.a", "pair.1": "Jet.b", "named.u": "Jet.d"}
    parts |= {"more.0": "Jet.a", "more.1": "Jet.b"}
    modules = {
        "mixed": entry(
            cli, "mixed", torch.jit.script(mixed), inputs, {"scaled": "Jet.s", "total": "t"}
        ),
        "nested": entry(
            cli, "nested", torch.jit.script(Nested()), parts, {"y": "Jet.y", "z": "Jet.z"}
        ),
        "listed": entry(
            cli, "listed", torch.jit.script(Listed()), [FEATURES, "Jet.kind"], ["Jet.top", "n"]
        ),
    }
    cli.run(job(modules))
    found = output(cli)
    expected = [
        mixed(
            rows(e.Jet, ["wide", "kind"]),
            rows(e.Jet, ["kind"], torch.int64)[:, 0],
            rows(e.Jet, ["good"], torch.bool)[:, 0],
            e.k,
        )
        for e in events
    ]
    assert_close(found.t, [heads.total for heads in expected])
    assert_close(found.Jet.s, [heads.scaled for heads in expected])
    a, b, c, d = rows(ak.flatten(jets)).T
    assert_close(found.Jet.z, [a - 2 * b])
    assert_close(found.Jet.y, [d - 3 * c + b / a])
    assert_close(found.Jet.top, [rows(ak.flatten(jets)).topk(2, 1)[0]])
    assert found.n.tolist() == ak.sum(jets.kind, axis=1).tolist()


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.calls = 0

    def forward(self, x):
        self.calls += 1
        return x * (self.calls // 1000)


class Remembering(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("previous", torch.zeros(2, 4))

    def forward(self, x):
        y = x - self.previous[0]
        self.previous[0] = x[0]
        return y


class Fickle(nn.Module):
    def forward(self, x):
        if x.shape[0] == 7:
            raise ValueError("seven is too many")
        return {"b": x, "a": -x} if x.shape[0] == 64 else {"a": -x, "b": x}


def traced(function, count=5):
    class Wrapped(nn.Module):
        def forward(self, x):
            return function(x)

    return torch.jit.trace(Wrapped(), torch.ones(count, 4), check_trace=False)


AB = {"outputs": {"a": "Jet.p", "b": "Jet.q"}}
REFUSALS = {
    "dropout": (lambda: traced(nn.functional.dropout), {}, 4, "fixed in training mode"),
    "norm": (lambda: torch.jit.trace(mlp()[1], torch.ones(3, 8)), {}, 4, "fixed in training mode"),
    "state": (lambda: torch.jit.script(Counting()), {}, 4, "it keeps state"),
    "buffer": (lambda: torch.jit.script(Remembering()), {}, 4, "it keeps state"),
    "random": (lambda: traced(torch.rand_like), {}, 4, "it is random"),
    "width": (
        lambda: torch.jit.script(nn.Linear(5, 1)),
        {},
        4,
        "(6x4 and 5x1); it got input as float32[6, 4]",
    ),
    "size": (lambda: traced(lambda x: x.view(len(x), 4)), {}, 4, "event 1 of in.parquet"),
    "loop": (
        lambda: traced(lambda x: torch.stack([x[i] for i in range(len(x))]), 1),
        {},
        4,
        "is float32[1, 4], but its columns take float32[7, 4]",
    ),
    "mixing": (lambda: traced(lambda x: x - x.mean(0)), {"rowwise": True}, 4, "is not row-wise"),
    "raises": (lambda: torch.jit.script(Fickle()), AB, 4, "ValueError: seven is too many\n"),
    "name": (lambda: traced(torch.neg), {"inputs": {"xs": FEATURES}}, 2, "did you mean 'x'?"),
    "absent": (lambda: torch.jit.script(Mixed()), {}, 4, "does not give its input kind"),
    "engine": (lambda: traced(torch.neg), {"engine": "aot"}, 4, "torchscript engine alone"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_refusals(cli, case):
    make, more, code, message = REFUSALS[case]
    save(cli, Jet=collection([5, 7] if case == "size" else [1, 7]))
    assert message in cli.run(job({"net": entry(cli, "net", make(), **more)}), code=code).stderr


def test_results_that_change_places_are_refused(cli):
    save(cli, Jet=collection([3, 64]))
    said = cli.run(job({"net": entry(cli, "net", torch.jit.script(Fickle()), **AB)}), code=4).stderr
    assert "event 1 of" in said
    assert "order of its results" in said


def test_a_damaged_weight_is_refused(cli):
    save(cli, Jet=collection(COUNTS))
    net = mlp()
    modules = {"net": entry(cli, "net", torch.jit.script(net))}
    path, weight = cli.folder / "net.pt", net[0].weight.detach().numpy().tobytes()
    assert "a model from torch.jit.save" in cli("inspect", path).stdout
    path.write_bytes(path.read_bytes().replace(weight, weight[::-1]))
    assert "is damaged" in cli.run(job(modules), code=4).stderr


@unsanitized
def test_another_libtorch_is_refused(cli):
    save(cli, Jet=collection(COUNTS))
    source = b"unsigned long aoti_torch_abi_version(void) { return 0x0263UL << 48; }"
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", "newer.so"]
    subprocess.run(command, input=source, cwd=cli.folder, check=True)
    cli.env["LD_PRELOAD"] = "./newer.so"
    said = cli.run(job({"net": entry(cli, "net", traced(torch.neg))}), code=4).stderr
    assert "built with torch=={}.{}.*; install that".format(*torch.__version__.split(".")) in said
