"""`submit` and `status`, with stand-ins for the batch systems' commands."""

import json
import os
import re
import shutil
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from clusters import analysis, assert_same_events, set_aside, write_inputs

SUBMIT = ["submit", "job.yaml", "--to", "slurm", "--shards", 4]
RESOURCES = {"cpus": 4, "memory": "1.5 GB", "gpus": 1, "time": "1-02:30", "partition": "gpu"}


class Queue:
    """Notes what is submitted, and shows the queue that a test has set."""

    def __init__(self, cli, folder):
        self.cli, self.folder = cli, folder
        scripts = {
            "sbatch": 'echo "$@" >>"$0.calls"',
            "condor_submit": 'echo "$@" >>"$0.calls"',
            "squeue": 'cat "${0%/*}/queue"',
            "condor_q": 'cat "${0%/*}/queue"',
            "scontrol": "echo MaxArraySize = 3",
        }
        for name, text in scripts.items():
            (folder / name).write_text(f"#!/bin/sh\n{text}\n")
            (folder / name).chmod(0o755)
        self.show("")
        cli.env["PATH"] = f"{folder}:{cli.env['PATH']}"

    def show(self, text):
        (self.folder / "queue").write_text(text)

    def submit(self, *args):
        """The shards that the command has sent."""
        (calls := self.folder / "sbatch.calls").write_text("")
        self.cli(*args)
        sent = []
        for indices, first in re.findall(r"--array=(\S+) .* (\d+)\n", calls.read_text()):
            for part in indices.split(","):
                ends = [int(end) for end in part.split("-")]
                assert ends[-1] < 3
                sent += range(int(first) + ends[0], int(first) + ends[-1] + 1)
        return sent

    def run(self, shard, code=0):
        """As a node would: elsewhere, and without the environment."""
        (script,) = self.cli.folder.glob("*.submitted/*/run.sh")
        env = {"SLURM_ARRAY_TASK_ID": "0"}
        assert subprocess.call([script, str(shard)], cwd="/", env=env) == code


@pytest.fixture
def queue(cli, tmp_path_factory):
    return Queue(cli, tmp_path_factory.mktemp("bin"))


def states(cli):
    (job,) = json.loads(cli("status", "job.yaml", "--json").stdout)["jobs"]
    return [shard["state"] for shard in job["shards"]]


def test_only_what_is_neither_done_nor_queued_is_sent_again(cli, queue):
    write_inputs(cli.folder, [50, 50, 50, 50])
    cli.write(analysis())
    assert queue.submit(*SUBMIT) == [0, 1, 2, 3]
    queue.run(0)
    queue.run(0, code=6)
    good = (cli.folder / "in1.parquet").read_bytes()
    (cli.folder / "in1.parquet").write_bytes(good[:-1])
    queue.run(1, code=3)
    queue.show(
        "0 1 FAILED NonZeroExitCode\n0 2 TIMEOUT TimeLimit\n"
        "3 0 PENDING Resources\n3 0 CANCELLED None\n"
    )
    assert states(cli) == ["done", "failed", "missing", "queued"]
    said = cli("status", "job.yaml").stdout
    assert "shard 1: in1.parquet: it has changed since the job was submitted" in said
    assert "shard 2: Slurm says TIMEOUT" in said
    assert re.search(r"50 of 200 events, \d+ events/s", said)
    assert queue.submit(*SUBMIT) == queue.submit(*SUBMIT[:2]) == [1, 2]
    (cli.folder / "in1.parquet").write_bytes(good)
    for shard in (1, 2, 3):
        queue.run(shard)
    assert queue.submit(*SUBMIT) == []
    for path in cli.folder.glob("*.2-of-4.*"):
        path.unlink()
    assert queue.submit(*SUBMIT, "--threads", 3) == [2]
    queue.run(2)
    assert json.loads(next(cli.folder.rglob("reports/2.json")).read_text())["threads"] == 3
    (queue.folder / "queue").unlink()
    assert "cannot tell which shards are queued" in cli(*SUBMIT, code=2).stderr
    assert states(cli) == ["done"] * 4


def test_a_submitted_shard_needs_its_own_files_alone(cli, queue):
    write_inputs(cli.folder, [50, 50, 50, 50])
    cli.env["CUT"] = "MET_pt > 5"
    job = analysis()
    job["modules"]["cut"]["where"] = "${CUT}"
    whole, _ = set_aside(cli, job)
    queue.submit(*SUBMIT)
    shutil.copy(cli.folder / "in0.parquet", cli.folder / "in00.parquet")
    for shard in range(4):
        if shard == 2:
            assert "those submitted in" in cli("run", "job.yaml", "--shard", "2/4").stderr
        else:
            queue.run(shard)
        (cli.folder / f"in{shard}.parquet").write_text("no longer a Parquet file")
    assert states(cli) == ["done"] * 4
    cli("merge", "out.parquet", *cli.folder.glob("out.*-of-4.parquet"))
    assert_same_events(cli.folder / "out.parquet", whole / "out.parquet", rel=1e-14)


def test_the_columns_of_all_inputs_are_frozen(cli, queue):
    first = {"a": pa.array([1, 2], pa.int8()), "text": ["x", "y"], "jet_pt": [[1.0], []]}
    pq.write_table(pa.table(first), cli.folder / "in0.parquet")
    pq.write_table(pa.table({"a": [300, None], "b": [1.5, 2]}), cli.folder / "in1.parquet")
    source = {
        "files": "in*",
        "rename": {"jet": "Jet"},
        "defaults": {"b": None, "Jet.pt": 0, "c": True},
    }
    cli.write({"source": source, "sinks": {"out": {"file": "out.parquet", "drop": "text"}}})
    for shard in queue.submit(*SUBMIT):
        queue.run(shard)
    cli("merge", "out.parquet", *cli.folder.glob("out.*-of-4.parquet"))
    assert pq.read_table(cli.folder / "out.parquet").to_pydict() == {
        "a": [1, 2, 300, None],
        "Jet": [[{"pt": 1.0}], [], [], []],
        "b": [None, None, 1.5, 2],
        "c": [True] * 4,
    }


def test_a_changed_job_starts_afresh_only_on_request(cli, queue):
    table = write_inputs(cli.folder, [40]).select(["event", "MET_pt"])
    pq.write_table(table, cli.folder / "table.parquet")
    job = analysis()
    job["modules"]["sf"] = {
        "type": "lookup",
        "table": "table.parquet",
        "key": {"event": "event"},
        "columns": {"sf": "MET_pt"},
    }
    cli.write(job)
    queue.submit(*SUBMIT)
    queue.run(0)
    assert queue.submit(*SUBMIT, "--overwrite", "--set", "cluster.memory=9G") == [1, 2, 3]
    assert "submitted in 4 shards" in cli(*SUBMIT[:-1], 5, code=2).stderr
    said = cli(*SUBMIT, "--set", "modules.cut.where=MET_pt > 9", code=2).stderr
    assert "modules.cut.where has changed since the job was submitted" in said
    pq.write_table(table, cli.folder / "table.parquet", compression="none")
    assert "table.parquet has changed" in cli(*SUBMIT, code=2).stderr
    queue.run(1, code=2)
    assert "shard 1: the model or table table.parquet" in cli("status", "job.yaml").stdout
    queue.show("0 2 RUNNING None\n")
    assert "cancel them first" in cli(*SUBMIT, "--overwrite", code=2).stderr
    queue.show("")
    assert queue.submit(*SUBMIT, "--overwrite") == [0, 1, 2, 3]
    assert states(cli) == ["missing"] * 4
    queue.run(0)


def test_one_job_file_serves_several_samples(cli, queue):
    write_inputs(cli.folder, [4, 6])
    cli.write({"source": {"files": "in${N}.parquet"}, "sinks": {"out": {"file": "out${N}.arrow"}}})
    for sample in "01":
        cli.env["N"] = sample
        assert queue.submit(*SUBMIT) == [0, 1, 2, 3]
    del cli.env["N"]
    said = cli("status", "job.yaml").stdout
    assert all(text in said for text in ("out0.arrow", "out1.arrow", "of 4 events", "of 6 events"))


@pytest.mark.parametrize("to", ["slurm", "condor"])
def test_names_stay_text(cli, queue, to):
    odd = "a b'c\"$(touch ran)`touch ran`%j;#\\é\n"
    (cli.folder / odd).mkdir()
    cli.folder /= odd
    write_inputs(cli.folder, [8])
    (cli.folder / "in0.parquet").rename(cli.folder / f"{odd}${{X}}.parquet")
    cli.env["BEAMLET_PLUGIN_PATH"] += f":{odd}"
    cli.env["NAME"] = f"{odd}${{X}}"
    job = {"source": {"files": "${NAME}.parquet"}, "sinks": {"out": {"file": "${NAME}.arrow"}}}
    (cli.folder / cli.write(job)).rename(cli.folder / f"-{odd}.yaml")
    cli("submit", f"./-{odd}.yaml", "--to", to, "--shards", 2)
    queue.run(1)
    assert (cli.folder / f"{odd}${{X}}.1-of-2.arrow").exists()
    assert "1 done: 1" in cli("status", f"./-{odd}.yaml").stdout
    assert not list(cli.folder.parent.rglob("ran"))


def test_a_dry_run_shows_the_resources_and_binds_nothing(cli, queue):
    write_inputs(cli.folder, [8])
    cli.write(analysis() | {"backend": "cuda", "cluster": RESOURCES | {"options": "--qos=low"}})
    said = cli(*SUBMIT, "--dry-run").stdout
    for line in ("cpus-per-task=4", "mem=1536M", "gres=gpu:1", "time=26:30:00", "partition=gpu"):
        assert f"#SBATCH --{line}\n" in said
    assert "#SBATCH --qos=low\n" in said and said.count("# sbatch --array=") == 2
    assert not (queue.folder / "sbatch.calls").exists()
    assert queue.submit(*SUBMIT[:-1], 2, "--set", "modules.cut.where=MET_pt > 9") == [0, 1]


@pytest.mark.parametrize(
    ("setting", "code", "message"),
    [
        ("cluster.memory=lots", 2, "'memory' takes a size"),
        ("cluster.time=1:2:3:4", 2, "'time' takes a time"),
        ("cluster.time=-5", 2, "'time' takes a time"),
        ("cluster.cpus=1", 2, "2 threads, but asks for 1 cpus"),
        ("cluster.cpu=2", 2, "did you mean 'cpus'"),
        ("cluster.partition=a b", 2, "a plain name"),
        ("cluster.options=a\nb", 2, "single lines"),
        ("modules.cut.where=MET > 1", 2, "unknown column"),
        ("source.files=absent.parquet", 3, "absent.parquet"),
        ("sinks.parquet.file=old.parquet", 6, "old.3-of-4.parquet exists"),
    ],
)
def test_the_job_is_checked_first(cli, queue, setting, code, message):
    write_inputs(cli.folder, [8])
    (cli.folder / "old.3-of-4.parquet").touch()
    cli.write(analysis() | {"threads": 2})
    before = set(cli.folder.iterdir())
    assert message in cli(*SUBMIT, "--set", setting, code=code).stderr
    assert set(cli.folder.iterdir()) == before and not (queue.folder / "sbatch.calls").exists()


def test_condors_queue_is_followed(cli, queue):
    write_inputs(cli.folder, [8])
    cli.write(analysis())
    cli(*SUBMIT[:3], "condor", *SUBMIT[4:])
    queue.run(0)
    queue.show("1 2 undefined\n2 5 Out of memory\n3 3 undefined\n")
    assert states(cli) == ["done", "running", "queued", "missing"]
    assert "shard 2: held: Out of memory" in cli("status", "job.yaml").stdout
    assert "queue shard from (\n3\n)" in cli("submit", "job.yaml", "--dry-run").stdout


@pytest.mark.skipif(not shutil.which("condor_submit"), reason="condor_submit is not installed")
def test_condor_takes_the_description(cli):
    write_inputs(cli.folder, [8])
    cli.write(analysis() | {"cluster": RESOURCES | {"account": "higgs"}})
    said = cli(*SUBMIT[:3], "condor", *SUBMIT[4:], "--dry-run").stdout
    (cli.folder / "printed.sub").write_text(said)
    result = subprocess.run(
        ["condor_submit", "-dry-run", "-", "printed.sub"],
        cwd=cli.folder,
        env=os.environ
        | {
            "CONDOR_CONFIG": "/dev/null",
            "_CONDOR_NETWORK_INTERFACE": "127.0.0.1",
            "_CONDOR_NETWORK_HOSTNAME": "localhost",
        },
        capture_output=True,
        text=True,
        check=True,
    )
    assert "WARNING" not in result.stdout + result.stderr
    assert re.findall(r'^Args="(\d+)"', result.stdout, re.MULTILINE) == ["0", "1", "2", "3"]
    wanted = ["RequestCpus=4", "RequestMemory=1536", "RequestGPUs=1", "MaxRuntime=95400"]
    for line in [*wanted, "SuccessCheckpointExitCode=85", "BeamletShard=3", 'AcctGroup="higgs"']:
        assert f"\n{line}\n" in result.stdout
