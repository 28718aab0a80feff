"""Packages from aoti_compile_and_package, whose code checks nothing."""

import pytest
import torch

from events import COUNTS, collection, job, output, save
from models import assert_equal, eager, module, tensor

FEATURES = ["Jet.a", "Jet.b", "Jet.c", "Jet.d"]
MUONS = ["Muon.a", "Muon.b", "Muon.c", "Muon.d"]
SCORES = [["Jet.p", "Jet.q"]]
WIDE = {f"f{i}": ("float32", "float64", "int32")[i % 3] for i in range(18)}


@pytest.fixture(params=["cpu", "test"])
def host_code(request, cli):
    """The backends that run a package's CPU code."""
    cli.use(request.param)


def run(cli, name, inputs, outputs=SCORES, code=0, **more):
    return cli.run(job({"net": module(name, inputs, outputs, **more)}), "--overwrite", code=code)


@pytest.mark.parametrize("rowwise", [None, True])
def test_a_row_major_package_equals_eager(cli, host_code, rowwise):
    events = save(cli, Jet=collection([*COUNTS, 3000], **WIDE))
    fields = list(WIDE)[:17]
    result = run(cli, "stock", {"x": [f"Jet.{field}" for field in fields]}, rowwise=rowwise)
    assert_equal(output(cli).Jet, eager("stock", events, lambda e: [tensor(e.Jet, fields)]), "pq")
    summary = result.report["modules"]["net"]
    assert ("spot-checked" in summary["batching"]) == bool(rowwise)
    assert summary["input_bytes_copied"] > 0


def test_an_extra_column_is_refused_at_set_up(cli):
    save(cli, Jet=collection(COUNTS, **WIDE))
    said = run(cli, "stock", [[f"Jet.{field}" for field in WIDE]], code=4).stderr
    assert "input 0 has 18 columns, but " in said
    assert "stock.pt2 expects 17" in said


def test_a_package_that_mixes_rows_and_overwrites_its_input(cli, host_code):
    events = save(cli, Jet=collection(COUNTS))
    run(cli, "stock_centred", [FEATURES])
    expected = eager("stock_centred", events, lambda e: [tensor(e.Jet, "abcd")])
    assert_equal(output(cli).Jet, expected, "pq")
    assert output(cli).Jet.a.tolist() == events.Jet.a.tolist()
    said = run(cli, "stock_centred", [FEATURES], rowwise=True, code=4).stderr
    assert "event 1 of in.parquet" in said
    assert "is not row-wise" in said


def two_inputs(event):
    return [tensor(event.Jet, "abcd"), tensor(event.Muon, "abcd")]


@pytest.mark.parametrize("rowwise", [None, True])
def test_two_column_major_inputs(cli, host_code, rowwise):
    events = save(cli, Jet=collection(COUNTS), Muon=collection(COUNTS[::-1], 1))
    run(
        cli, "stock_two", [FEATURES, MUONS], {"jets": SCORES[0], "muons": "Muon.s"}, rowwise=rowwise
    )
    expected = eager("stock_two", events, two_inputs)
    assert_equal(output(cli).Jet, [result["jets"] for result in expected], "pq")
    assert_equal(output(cli).Muon.s, [result["muons"] for result in expected])


@pytest.mark.parametrize("rowwise", [None, True])
def test_tied_sizes_are_checked_in_each_event(cli, rowwise):
    events = save(cli, Jet=collection(COUNTS), Muon=collection(COUNTS, 1))
    run(cli, "stock_tied", [FEATURES, MUONS], rowwise=rowwise)
    assert_equal(output(cli).Jet, eager("stock_tied", events, two_inputs), "pq")
    save(cli, Jet=collection([2, 3, 4]), Muon=collection([2, 4, 3]))
    assert "event 1 of" in run(cli, "stock_tied", [FEATURES, MUONS], rowwise=rowwise, code=4).stderr


def test_a_package_of_one_size(cli):
    events = save(cli, Jet=collection([1, 0, 1, 2]), a=[0.5, 1, 2, 3])
    run(cli, "stock_fixed", [["a", "a", "event", "a"]], ["scores"])
    expected = eager(
        "stock_fixed", events, lambda e: [torch.tensor([[e.a, e.a, e.event, e.a]]).float()]
    )
    assert_equal(output(cli).scores, expected)
    said = run(cli, "stock_fixed", [FEATURES], code=4).stderr
    assert "event 3 of in.parquet" in said
    assert "it takes [1, 4]" in said


@pytest.mark.parametrize(
    ("name", "inputs", "message"),
    [
        ("stock_one_pitch", [FEATURES, MUONS], "expects strides that the package does not record"),
        ("stock_training", [FEATURES], "training mode"),
    ],
)
def test_packages_that_could_give_wrong_numbers_are_refused(cli, name, inputs, message):
    save(cli, Jet=collection(COUNTS), Muon=collection(COUNTS))
    assert message in run(cli, name, inputs, code=4).stderr
