"""What checkpoints cost, and how fast `merge`, `submit` and `status` are."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pyarrow.parquet as pq
import uproot

import slurm
from conftest import BUILD

FOLDER = BUILD / "bench" / "cluster"
BEAMLET = BUILD / "bin" / "beamlet"
ROUNDS, DEFAULT_PERIOD, PERIOD = 2, 60, 0.2
SINKS = {
    "Parquet": {"file": "out.parquet"},
    "TTree": {"file": "tree.root"},
    "RNTuple": {"file": "ntuple.root", "format": "rntuple"},
}
# With the encodings that pyarrow writes fastest.
REWRITE = """
import sys, pyarrow.parquet as pq
output, *shards = sys.argv[1:]
schema = pq.read_schema(shards[0])
with pq.ParquetWriter(output, schema, compression="zstd", use_dictionary=False) as out:
    for shard in shards:
        out.write_table(pq.read_table(shard))
"""


def timed(*command, env=None):
    os.sync()  # or Beamlet's own sync would wait for what others have written
    start = time.perf_counter()
    result = subprocess.run(
        list(map(str, command)), cwd=FOLDER, env=env, text=True, capture_output=True, check=False
    )
    assert result.returncode == 0, result.stderr
    return time.perf_counter() - start, result.stdout


def best(output, *command):
    times = []
    for _ in range(ROUNDS):
        (FOLDER / output).unlink(missing_ok=True)
        times.append(timed(*command)[0])
    return min(times)


def write_job(source, sinks, **more):
    (FOLDER / "job.yaml").write_text(json.dumps({"source": source, "sinks": sinks, **more}))
    return "job.yaml"


def checkpoints(name):
    """The job does nothing but write, which is the worst case. It takes them far more often than
    by default, so that their cost shows above the noise."""
    sink = SINKS[name]
    job = write_job(
        {"type": "toy", "events": 10**6 if name == "RNTuple" else 15 * 10**5}, {"out": sink}
    )
    command = [BEAMLET, "run", job, "--threads", 2, "--overwrite", "--report", "r.json", "--set"]
    without = best(sink["file"], *command, "checkpoint_seconds=never")
    with_them = best(sink["file"], *command, f"checkpoint_seconds={PERIOD}")
    count = json.loads((FOLDER / "r.json").read_text())["checkpoints"]
    share = max(0, with_them - without) / count / DEFAULT_PERIOD
    label = f"{name} with {count} checkpoints"
    return [label, f"{with_them:.2f}", "none", f"{without:.2f}", f"{share:.2%} at one a minute"]


def count_events(path):
    if path.suffix == ".parquet":
        return len(pq.read_table(path, columns=["event"]))
    with uproot.open(path) as file:
        return len(file["Events"]["event"].array())


def merges(events, n_shards):
    job = write_job({"type": "toy", "events": events}, SINKS)
    for shard in range(n_shards):
        timed(BEAMLET, "run", job, "--overwrite", "--shard", f"{shard}/{n_shards}")
    for name, sink in SINKS.items():
        output = sink["file"]
        shards = [output.replace(".", f".{shard}-of-{n_shards}.") for shard in range(n_shards)]
        ours = best(output, BEAMLET, "merge", output, *shards)
        assert count_events(FOLDER / output) == events
        size = (FOLDER / output).stat().st_size >> 20
        hadd = [Path(sys.executable).with_name("hadd"), "-v", 0, "-ff"]
        peer = [sys.executable, "-c", REWRITE] if name == "Parquet" else hadd
        theirs = best(output, *peer, output, *shards)
        assert count_events(FOLDER / output) == events
        label = f"merge {n_shards} {name} shards, {size} MiB"
        peer_name = "pyarrow" if name == "Parquet" else "hadd"
        yield [label, f"{ours:.2f}", peer_name, f"{theirs:.2f}", f"{theirs / ours:.1f}x"]


def submissions(name, running, n_files=10_000, n_shards=1000):
    """Slurm holds the shards. Half of them then get the record of one that has run."""
    first = FOLDER / SINKS[name]["file"]
    timed(
        BEAMLET,
        "run",
        write_job({"type": "toy", "events": 20}, {"out": SINKS[name]}),
        "--overwrite",
    )
    (inputs := FOLDER / name).mkdir()
    for i in range(n_files):
        shutil.copyfile(first, inputs / f"{i}{first.suffix}")
    sinks = {"out": {"file": f"from_{name}.parquet"}}
    job = write_job({"files": f"{name}/*"}, sinks, cluster={"options": "--hold"})
    submit, _ = timed(
        BEAMLET, "submit", job, "--to", "slurm", "--shards", n_shards, env=running.env
    )
    timed(BEAMLET, "run", job, "--shard", f"0/{n_shards}")
    (record,) = FOLDER.glob("job.submitted/*/shards/0.json")
    for shard in range(1, n_shards // 2):
        shutil.copyfile(record, record.with_stem(str(shard)))
    status, said = timed(BEAMLET, "status", job, env=running.env)
    assert f"{n_shards // 2} done" in said and f"{n_shards // 2} queued" in said
    shutil.rmtree(FOLDER / "job.submitted")
    for command, seconds in (("submit", submit), ("status", status)):
        label = f"{command}, {n_files:,} {name} files in {n_shards:,} shards"
        yield [label, f"{seconds:.2f}", "-", "-", "-"]


def cluster():
    """The header and the rows of a table. Each time is a whole process's; Beamlet's include syncing
    the output, and the others' do not."""
    header = ["on a cluster", "Beamlet, s", "against", "s", "cost or speed-up"]
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    try:
        rows = [*map(checkpoints, SINKS), *merges(2 * 10**6, 10)]
        if not slurm.why_none():
            with slurm.one_node(cpus=1, array_size=1001, log=subprocess.DEVNULL) as running:
                rows += [*submissions("Parquet", running), *submissions("TTree", running)]
        return header, rows
    finally:
        shutil.rmtree(FOLDER)
