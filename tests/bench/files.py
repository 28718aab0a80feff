"""The jets workload from file to file, on NanoAOD-like events, against a script."""

import os
import shutil
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
import uproot

from cases import FOLDER, TOOLS, Case, run_job
from workloads import WORKLOADS

FILES = FOLDER / "files"
FEATURES = [f"x{i}" for i in range(16)]
CLASSES = [f"y{i}" for i in range(5)]
MILLION, SMALL, ROUNDS = 10**6, 200, 2
# Events in a basket, a row group or a record batch.
GROUPS = {".root": 10_000, ".parquet": 100_000, ".feather": 65_536}


def events(count, seed=0, unused=True):
    """17 of the 274 columns are used. As in NanoAOD, floats have 10 bits of mantissa."""
    random = np.random.default_rng(seed)

    def floats(size):
        values = random.standard_normal(size, np.float32)
        return (values.view(np.uint32) & 0xFFFFE000).view(np.float32)

    def collection(mean, names):
        counts = random.poisson(mean, count)
        return ak.unflatten(ak.zip({name: floats(counts.sum()) for name in names}), counts)

    fields = {
        "event": np.arange(count) + seed * count,
        "Jet": collection(6, FEATURES + [f"unused{i}" for i in range(4 * unused)]),
    }
    if unused:
        fields["Muon"] = collection(1, [f"unused{i}" for i in range(23)])
        fields |= {f"MET_{i}": floats(count) for i in range(30)}
        fields |= {f"HLT_{i}": random.random(count, np.float32) < 0.02 for i in range(200)}
    return fields


def write(path, parts):
    if path.suffix == ".root":
        with uproot.recreate(path, compression=uproot.ZLIB(1)) as file:
            for part in parts:
                if "Events" not in file:
                    file.mktree("Events", {k: ak.Array(v).type.content for k, v in part.items()})
                file["Events"].extend(part)
        return
    writer = None
    for part in parts:
        table = ak.to_arrow_table(ak.zip(part, depth_limit=1), extensionarray=False)
        if path.suffix == ".parquet":  # as awkward writes it
            options = {"compression": "zstd", "use_dictionary": False}
            writer = writer or pq.ParquetWriter(path, table.schema, **options)
        else:  # as pyarrow does
            options = pa.ipc.IpcWriteOptions(compression="lz4")
            writer = writer or pa.ipc.new_file(path, table.schema, options=options)
        writer.write_table(table, len(table))
    writer.close()


def inputs(kind, suffix):
    """Files that are made once."""
    path = FILES / f"{kind}{suffix}"
    paths = [path.with_stem(f"small{i}") for i in range(500)] if kind == "small" else [path]
    if not paths[-1].exists():
        FILES.mkdir(parents=True, exist_ok=True)
        group = {"small": SMALL, "huge": MILLION}.get(kind, GROUPS[suffix])
        starts = range(0, SMALL if kind == "small" else MILLION, group)
        unfinished = path.with_stem("unfinished")
        write(
            unfinished,
            (events(min(group, MILLION - start), start, kind != "huge") for start in starts),
        )
        for other in paths[:-1]:
            shutil.copy(unfinished, other)
        unfinished.rename(paths[-1])
    return paths


def jets_in(path, names):
    """The events' numbers and some of their jets' columns."""
    if path.suffix == ".root":
        with uproot.open(path) as file:
            arrays = file["Events"].arrays(["event", *(f"Jet_{name}" for name in names)])
        return arrays.event, [arrays[f"Jet_{name}"] for name in names]
    load = ak.from_parquet if path.suffix == ".parquet" else ak.from_feather
    arrays = load(path, columns=["event", "Jet"])
    return arrays.event, [arrays.Jet[name] for name in names]


@cache
def case():
    return Case("jets", WORKLOADS["jets"])


def check(output, count, first):
    """Against eager PyTorch on the `first` events, wherever the output has them."""
    numbers, scores = jets_in(output, CLASSES)
    assert len(numbers) == count
    at = int(np.argmax(numbers.to_numpy() == 0))
    jets = first["Jet"][:SMALL]
    rows = torch.from_numpy(np.stack([ak.flatten(jets[x]).to_numpy() for x in FEATURES], 1))
    got = np.stack([ak.flatten(column[at : at + SMALL]).to_numpy() for column in scores], 1)
    assert np.abs(got - case().results([rows])[0].numpy()).max() < 1e-4


def job(paths, output):
    net = {
        "type": "pytorch",
        "model": case().file("beamlet.pt2"),
        "inputs": [[f"Jet.{name}" for name in FEATURES]],
        "outputs": [[f"Jet.{name}" for name in CLASSES]],
    }
    return {
        "source": {"files": list(map(str, paths))},
        "modules": {"net": net},
        "sinks": {"out": {"file": str(output), "keep": ["event", "Jet.y*"]}},
    }


def time_peer(command, paths, output):
    """Seconds for the whole process, and what it prints."""
    output.unlink(missing_ok=True)
    start = time.perf_counter()
    said = subprocess.check_output([*command, case().file("onnx.onnx"), output, *paths])
    return time.perf_counter() - start, said


def compare(label, kind, source, target):
    paths, output = inputs(kind, source), FILES / f"out{target}"
    count = {"small": SMALL * len(paths)}.get(kind, MILLION)
    group = {"small": SMALL, "huge": MILLION}.get(kind, GROUPS[source])
    first = events(group, unused=kind != "huge")
    reports = []
    for _ in range(ROUNDS):
        output.unlink(missing_ok=True)
        os.sync()  # or Beamlet's own sync would wait for what others have written
        reports.append(run_job(job(paths, output), "--threads", 2))
    check(output, count, first)
    script = [sys.executable, Path(__file__).with_name("script.py")]
    theirs, said = min(
        time_peer(script, paths, output) for _ in range(ROUNDS if kind == "nano" else 1)
    )
    check(output, count, first)
    frame = "-"
    if (kind, source, target) == ("nano", ".root", ".root"):
        frame = f"{time_peer([TOOLS / 'rdataframe'], paths, output)[0]:.2f}"
        check(output, count, first)
    ours = min(report["process_seconds"] for report in reports)
    tenth = run_job(job(paths, output), "--threads", 2, "--max-events", count // 10)
    memory = " / ".join(str(report["peak_memory_bytes"] >> 20) for report in (tenth, reports[0]))
    times = [f"{seconds:.2f}" for seconds in (ours, theirs, float(said))]
    return [label, *times, frame, f"{theirs / ours:.2f}x", memory]


ROWS = [
    ("ROOT to ROOT", "nano", ".root", ".root"),
    ("ROOT to Parquet", "nano", ".root", ".parquet"),
    ("Parquet to Parquet", "nano", ".parquet", ".parquet"),
    ("Feather to Feather", "nano", ".feather", ".feather"),
    ("500 ROOT files of 200 events", "small", ".root", ".root"),
    ("500 Parquet files of 200 events", "small", ".parquet", ".parquet"),
    ("one basket a branch", "huge", ".root", ".root"),
    ("one row group", "huge", ".parquet", ".parquet"),
]


def files():
    """The header and the rows of a table. Each time is a whole process's, on two cores."""
    header = ["a million events, file to file", "Beamlet, s", "script, s", "without its imports, s"]
    header += ["RDataFrame, s", "speed-up", "MiB at a tenth / at all"]
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:2])
    try:
        return header, [compare(*row) for row in ROWS]
    finally:
        os.sched_setaffinity(0, cores)
