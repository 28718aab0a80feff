"""A job that is stopped, resumed, divided and merged, cheaply enough for the sanitizers."""

import json

from clusters import (
    analysis,
    assert_same_events,
    assert_same_histogram,
    counts,
    hidden,
    set_aside,
    stop,
    write_inputs,
)


def test_a_resumed_job_has_the_results_of_an_uninterrupted_one(cli, backend):
    write_inputs(cli.folder, [150, 0, 700], group=64)
    job = analysis(formats=["parquet", "arrow"], **{"from": 300})
    job["modules"]["sum"] = {"type": "adder"}
    job["modules"]["wide"] = {"type": "widen", "from": "MET_pt", "to": "wide"}
    job["sinks"]["friends"] = {"file": "of_{input}.arrow", "friend": True}
    job |= {"batch_events": 20, "checkpoint_seconds": 0.01, "threads": 3, "backend": backend}
    whole, expected = set_aside(cli, job)
    assert "the same command resumes" in stop(cli, job)
    assert not list(cli.folder.glob("o*"))
    report = cli.run(job).report
    assert 300 <= report["resumed_from_event"] < 850
    assert counts(report) == counts(expected) and report["totals"] == expected["totals"]
    for path in whole.iterdir():
        if path.name != "report.json":
            assert (cli.folder / path.name).read_bytes() == path.read_bytes(), path.name
    assert hidden(cli) == []


def test_merged_shards_have_the_results_of_one_job(cli):
    write_inputs(cli.folder, [150, 0, *[2] * 35], group=64)
    job = analysis(formats=["parquet", "arrow"]) | {"threads": 3}
    whole, expected = set_aside(cli, job)
    for shard in range(3):
        cli("run", "job.yaml", "--shard", f"{shard}/3", "--report", f"report.{shard}-of-3.json")
    for name in ("out.parquet", "out.arrow", "pt.json", "report.json"):
        cli("merge", name, *(name.replace(".", f".{shard}-of-3.") for shard in (2, 0, 1)))
    for name in ("out.parquet", "out.arrow"):
        assert_same_events(cli.folder / name, whole / name, rel=1e-14)
    assert_same_histogram(cli.folder / "pt.json", whole / "pt.json", rel=1e-14)
    assert counts(json.loads((cli.folder / "report.json").read_text())) == counts(expected)
    assert "3 done: 0-2" in cli("status", "job.yaml").stdout
    cli.env["PATH"] = str(cli.folder)  # so that this machine's own Slurm is not asked
    dry_run = ["submit", "job.yaml", "--to", "slurm", "--shards", 3, "--dry-run", "--overwrite"]
    assert "--array=0-2" in cli(*dry_run).stdout
