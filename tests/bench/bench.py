"""Times Beamlet and its peers side by side. docs/performance.md explains the figures."""

import argparse
import platform
import re
import subprocess
from pathlib import Path

import torch

from cases import TOOLS, Case, run_job
from workloads import WORKLOADS

PEERS = [
    ("TorchScript", "torchscript", "torchscript.pt"),
    ("AOTInductor", "aoti", "aoti.pt2"),
    ("AOTInductor", "aoti", "aoti_frozen.pt2"),
    ("ONNX Runtime", "onnx", "onnx.onnx"),
]
NAMES = list(dict.fromkeys(name for name, _, _ in PEERS))
ROUNDS = 3


def table(header, rows):
    print("\n| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|", flush=True)
    for row in rows:
        print("| " + " | ".join(row) + " |", flush=True)


def chunks_for(case):
    """Rows in a batched peer's call: each gets the best of these."""
    if not case.workload.rowwise:
        return []
    return [4, 16, 64] if case.workload.inputs[0].shape else [256, 1024, 4096]


def measure(case, engines):
    """Seconds by (name, batched). Peers that are near the best of their kind are timed again."""
    trials = {
        (*peer, n): case.time_peer(*peer[1:], n) for peer in PEERS for n in [0, *chunks_for(case)]
    }
    times, seconds = {}, {}
    for engine, options in engines.items():
        error, cold = case.check(**options)
        assert error < 1e-5, f"{case.name} on {engine} is off by {error}"
        times[engine] = max(1, round(0.4 / cold))
    for _ in range(ROUNDS):
        for engine, options in engines.items():
            took = case.time_beamlet(times[engine], **options)
            seconds[engine] = min(took, seconds.get(engine, took))
        for trial, took in trials.items():
            rivals = [
                t for k, t in trials.items() if k[0] == trial[0] and bool(k[3]) == bool(trial[3])
            ]
            if took == min(rivals) and trial[0] != "TorchScript":
                trials[trial] = min(took, case.time_peer(*trial[1:]))
    for (name, _, _, chunk), took in trials.items():
        seconds[name, chunk > 0] = min(took, seconds.get((name, chunk > 0), took))
    return seconds


def models(names):
    results = {
        name: measure(Case(name, WORKLOADS[name]), {"aot": {"engine": "aot"}}) for name in names
    }

    def micros(name, key):
        seconds = results[name].get(key)
        return f"{seconds / WORKLOADS[name].events * 1e6:.2f}" if seconds else "-"

    keys = [(peer, batched) for batched in (False, True) for peer in NAMES]
    header = [f"{peer}, {'batched' if batched else 'per event'}" for peer, batched in keys]
    table(
        ["µs an event", *header, "Beamlet aot"],
        ([n, *(micros(n, k) for k in [*keys, "aot"])] for n in names),
    )
    rows = []
    for name, seconds in results.items():
        per_event = min(seconds[peer, False] for peer in NAMES)
        direct = min(took for key, took in seconds.items() if key[0] == "AOTInductor")
        rows.append([name, f"{per_event / seconds['aot']:.2f}x", f"{direct / seconds['aot']:.2f}x"])
    table(["aot against", "fastest per-event peer", "AOTInductor called directly"], rows)


def framework():
    jets = Case("jets", WORKLOADS["jets"])
    empty = jets.job(times=200)
    empty["modules"] = {"nothing": {"type": "nothing"}}
    empty["sinks"]["out"]["keep"] = ["C0.x0_0"]
    rate = max(
        run_job(empty, "--threads", 1, "--batch-events", 1)["events_per_second"]
        for _ in range(ROUNDS)
    )
    rows = [["an empty pipeline, one event a batch", f"{rate / 1e6:.1f} million events/s"]]
    for case in (jets, Case("tracks", WORKLOADS["tracks"])):
        pairs = [[case.time_beamlet(40, threads) for threads in (1, 2)] for _ in range(ROUNDS)]
        one, two = map(min, zip(*pairs, strict=True))
        rows.append([f"{case.name}, 2 threads against 1", f"{one / two:.2f}x"])
    for millions in (1, 10):
        job = jets.job("out.parquet", times=millions * 10**6 // jets.workload.events)
        peak = run_job(job, "--threads", 2)["peak_memory_bytes"]
        rows.append(
            [f"peak memory, jets to Parquet, {millions} million events", f"{peak >> 20} MiB"]
        )
    table(["framework", "figure"], rows)


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench")
    parser.add_argument(
        "parts", nargs="*", choices=[*WORKLOADS, "framework"], help="by default, all"
    )
    parts = parser.parse_args().parts or [*WORKLOADS, "framework"]
    torch.set_num_threads(1)
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    peak = float(subprocess.check_output(TOOLS / "fma_peak"))
    processor = name[1] if name else platform.machine()
    print(f"{processor}, {peak / 1e9:.0f} GFLOP/s a core; PyTorch {torch.__version__}")
    if names := [part for part in parts if part in WORKLOADS]:
        models(names)
    if "framework" in parts:
        framework()


if __name__ == "__main__":
    main()
