"""Files from beamlet.export give each event what eager PyTorch gives it."""

import hashlib
import json

import awkward as ak
import numpy as np
import pyarrow.parquet as pq
import pytest
import torch

from events import COUNTS, collection, job, output, save
from models import assert_equal, eager, model_file, module, tensor

FEATURES = ["Jet.a", "Jet.b", "Jet.c", "Jet.d"]
MUONS = ["Muon.a", "Muon.b", "Muon.c", "Muon.d"]
SCORES = [["Jet.p", "Jet.q"]]


@pytest.fixture(params=["graph", "cpu", "test", pytest.param("cuda", marks=pytest.mark.gpu)])
def backend(request, cli):
    """The graph engine on the CPU, and the aot engine on each backend."""
    cli.engine = "graph" if request.param == "graph" else "aot"
    cli.use(request.param.replace("graph", "cpu"))
    return cli.backend


def jets(event):
    return [tensor(event.Jet, "abcd")]


def run(cli, name, *args, inputs=(FEATURES,), outputs=SCORES, code=0):
    return cli.run(job({"net": module(name, inputs, outputs)}), "--overwrite", *args, code=code)


def test_real_jets_are_scored_in_place(cli, backend, data):
    fields = ["pt", "eta", "phi", "mass"]
    tagger = module("tagger", {"x": [f"Jet.{field}" for field in fields]}, SCORES)
    report = cli.run(job({"tagger": tagger}, ["Jet.p", "Jet.q"], data / "ttbar.parquet")).report
    events = ak.from_parquet(data / "ttbar.parquet")
    expected = eager("tagger", events, lambda event: [tensor(event.Jet, fields)])
    assert_equal(output(cli).Jet, expected, "pq")
    summary = report["modules"]["tagger"]
    assert (summary["engine"], summary["backend"]) == (cli.engine, backend)
    assert summary["input_bytes_copied"] == 0
    assert summary["calls"] == report["batches"] < 5
    provenance = json.loads(pq.read_schema(cli.folder / "out.parquet").metadata[b"beamlet"])
    digest = hashlib.sha256(model_file("tagger").read_bytes()).hexdigest()
    assert provenance["modules"]["tagger"]["sha256"] == {str(model_file("tagger")): digest}


@pytest.mark.parametrize("name", ["tagger", "centred"])
@pytest.mark.parametrize("batch", [1, 7, 1000])
def test_a_model_sees_one_event(cli, backend, name, batch):
    events = save(cli, Jet=collection([*COUNTS, 9000, 0]))
    summary = run(cli, name, "--batch-events", batch).report["modules"]["net"]
    assert_equal(output(cli).Jet, eager(name, events, jets), "pq")
    assert ("joined" in summary["batching"]) == (name == "tagger")
    # Only a device needs aligned rows, which an event's first row may not be.
    assert (summary["input_bytes_copied"] > 0) == (
        name == "centred" and backend != "cpu" and batch > 1
    )


@pytest.mark.parametrize("name", ["tagger", "centred"])
@pytest.mark.parametrize("engine", ["aot", "graph"])
def test_values_are_identical_at_any_thread_count(cli, name, engine):
    cli.engine = engine
    save(cli, Jet=collection(COUNTS * 100))
    files = set()
    for threads in (1, 2, 8):
        run(cli, name, "--threads", threads)
        files.add((cli.folder / "out.parquet").read_bytes())
    assert len(files) == 1


@pytest.mark.parametrize("counts", [[0, 0, 0], [1]])
def test_no_rows_and_one_row(cli, backend, counts):
    events = save(cli, Jet=collection(counts))
    run(cli, "tagger")
    assert_equal(output(cli).Jet, eager("tagger", events, jets), "pq")


@pytest.mark.parametrize("batch", [1, 1000])
def test_two_collections_have_two_pitches(cli, backend, batch):
    events = save(cli, Jet=collection([*COUNTS, 9000]), Muon=collection([3, *COUNTS[:0:-1], 0], 1))
    inputs = {"y": MUONS, "x": FEATURES}
    outputs = {"muons": "Muon.s", "jets": SCORES[0]}
    report = run(cli, "two", "--batch-events", batch, inputs=inputs, outputs=outputs).report
    expected = eager("two", events, lambda e: [*jets(e), tensor(e.Muon, "abcd")])
    assert_equal(output(cli).Jet, [result["jets"] for result in expected], "pq")
    assert_equal(output(cli).Muon.s, [result["muons"] for result in expected])
    assert report["modules"]["net"]["input_bytes_copied"] == 0


def test_event_values_go_in_and_come_out(cli, backend):
    met = np.random.default_rng(0).normal(size=len(COUNTS))
    events = save(cli, Jet=collection(COUNTS), met=met)
    outputs = [SCORES[0], ["w", "x", "y", "z"], "total"]
    run(cli, "event", inputs=[FEATURES, ["met", "event"]], outputs=outputs)
    expected = eager(
        "event", events, lambda e: [*jets(e), torch.tensor([[e.met, e.event]]).float()]
    )
    found = output(cli)
    assert_equal(found.Jet, [result[0] for result in expected], "pq")
    values = np.stack([found[name].to_numpy() for name in "wxyz"], 1)
    assert_equal(values, [result[1] for result in expected])
    assert_equal(found.total, [result[2] for result in expected])


def test_a_row_wise_model_joins_event_values(cli, backend):
    columns = ak.flatten(collection([50]))
    events = save(cli, **{name: columns[name] for name in "abcd"})
    report = run(cli, "tagger", inputs=[list("abcd")], outputs=["scores"]).report
    expected = eager("tagger", events, lambda e: [torch.tensor([[e[f] for f in "abcd"]])])
    assert_equal(output(cli).scores, expected)
    assert report["modules"]["net"]["calls"] == 1


def test_every_type_keeps_its_values(cli, backend):
    rows = collection(COUNTS, whole="int16", flag="bool", wide="float64")
    images = np.random.default_rng(0).random((sum(COUNTS), 2, 3), np.float32)
    rows = ak.with_field(rows, ak.unflatten(images, COUNTS), "image")
    events = save(cli, Jet=rows)
    names = ["big", "either", "third", "half", "brain", "small", "image"]
    inputs = ["Jet.whole", "Jet.flag", "Jet.wide", "Jet.image"]
    run(cli, "types", inputs=inputs, outputs={name: f"Jet.out_{name}" for name in names})
    flat = ak.flatten(events.Jet, axis=1)
    given = [tensor(flat.whole).long(), tensor(flat.flag), tensor(flat.wide), torch.tensor(images)]
    (expected,) = eager("types", [None], lambda _: given)
    expected["brain"] = expected["brain"].float()
    table = pq.read_table(cli.folder / "out.parquet")["Jet"].combine_chunks().flatten()
    for name in names:
        found = ak.to_numpy(ak.from_arrow(table.field(f"out_{name}")), allow_missing=False)
        assert found.dtype == expected[name].numpy().dtype
        np.testing.assert_allclose(found, expected[name], rtol=1e-15 * (name == "third"))


def test_other_dtypes_are_converted_and_kept(cli, backend):
    rows = collection(COUNTS, wide="float64", whole="int32", flag="bool")
    events = save(cli, Jet=rows)
    fields = ["wide", "a", "whole", "flag"]
    report = run(cli, "tagger", inputs=[[f"Jet.{field}" for field in fields]]).report
    assert_equal(output(cli).Jet, eager("tagger", events, lambda e: [tensor(e.Jet, fields)]), "pq")
    assert output(cli).Jet.wide.tolist() == events.Jet.wide.tolist()
    assert report["modules"]["net"]["input_bytes_copied"] == 3 * 4 * sum(COUNTS)


def test_models_share_columns_and_feed_each_other(cli, backend):
    events = save(cli, Jet=collection(COUNTS))
    modules = {
        "first": module("tagger", [FEATURES], SCORES),
        "same": module("tagger", [FEATURES], [["Jet.r", "Jet.s"]]),
        "chained": module("tagger", [["Jet.q", "Jet.p", *FEATURES[:2]]], [["Jet.t", "Jet.u"]]),
        "shuffled": module("tagger", [["Jet.d", "Jet.a", "Jet.a", "Jet.b"]], [["Jet.v", "Jet.w"]]),
    }
    report = cli.run(job(modules)).report["modules"]
    found = output(cli)
    assert_equal(found.Jet, eager("tagger", events, jets), "rs")
    assert_equal(found.Jet, eager("tagger", found, lambda e: [tensor(e.Jet, "qpab")]), "tu")
    assert_equal(found.Jet, eager("tagger", events, lambda e: [tensor(e.Jet, "daab")]), "vw")
    assert [m["input_bytes_copied"] for m in report.values()] == [0, 0, 0, 16 * sum(COUNTS)]
    assert "another order" in report["shuffled"]["gathers"]


def test_training_mode_a_one_row_example_and_an_overwritten_input(cli, backend):
    events = save(cli, Jet=collection(COUNTS))
    run(cli, "unruly", "--batch-events", 2, outputs=["Jet.p"])
    assert_equal(output(cli).Jet.p, eager("unruly", events, jets))
    assert output(cli).Jet.a.tolist() == events.Jet.a.tolist()


@pytest.mark.parametrize("batch", [1, 1000])
def test_a_row_wise_model_is_split_and_padded_to_its_range(cli, backend, batch):
    events = save(cli, Jet=collection([65, 1, 0, 3, 129, 1000, 2]))
    run(cli, "bounded", "--batch-events", batch)
    assert_equal(output(cli).Jet, eager("bounded", events, jets), "pq")


@pytest.mark.parametrize(
    ("name", "good", "bad", "message"),
    [
        ("bounded_centred", [64, 1, 0], 65, "the size that is 65 must be at most 64"),
        ("one_row", [2, 0, 35], 1, "only where not (x.shape[0] == 1)"),
        ("odd", [1, 3, 0, 35, 5], 4, "only where (x.shape[0] % 2) != 0"),
    ],
)
def test_sizes_that_the_export_did_not_see_are_refused(cli, backend, name, good, bad, message):
    events = save(cli, Jet=collection(good))
    run(cli, name)
    assert_equal(output(cli).Jet, eager(name, events, jets), "pq")
    save(cli, Jet=collection([*good, bad, good[0]]))
    said = run(cli, name, code=4).stderr
    assert f"net: event {len(good)} of in.parquet: " in said
    assert message in said


def hits(counts, parents):
    index = ak.Array([[7 * i % n for i in range(m)] for m, n in zip(counts, parents, strict=True)])
    return ak.with_field(collection(counts, 1), ak.values_astype(index, "int32"), "index")


HITS = {"inputs": [FEATURES, MUONS, "Muon.index"]}


def test_indices_are_local_to_the_event(cli, backend):
    parents = [3, 0, 1, 35, 2]
    events = save(cli, Jet=collection(parents), Muon=hits([9, 0, 1, 140, 0], parents))
    run(cli, "hits", **HITS)
    expected = eager(
        "hits", events, lambda e: [*jets(e), tensor(e.Muon, "abcd"), tensor(e.Muon["index"]).long()]
    )
    assert_equal(output(cli).Jet, expected, "pq")


@pytest.mark.parametrize("engine", ["aot", "graph"])
def test_a_failing_model_names_the_event(cli, engine):
    cli.engine = engine
    save(cli, Jet=collection([3, 3, 3]), Muon=hits([4, 4, 4], [3, 9, 3]))
    said = run(cli, "hits", code=4, **HITS).stderr
    assert "net: event 1 of in.parquet: " in said
    assert "index out of bounds" in said


def test_an_operator_outside_the_compiled_code(cli):
    events = save(cli, Jet=collection(COUNTS))
    run(cli, "dispatched")
    assert_equal(output(cli).Jet, eager("dispatched", events, jets), "pq")


def test_nan_stays_in_its_row_and_is_counted(cli, backend):
    flat = ak.flatten(collection(COUNTS))
    columns = {name: flat[name].to_numpy().copy() for name in "abcd"}
    columns["a"][[5, 40]] = np.nan
    columns["b"][50] = np.inf
    events = save(cli, Jet=ak.unflatten(ak.zip(columns), COUNTS))
    result = run(cli, "tagger")
    assert_equal(output(cli).Jet, eager("tagger", events, jets), "pq")
    assert result.report["modules"]["net"]["nonfinite_outputs"] == 4
    assert "net gave 4 values that are NaN or infinite" in result.stdout


def test_a_model_runs_on_the_device_that_is_named(cli, backend):
    if backend == "cpu" or (backend == "cuda" and torch.cuda.device_count() < 2):
        pytest.skip("there is no second device")
    cli.env["BEAMLET_TEST_DEVICES"] = "2"
    events = save(cli, Jet=collection(COUNTS))
    report = run(cli, "tagger", "--set", "devices=[1]").report
    assert_equal(output(cli).Jet, eager("tagger", events, jets), "pq")
    assert report["modules"]["net"]["device"] == 1


def test_code_that_crashes_on_an_empty_event_is_never_given_one(cli):
    events = save(cli, Jet=collection([3, 0, 40]))
    result = cli(
        "run", cli.write(job({"net": module("attending", [FEATURES], ["pair"])})), code=None
    )
    assert result.returncode == 0 or (result.returncode == 4 and "event 1 of" in result.stderr)
    cli.engine = "auto"
    run(cli, "attending", outputs=["pair"])
    assert_equal(output(cli).pair, eager("attending", events, jets))
