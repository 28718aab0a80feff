"""Stopping with a checkpoint, and what may resume from one."""

import os
import resource
import shutil
import signal
import time
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from clusters import (
    FORMATS,
    SINKS,
    analysis,
    assert_same_events,
    counts,
    hidden,
    release_brake,
    set_aside,
    start_braking,
    stop,
    wait_for,
    write_inputs,
)
from conftest import BUILD

WORK = ".out.parquet.beamlet"


@pytest.fixture
def job(cli):
    write_inputs(cli.folder, [200, 3000])
    return analysis(**{"from": 300}) | {"batch_events": 10, "threads": 2}


def resumes(cli, job, *args):
    report = cli.run(job, *args).report
    events = pq.read_table(cli.folder / "out.parquet")["event"].to_numpy()
    assert report["totals"]["n"] == 3200 and (np.diff(events) > 0).all()
    assert len(events) == report["cutflow"][0]["passed"] and hidden(cli) == []
    return report["resumed_from_event"]


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGHUP", "SIGUSR1", "SIGUSR2"])
def test_a_signal_stops_with_a_checkpoint(cli, job, name):
    said = stop(cli, job, signal=signal.Signals[name])
    assert f"stopped after {resumes(cli, job)} of 3200 events" in said


@pytest.mark.parametrize("how", ["option", "slurm"])
def test_a_time_limit_stops_after_some_progress(cli, job, how):
    args = ["--max-seconds", "1e-6"] * (how == "option")
    if how == "slurm":
        cli.env["SLURM_JOB_END_TIME"] = str(int(time.time()))
    for done in (10, 20):
        assert f"after {done} of" in cli("run", cli.write(job), *args, code=85).stderr
    cli.env["SLURM_JOB_END_TIME"] = str(int(time.time()) + 3600)
    assert resumes(cli, job) == 20


def test_a_stop_does_not_wait_for_a_slow_batch(cli, job):
    """The first batch takes over a second, and the one at event 300 would take minutes."""
    job["modules"]["brake"]["microseconds"] = 10**7
    job["modules"] = {
        "which": {"type": "define", "columns": {"early": "-event"}},
        "first": {"type": "brake", "number": "early", "microseconds": 10**6, "sign": "begun"},
        **job["modules"],
    }
    assert "without waiting" in stop(cli, job | {"threads": 1})
    assert resumes(cli, job) == 300


def test_files_of_several_groups_have_the_same_bytes_after_two_stops(cli):
    job = analysis({"type": "toy", "events": 270_000}, FORMATS, **{"from": 230_000})
    job["modules"]["brake"]["microseconds"] = 10
    whole, expected = set_aside(cli, job)
    stop(cli, job, "--threads", 1)
    cli("run", "job.yaml", "--max-seconds", "1e-6", code=85)
    report = cli.run(job).report
    assert report["resumed_from_event"] > 230_000 and counts(report) == counts(expected)
    assert report["batches"] == expected["batches"]
    assert pq.ParquetFile(whole / "out.parquet").num_row_groups > 2
    for path in whole.iterdir():
        if path.name == SINKS["rntuple"]["file"]:
            assert_same_events(cli.folder / path.name, path)
        elif path.name != "report.json":
            assert (cli.folder / path.name).read_bytes() == path.read_bytes(), path.name


def write_table(cli, value):
    table = pa.table({"key": np.arange(3200), "value": np.full(3200, value)})
    pq.write_table(table, cli.folder / "table.parquet")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("job", "the job's key modules.cut.where has changed"),
        ("range", "the job's key --max-events has changed"),
        ("table", "the model or table table.parquet has changed"),
        ("plugin", "the plugin cluster_modules.so has changed"),
        ("input", "the input in1.parquet has changed"),
        ("more", "the input in2.parquet has changed"),
    ],
)
def test_a_changed_job_is_refused_with_the_cause(cli, job, change, message):
    write_table(cli, 1.0)
    job["modules"]["sf"] = {
        "type": "lookup",
        "table": "table.parquet",
        "key": {"key": "event"},
        "columns": {"sf": "value"},
    }
    plugins = shutil.copytree(BUILD / "tests" / "modules", cli.folder / "plugins")
    cli.env["BEAMLET_PLUGIN_PATH"] = str(plugins)
    stop(cli, job)
    args = ["--max-events", 9999] * (change == "range")
    if change == "job":
        job["modules"]["cut"]["where"] = "MET_pt > 6"
    elif change == "table":
        write_table(cli, 2.0)
    elif change == "plugin":
        with (plugins / "cluster_modules.so").open("ab") as file:
            file.write(b"\0")
    elif change == "input":
        os.utime(cli.folder / "in1.parquet", ns=(0, 0))
    elif change == "more":
        pq.write_table(pq.read_table(cli.folder / "in0.parquet")[:0], cli.folder / "in2.parquet")
    before = {path: path.read_bytes() for path in (cli.folder / WORK).iterdir()}
    assert message in cli.run(job, *args, code=2).stderr
    assert {path: path.read_bytes() for path in (cli.folder / WORK).iterdir()} == before
    assert resumes(cli, job, *args, "--overwrite") == 0


def test_a_checkpoint_is_found_beside_any_output(cli, job):
    job["sinks"] = {"friends": {"file": "of_{input}.parquet"}}
    stop(cli, job)
    shutil.copy(cli.folder / "in0.parquet", cli.folder / "in.parquet")
    assert "the input in.parquet has changed" in cli.run(job, code=2).stderr


def test_a_full_disk_loses_only_the_work_since_the_checkpoint(cli, job):
    stop(cli, job)
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (100, 100))
    said = cli("run", "job.yaml", "--set", "checkpoint_seconds=0", code=6, preexec_fn=limit).stderr
    assert "cannot write a checkpoint: File too large" in said
    assert resumes(cli, job) >= 300


def test_how_a_job_runs_may_change(cli, job):
    stop(cli, job)
    job |= {"threads": 1, "batch_events": 7, "checkpoint_seconds": "never", "cluster": {"cpus": 2}}
    assert resumes(cli, job, "--overwrite") > 0


@pytest.mark.parametrize("damage", ["flip", "cut", "gone"])
def test_a_damaged_checkpoint_is_refused(cli, job, damage):
    stop(cli, job)
    path = cli.folder / WORK / "checkpoint"
    data = bytearray(path.read_bytes())
    data[-100] ^= damage == "flip"
    path.write_bytes(data[:40] if damage == "cut" else data)
    if damage == "gone":
        next((cli.folder / WORK).glob("unfinished*")).unlink()
    assert "give --overwrite to start afresh" in cli.run(job, code=6).stderr
    assert resumes(cli, job, "--overwrite") == 0


def test_a_failure_keeps_the_checkpoint(cli, job):
    """Here the output's name is taken as the job ends."""
    process = start_braking(cli, job)
    (cli.folder / "pt.json").write_text("precious")
    (cli.folder / "slow").unlink()
    assert "pt.json exists" in process.communicate()[1]
    (cli.folder / "pt.json").unlink()
    assert resumes(cli, job) == 3200


def test_a_process_whose_lock_is_not_seen_gives_way(cli, job):
    """Removing the lock's file hides it, as some shared file systems do from other nodes."""
    first = start_braking(cli, job | {"checkpoint_seconds": 0})
    wait_for((cli.folder / WORK / "checkpoint").exists, first)
    assert "being written by another process" in cli.run(job, code=6).stderr
    first.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, first.pid, os.WSTOPPED)
    for lock in cli.folder.glob(".*/lock"):
        lock.unlink()
    cli("run", "job.yaml", "--max-seconds", "1e-6", code=85)
    first.send_signal(signal.SIGCONT)
    said = first.communicate()[1]
    assert first.returncode == 6 and ("taken over" in said or "a checkpoint" in said)
    release_brake(cli)
    assert resumes(cli, job) > 0


def test_a_module_that_keeps_nothing_gets_no_checkpoint(cli, job):
    job["modules"]["sum"] = {"type": "adder", "keeps": False}
    job["checkpoint_seconds"] = 0
    assert "module sum collects" in cli.run(job, "--max-seconds", 9, code=2).stderr
    process = start_braking(cli, job)
    process.terminate()
    assert "nothing was written" in process.communicate()[1]
    assert process.returncode == -signal.SIGTERM and hidden(cli) == []
    release_brake(cli)
    assert resumes(cli, job) == 0
    events = pq.read_table(cli.folder / "out.parquet")["event"].to_numpy()
    assert int((cli.folder / "sum.txt").read_text()) == events.sum()


@pytest.mark.parametrize("name", ["SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NSLOTS"])
def test_threads_follow_the_batch_system(cli, job, name):
    cli.env[name] = "1"
    assert cli.run(job | {"threads": "auto"}).report["threads"] == 1
