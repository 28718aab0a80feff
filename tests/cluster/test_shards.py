"""Dividing a job, merging its shards, and skipping bad files."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from clusters import (
    FORMATS,
    SINKS,
    analysis,
    assert_same_events,
    contents,
    counts,
    hidden,
    needs_root,
    set_aside,
    stop,
    write_inputs,
)

COPY = {"source": {"files": ["in*"]}, "sinks": {"out": {"file": "out.parquet", "keep": ["event"]}}}


def run_shards(cli, job, count, *args):
    for shard in range(count):
        cli("run", cli.write(job), "--shard", f"{shard}/{count}", *args)


def shards(name, count):
    return [name.replace(".", f".{shard}-of-{count}.") for shard in range(count)]


def events_by_shard(cli, count, *args):
    run_shards(cli, COPY, count, *args)
    return [
        pq.read_table(cli.folder / n)["event"].to_pylist() for n in shards("out.parquet", count)
    ]


@pytest.mark.parametrize(
    ("sizes", "group", "expected"),
    [
        ([1000], 100, [300, 400, 300]),
        ([1000], 600, [333, 333, 334]),
        ([0, 320, 0, 680, 0], None, [320, 346, 334]),
        ([1, 0, 1], None, [0, 0, 1, 0, 1]),
        ([0, 0], None, [0, 0]),
    ],
)
def test_shards_are_balanced_and_cut_at_groups(cli, sizes, group, expected):
    write_inputs(cli.folder, sizes, group)
    found = events_by_shard(cli, len(expected))
    assert list(map(len, found)) == expected
    cli("merge", "out.parquet", *shards("out.parquet", len(expected)))
    assert pq.read_table(cli.folder / "out.parquet")["event"].to_pylist() == list(range(sum(sizes)))


@pytest.mark.parametrize("seed", range(6))
def test_every_event_is_in_one_shard(cli, seed):
    random = np.random.default_rng(seed)
    sizes = list(random.integers(0, 60, 6) * (random.random(6) > 0.3))
    write_inputs(cli.folder, sizes, int(random.integers(1, 30)))
    skip, most, count = random.integers(0, 40), random.integers(0, 200), random.integers(1, 7)
    found = events_by_shard(cli, count, "--skip-events", skip, "--max-events", most)
    assert [event for shard in found for event in shard] == list(range(sum(sizes)))[skip:][:most]


def test_record_batches_are_groups(cli):
    with pa.ipc.new_file(cli.folder / "in.arrow", pa.schema({"event": pa.int64()})) as file:
        file.write_table(pa.table({"event": np.arange(1000)}), 100)
    assert list(map(len, events_by_shard(cli, 3))) == [300, 400, 300]


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ([200, 40, 0, 40], [[0], [1, 2], [3]]),
        ([10, 10, 10, 10, 45], [[0, 1, 2, 3], [4]]),
        ([5, 5], [[0], [1], [], []]),
    ],
)
def test_outputs_for_each_input_keep_the_inputs_whole(cli, sizes, expected):
    write_inputs(cli.folder, sizes)
    name = cli.write(COPY | {"sinks": {"out": {"file": "of_{input}.parquet"}}})
    for shard, inputs in enumerate(expected):
        before = set(cli.folder.iterdir())
        cli("run", name, "--shard", f"{shard}/{len(expected)}")
        made = sorted(set(cli.folder.iterdir()) - before)
        assert [path.name for path in made] == [f"of_in{i}.parquet" for i in inputs]
        assert [len(pq.read_table(path)) for path in made] == [sizes[i] for i in inputs]


def test_types_are_those_of_all_inputs(cli):
    pq.write_table(pa.table({"x": np.arange(4, dtype=np.int8)}), cli.folder / "in0.parquet")
    pq.write_table(pa.table({"x": [300, None], "y": [1.5, 2]}), cli.folder / "in1.parquet")
    job = {"source": {"files": ["in*"], "defaults": {"y": None}}, "sinks": {"out": SINKS["arrow"]}}
    run_shards(cli, job, 3)
    cli("merge", "all.feather", *shards("out.arrow", 3))
    assert contents(cli.folder / "all.feather")[0].to_pydict() == {
        "x": [0, 1, 2, 3, 300, None],
        "y": [None] * 4 + [1.5, 2],
    }


@needs_root
def test_root_shards_merge_with_their_copied_trees(cli):
    import uproot

    from root_files import ROOT, jets, save

    for i, count in enumerate([900, 100]):
        events = jets(count, i) | {"MET_pt": np.arange(count, dtype=np.float32)}
        save(cli.folder / f"in{i}.root", events, 100, {"Runs": {"run": np.array([i, i])}})
    job = analysis({"files": ["in*.root"]}, FORMATS[2:])
    for sink in job["sinks"].values():
        sink["copy"] = ["Runs"]
    whole, _ = set_aside(cli, job)
    run_shards(cli, job, 3)
    read = [contents(cli.folder / name)[1]["events_read"] for name in shards("tree.root", 3)]
    assert read == [300, 400, 300]
    for name in ("tree.root", "ntuple.root"):
        cli("merge", name, *shards(name, 3))
        assert_same_events(cli.folder / name, whole / name, rel=1e-14)
        with uproot.open(cli.folder / name) as file:
            assert file["Runs"]["run"].array().to_list() == [0, 0, 1, 1]
    pt = sum(map(sum, contents(whole / "tree.root")[0]["Jet_pt"].to_pylist()))
    with ROOT.TFile(str(cli.folder / "tree.root")) as file:
        assert sum(sum(event.Jet_pt) for event in file["Events"]) == pt


def test_merge_refuses_what_is_not_one_whole_job(cli):
    write_inputs(cli.folder, [30, 30])
    job = analysis(formats=["parquet", "arrow"])
    job["sinks"]["other"] = {"file": "other.parquet"}
    run_shards(cli, job, 3)
    cli("run", "job.yaml")
    cli("run", "job.yaml", "--shard", "1/2")
    a, b, c = shards("out.parquet", 3)

    def refused(*names, code=3, to="all.parquet"):
        said = cli("merge", to, *names, code=code).stderr
        assert not list(cli.folder.glob("all.*")) and hidden(cli) == []
        return said

    assert "2 of the 3 shards missing: shard 0,2" in refused(b)
    assert "missing: shard 1" in refused(*shards("pt.json", 3)[::2], to="all.json")
    shutil.copy(cli.folder / b, cli.folder / "again.parquet")
    assert "shard 1 is repeated" in refused(a, b, "again.parquet", c)
    assert "is one of 2 shards" in refused(a, "out.1-of-2.parquet", c)
    assert "written by other" in refused(a, "other.1-of-3.parquet", c)
    assert "not of the format of" in refused(a, "out.1-of-3.arrow", c, code=2)
    for name in ("out.parquet", "in0.parquet"):
        assert f"{name}: it is not a shard" in refused(name)
    assert "exists" in refused(a, b, c, to="out.parquet", code=6)
    assert "never replaced" in refused(a, b, c, "--overwrite", to=a, code=6)
    table = pq.read_table(cli.folder / b)
    pq.write_table(table, cli.folder / "again.parquet")
    assert "not laid out as Beamlet wrote it" in refused(a, "again.parquet", c)
    table, provenance = contents(cli.folder / "out.1-of-3.arrow")
    table = table.replace_schema_metadata({"beamlet": json.dumps(provenance)})
    with pa.ipc.new_file(cli.folder / "out.1-of-3.arrow", table.schema) as file:
        file.write_table(table[1:])
    assert "but was written with" in refused(*shards("out.arrow", 3), to="all.arrow")
    (cli.folder / "again.parquet").write_bytes((cli.folder / b).read_bytes()[:-9])
    assert "again.parquet" in refused(a, "again.parquet", c)

    again = ["run", "job.yaml", "--shard", "1/3", "--overwrite"]
    cli(*again, "--set", "modules.cut.where=MET_pt > 1")
    assert "differ in their job, at modules.cut.where" in refused(a, b, c)
    assert "another job" in refused(*shards("pt.json", 3), to="all.json")
    cli(*again, "--threads", 1, "--set", "checkpoint_seconds=5")
    cli("merge", "fine.parquet", a, b, c)
    write_inputs(cli.folder, [30, 30], seed=1)
    cli(*again)
    assert "differ in their inputs" in refused(a, b, c)


@pytest.mark.parametrize("shard", ["3/3", "-1/3", "1", "a/b", "0/0", "0/1e9"])
def test_a_wrong_shard_is_refused(cli, shard):
    write_inputs(cli.folder, [3])
    assert "shard" in cli.run(COPY, f"--shard={shard}", code=2).stderr


def spoil(cli):
    """Of five inputs, leaves 0 and 3 whole. Number 1 fails only in its last row group."""
    table = write_inputs(cli.folder, [500, 500, 500, 500, 500], group=100)
    path = cli.folder / "in1.parquet"
    pq.write_table(table[500:1000], path, row_group_size=100, write_page_checksum=True)
    data = bytearray(path.read_bytes())
    data[pq.read_metadata(path).row_group(4).column(1).data_page_offset - 3] ^= 1
    path.write_bytes(data)
    (cli.folder / "in2.parquet").write_bytes(data[:1000])
    (cli.folder / "in4.parquet").unlink()
    return analysis({"files": [f"in{i}.parquet" for i in range(5)]}, **{"from": 1600})


def test_skipped_files_count_in_nothing(cli):
    job = spoil(cli) | {"batch_events": 10}
    assert "in4.parquet" in cli.run(job, code=3).stderr
    job["sinks"]["friends"] = {"file": "of_{input}.parquet"}
    whole, expected = set_aside(cli, job, "--set", "source.files=[in0.parquet, in3.parquet]")
    job["source"]["on_error"] = "skip_file"
    stop(cli, job)
    result = cli.run(job)
    assert counts(result.report) == counts(expected)
    assert result.report["totals"] == expected["totals"]
    table, provenance = contents(cli.folder / "out.parquet")
    assert table.equals(contents(whole / "out.parquet")[0])
    assert (cli.folder / "pt.json").read_bytes() == (whole / "pt.json").read_bytes()
    assert provenance["skipped_files"] == result.report["skipped_files"]
    assert [file["path"] for file in provenance["skipped_files"]] == [
        f"in{i}.parquet" for i in (1, 2, 4)
    ]
    assert "skipped in1.parquet: row group 4" in result.stdout
    assert sorted(p.name for p in cli.folder.glob("of_*")) == ["of_in0.parquet", "of_in3.parquet"]
    assert hidden(cli) == []


def test_shards_skip_a_file_once(cli):
    job = spoil(cli) | {"on_error": "skip_file"}
    whole, _ = set_aside(cli, job)
    run_shards(cli, job, 4)
    cli("merge", "out.parquet", *shards("out.parquet", 4))
    assert_same_events(cli.folder / "out.parquet", whole / "out.parquet", rel=1e-14)
    said = cli.run(job, "--set", "source.files=in2.parquet", "--overwrite", code=3).stderr
    assert "no input can be read" in said


def test_status_of_shards_that_were_not_submitted(cli):
    write_inputs(cli.folder, [9000])
    job = analysis(**{"from": 3100}) | {"batch_events": 10}
    assert "has not been submitted" in cli("status", cli.write(job), code=2).stderr
    cli("run", "job.yaml", "--shard", "0/3")
    stop(cli, job, "--shard", "1/3")
    (found,) = json.loads(cli("status", "job.yaml", "--json").stdout)["jobs"]
    assert [shard["state"] for shard in found["shards"]] == ["done", "stopped", "missing"]
    assert 3100 <= found["events_done"] < 6000
