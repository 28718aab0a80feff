"""Models, real files and every kind of column, through a resume and a merge."""

import shutil

import numpy as np
import pyarrow as pa
import pytest

from clusters import (
    FORMATS,
    SINKS,
    analysis,
    assert_same_events,
    contents,
    set_aside,
    stop,
)
from models import model_file


def resume_and_merge(cli, job, count=3):
    """Stops each shard once, and compares with one run."""
    whole, _ = set_aside(cli, job)
    for shard in range(count):
        args = ["run", "job.yaml", "--backend", "cpu", "--shard", f"{shard}/{count}"]
        cli(*args, "--max-seconds", "1e-6", code=85)
        assert "resumed from event" in cli(*args).stdout
    for sink in job["sinks"].values():
        cli("merge", sink["file"], *cli.folder.glob(sink["file"].replace(".", ".*-of-*.")))
        assert_same_events(cli.folder / sink["file"], whole / sink["file"], rel=1e-14)


def test_arrays_and_missing_values(cli):
    random = np.random.default_rng(0)
    halves = pa.array(random.normal(size=180).astype(np.float16))
    grid = pa.FixedSizeListArray.from_arrays(halves, 3, mask=pa.array(random.random(60) < 0.3))
    flags = pa.array(random.random(60) < 0.5, mask=random.random(60) < 0.3)
    hits = pa.StructArray.from_arrays([grid, flags], ["grid", "flag"])
    offsets = np.sort(np.append(random.integers(0, 61, 59), [0, 60])).astype(np.int32)
    table = pa.table({"grid": grid, "flag": flags, "Hit": pa.ListArray.from_arrays(offsets, hits)})
    with pa.ipc.new_file(cli.folder / "in.arrow", table.schema) as file:
        file.write_table(table)
    sinks = {name: SINKS[name] | {"fill": 0} for name in FORMATS}
    source = {"files": "in.arrow", "totals": {"hits": "count(Hit)"}}
    resume_and_merge(cli, {"source": source, "sinks": sinks, "batch_events": 7}, 2)
    assert contents(cli.folder / "out.arrow")[0].to_pylist() == table.to_pylist()


def test_real_events_with_their_weights(cli, root_data):
    import uproot

    path = root_data / "nano_dy.root"
    source = {"files": [path], "totals": {"sumw": "genWeight"}}
    sink = SINKS["ttree"] | {"keep": ["event", "nJet", "Jet", "PSWeight"], "copy": ["Runs"]}
    job = analysis(source) | {"source": source, "sinks": {"out": sink}, "batch_events": 5}
    job["modules"]["cut"]["where"] = "MET_pt > 30"
    resume_and_merge(cli, job, 3)
    with uproot.open(path) as given, uproot.open(cli.folder / "tree.root") as merged:
        sumw = given["Events"]["genWeight"].array(library="np").sum(dtype=np.float64)
        assert merged["Runs"].num_entries == given["Runs"].num_entries
    assert contents(cli.folder / "tree.root")[1]["totals"] == {
        "sumw": pytest.approx(sumw, rel=1e-14)
    }


def test_a_model_resumes_only_if_it_is_the_same(cli):
    model = shutil.copy(model_file("tagger"), cli.folder / "tagger.pt2")
    job = analysis({"type": "toy", "events": 9000}, **{"from": 5000})
    job["modules"]["net"] = {
        "type": "pytorch",
        "model": "tagger.pt2",
        "engine": "aot",
        "inputs": [["Jet.pt", "Jet.eta", "Jet.phi", "Jet.mass"]],
        "outputs": [["Jet.p_light", "Jet.p_b"]],
    }
    job |= {"backend": "cpu", "threads": 2}
    whole, expected = set_aside(cli, job)
    stop(cli, job)
    with model.open("ab") as file:
        file.write(b"\0")
    assert "tagger.pt2 has changed" in cli.run(job, code=2).stderr
    shutil.copy(model_file("tagger"), model)
    assert cli.run(job).report["modules"]["net"]["calls"] == expected["modules"]["net"]["calls"]
    assert (cli.folder / "out.parquet").read_bytes() == (whole / "out.parquet").read_bytes()
