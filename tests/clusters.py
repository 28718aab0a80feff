"""What the tests of shards and checkpoints share: a job with every kind of result, and those."""

import json
import subprocess
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from arrow_samples import load
from conftest import HAS_ROOT

needs_root = pytest.mark.skipif(not HAS_ROOT, reason="this environment has no ROOT")

SINKS = {
    "parquet": {"file": "out.parquet"},
    "arrow": {"file": "out.arrow"},
    "ttree": {"file": "tree.root", "fill": -1},
    "rntuple": {"file": "ntuple.root", "fill": -1, "format": "rntuple", "tree": "Scores"},
}
FORMATS = list(SINKS)[: 4 if HAS_ROOT else 2]


def write_inputs(folder, sizes, group=None, seed=0):
    """Parquet files whose events are numbered throughout. Returns all events."""
    random = np.random.default_rng(seed)
    counts = random.poisson(3, sum(sizes))
    pt = random.exponential(40, counts.sum()).astype(np.float32)
    jets = pa.StructArray.from_arrays([pt], ["pt"])
    table = pa.table(
        {
            "event": np.arange(sum(sizes)),
            "MET_pt": random.exponential(40, sum(sizes)).astype(np.float32),
            "Jet": pa.ListArray.from_arrays(np.append(0, counts.cumsum()).astype(np.int32), jets),
        }
    )
    for i, first in enumerate(np.cumsum([0, *sizes[:-1]])):
        part = table.slice(first, sizes[i])
        pq.write_table(part, folder / f"in{i}.parquet", row_group_size=group)
    return table


def analysis(source=None, formats=("parquet",), **brake):
    """It has a cut, missing values, totals and a histogram. It is slow while `slow` exists."""
    return {
        "source": (source or {"files": ["in*.parquet"]}) | {"totals": {"met": "MET_pt", "n": 1}},
        "modules": {
            "brake": {"type": "brake", **brake},
            "cut": {"type": "filter", "where": "MET_pt > 5"},
            "lead": {"type": "define", "columns": {"third": "Jet.pt[2]"}},
            "pt": {
                "type": "histogram",
                "of": "Jet.pt",
                "weight": "MET_pt",
                "bins": 8,
                "range": [0, 200],
                "file": "pt.json",
            },
        },
        "sinks": {name: dict(SINKS[name]) for name in formats},
    }


def contents(path):
    """A file's events, as another library reads them, and its provenance."""
    if path.suffix != ".root":
        table = load(path)
        return table.replace_schema_metadata(), json.loads(table.schema.metadata[b"beamlet"])
    import awkward as ak
    import uproot

    with uproot.open(path) as file:
        arrays = file["Scores" if "Scores" in file else "Events"].arrays()
        return ak.to_arrow_table(arrays, extensionarray=False), json.loads(str(file["beamlet"]))


def assert_same_events(found, expected, rel=0):
    (ours, said), (theirs, meant) = contents(found), contents(expected)
    assert ours.equals(theirs), found
    assert said["totals"] == pytest.approx(meant["totals"], rel=rel, abs=0)
    for key in ("inputs", "cutflow", "events_read", "skipped_files"):
        assert said.get(key) == meant.get(key), key


def assert_same_histogram(found, expected, rel=0):
    ours, theirs = (json.loads(path.read_text()) for path in (found, expected))
    for key in ("values", "variances"):
        np.testing.assert_allclose(ours["storage"].pop(key), theirs["storage"].pop(key), rtol=rel)
    assert ours == theirs


def counts(report):
    """What a report says whatever the job's course."""
    histogram = report["modules"]["pt"]
    sinks = {name: sink["events_written"] for name, sink in report["sinks"].items()}
    return report["events_read"], report["cutflow"], sinks, histogram["entries"]


def set_aside(cli, job, *args):
    """Runs the job in one go, and moves its outputs to a folder. Returns that, and the report."""
    cli.write(job)
    before = set(cli.folder.iterdir())
    report = cli.run(job, *args).report
    made = set(cli.folder.iterdir()) - before
    (folder := cli.folder / "whole").mkdir()
    for path in made:
        path.rename(folder / path.name)
    return folder, report


def wait_for(condition, process=None, seconds=120):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end
        assert process is None or process.poll() is None, process.communicate()
        time.sleep(0.005)


def start_braking(cli, job, *args):
    """Starts a job, and returns once it has reached its slow events."""
    (cli.folder / "slow").touch()
    process = cli.start(job, *args, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    wait_for((cli.folder / "braking").exists, process)
    return process


def release_brake(cli):
    (cli.folder / "slow").unlink()
    (cli.folder / "braking").unlink()


def stop(cli, job, *args, signal=15):
    """Runs a job up to its slow events, and stops it there."""
    process = start_braking(cli, job, *args)
    process.send_signal(signal)
    said = process.communicate(timeout=60)[1]
    assert process.returncode == 85, said
    release_brake(cli)
    return said


def hidden(cli):
    return sorted(str(path.relative_to(cli.folder)) for path in cli.folder.rglob(".*"))
