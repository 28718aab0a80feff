"""What only a real GPU can show. The other tests with the `gpu` mark are beside their CPU twins."""

import numpy as np
import pytest
import torch

from conftest import BUILD
from events import COUNTS, collection, job, output, save
from models import AUTO, Model, assert_equal, eager, module, rows, scores, stock_package, tensor

pytestmark = pytest.mark.gpu


def test_kernel_and_model_share_a_stream_and_never_wait_for_the_whole_device(cli):
    """Pinned memory, the device, a kernel, from_blob, the model, and back."""
    cli.use("cuda")
    events = save(cli, Jet=collection([32] * 320, pt="float32"))
    net = module("tagger", [["Jet.twice", "Jet.b", "Jet.c", "Jet.d"]], [["Jet.p", "Jet.q"]])
    whole = job({"doubler": {"type": "doubler"}, "net": net}) | {"devices": [0]}
    whole["plugins"] = [BUILD / "tests" / "kernel_module.so"]
    report = cli.run(whole, "--threads", 1, "--batch-events", 10).report
    doubled = torch.tensor([2.0, 1, 1, 1])
    expected = eager("tagger", events, lambda e: [tensor(e.Jet, ["pt", "b", "c", "d"]) * doubled])
    assert_equal(output(cli).Jet, expected, "pq")
    assert report["batches"] == 32
    assert report["modules"]["net"]["input_bytes_copied"] == 0
    assert np.all(output(cli).Jet.twice == 2 * events.Jet.pt)


def test_a_stock_package_finds_its_kernels(cli):
    cli.use("cuda")
    path = cli.folder / "stock.pt2"
    stock_package(Model(scores).cuda(), (rows().cuda(),), (AUTO,), path)
    events = save(cli, Jet=collection(COUNTS))
    net = module("tagger", [["Jet.a", "Jet.b", "Jet.c", "Jet.d"]], [["Jet.p", "Jet.q"]], model=path)
    cli.run(job({"net": net}))
    assert_equal(output(cli).Jet, eager("tagger", events, lambda e: [tensor(e.Jet, "abcd")]), "pq")
