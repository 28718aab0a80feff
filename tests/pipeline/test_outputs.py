"""A file under its final name is complete, and nothing else is ever replaced."""

import subprocess
import time

import numpy as np
import pytest

from events import job, output, save, toy_job

SLOW = toy_job(100_000, {"slow": {"type": "trouble", "microseconds": 1000}}) | {"batch_events": 5}


def names(cli):
    return sorted(path.name for path in cli.folder.iterdir())


def start_writing(cli, slow=SLOW):
    process = cli.start(slow, stderr=subprocess.PIPE)
    while not list(cli.folder.glob(".out.parquet.beamlet/unfinished*")):
        assert process.poll() is None
        time.sleep(0.01)
    return process


def test_an_existing_file_is_replaced_only_on_request(cli):
    (cli.folder / "out.parquet").write_text("precious")
    assert "out.parquet exists; give --overwrite" in cli.run(toy_job(5), code=6).stderr
    failing = toy_job(5, {"picky": {"type": "trouble", "fail_from": 3}})
    cli.run(failing, "--overwrite", code=4)
    assert (cli.folder / "out.parquet").read_text() == "precious"
    cli.run(toy_job(5), "--overwrite")
    assert len(output(cli)) == 5


def test_a_file_that_appears_during_the_job_is_kept(cli):
    process = start_writing(cli, SLOW | {"source": {"type": "toy", "events": 600}})
    (cli.folder / "out.parquet").write_text("precious")
    process.communicate()
    assert process.returncode == 6
    assert (cli.folder / "out.parquet").read_text() == "precious"


@pytest.mark.parametrize(
    "args",
    [
        ["--set", "sinks.out.file=./in.parquet"],
        ["--set", "sinks.out.file=link.parquet"],
        ["--report", "in.parquet"],
        ["--report", "job.yaml"],
    ],
)
def test_an_input_is_never_replaced(cli, args):
    save(cli, x=np.arange(3))
    (cli.folder / "link.parquet").symlink_to("in.parquet")
    before = (cli.folder / "in.parquet").read_bytes()
    assert "is an input of this job" in cli.run(job(), "--overwrite", *args, code=6).stderr
    assert (cli.folder / "in.parquet").read_bytes() == before


@pytest.mark.parametrize(
    ("setting", "code", "message"),
    [
        ("sinks.other.file=./out.parquet", 2, "is written twice"),
        ("sinks.out.file=absent/out.parquet", 6, "cannot use its folder"),
        ("source.files=absent.parquet", 3, "absent.parquet: No such file"),
        ("source.files=absent*.parquet", 3, "no file matches absent*.parquet"),
        ("source.files=job.yaml", 3, "job.yaml: the extension picks the format"),
        ("source.files=[in.parquet, ./in.parquet]", 2, "is listed twice"),
        ("source.files=[in.parquet, other.parquet]", 3, "other.parquet: it has no column x"),
        ("source.files=[in.parquet, real.parquet]", 3, "x is float64, but int64 in in.parquet"),
    ],
)
def test_wrong_files(cli, setting, code, message):
    save(cli, x=np.arange(3))
    save(cli, "other.parquet", y=np.arange(3))
    save(cli, "real.parquet", x=np.arange(3.0))
    assert message in cli.run(job(), "--set", setting, code=code).stderr


def test_sinks_keep_and_drop_by_pattern(cli):
    two = toy_job(5, keep=["Jet.phi", "event", "Jet.p*"])
    two["sinks"]["rest"] = {"file": "rest.PARQUET", "drop": ["Jet", "r*"]}
    assert cli.run(two).report["sinks"]["rest"]["events_written"] == 5
    assert output(cli).fields == ["Jet", "event"]
    assert output(cli).Jet.fields == ["phi", "pt"]
    assert "5 events, 2 columns" in cli("inspect", "rest.PARQUET").stdout


def test_a_killed_job_leaves_only_its_work_folder_and_blocks_nobody(cli):
    process = start_writing(cli)
    assert "being written by another process" in cli.run(toy_job(5), code=6).stderr
    process.kill()
    process.communicate()
    assert names(cli) == [".out.parquet.beamlet", "job.yaml"]
    cli.run(toy_job(5))
    assert names(cli) == ["job.yaml", "out.parquet", "report.json"]
