"""A module that calls a model between its own kernels: examples/discriminant.c."""

import awkward as ak
import numpy as np
import pytest
import torch
from torch import nn

from conftest import BUILD
from events import COUNTS, collection, job, output, save
from models import assert_equal, eager, model_file, tensor

scripts = pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="no TorchScript in Python")


def run(cli, model, code=0):
    module = {
        "type": "discriminant",
        "model": model,
        "eta": "Jet.a",
        "phi": "Jet.b",
        "to": "Jet.d2",
    }
    whole = job({"own": module}) | {"plugins": [BUILD / "examples" / "discriminant.so"]}
    return cli.run(whole, "--threads", 2, "--batch-events", 4, code=code)


def features(event):
    pt, eta, phi = tensor(event.Jet, ["pt", "a", "b"]).T
    return [torch.stack([pt.log(), eta, phi.sin(), phi.cos()], 1)]


def log_ratios(scores):
    return [(p[:, 1] / p[:, 0]).log().detach() for p in scores]


@pytest.fixture
def events(cli):
    jets = collection(COUNTS)
    return save(cli, Jet=ak.with_field(jets, 1 + np.abs(jets.c), "pt"))


@pytest.mark.parametrize(("name", "calls"), [("tagger", 3), ("centred", np.count_nonzero(COUNTS))])
def test_events_are_joined_only_for_a_row_wise_model(cli, backend, events, name, calls):
    report = run(cli, model_file(name)).report["modules"]["own"]
    assert_equal(output(cli).Jet.d2, log_ratios(eager(name, events, features)))
    assert (report["backend"], report["calls"]) == (backend, calls)


@scripts
def test_a_torchscript_model_of_another_precision(cli, backend, events):
    torch.manual_seed(0)
    net = nn.Sequential(nn.Linear(4, 2), nn.Softmax(0)).double()
    torch.jit.script(net).save(cli.folder / "net.pt")
    run(cli, "net.pt")
    assert_equal(output(cli).Jet.d2, log_ratios(net(features(e)[0].double()) for e in events))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("stock", "is float32[n, 17], but the module gives float32[n, 4]"),
        ("two", "it has 2 inputs, but the module has 1"),
        ("stock_training", "training mode"),
    ],
)
def test_a_model_that_does_not_fit(cli, events, name, message):
    assert message in run(cli, model_file(name), code=4).stderr


@scripts
def test_a_result_of_another_shape(cli, events):
    torch.jit.script(nn.Linear(4, 3)).save(cli.folder / "net.pt")
    said = run(cli, "net.pt", code=4).stderr
    assert (
        "event 1 of in.parquet: net.pt: output 0 has shape [1, 3], but the module takes [1, 2]"
        in said
    )
