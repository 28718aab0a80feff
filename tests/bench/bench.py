"""Times Beamlet and its peers side by side. docs/performance.md explains the figures."""

import argparse
import platform
import re
import subprocess
from pathlib import Path

import torch

from cases import TOOLS, Case, run_job
from chart import chart
from cluster import cluster
from features import features
from files import files
from lookup import lookups
from networks import NETWORKS
from workloads import WORKLOADS, random_mlp

PEERS = [
    ("TorchScript", "torchscript", "torchscript.pt"),
    ("AOTInductor", "aoti", "aoti.pt2"),
    ("AOTInductor", "aoti", "aoti_frozen.pt2"),
    ("ONNX Runtime", "onnx", "onnx.onnx"),
]
NAMES = list(dict.fromkeys(name for name, _, _ in PEERS))
ROUNDS = 3
RANDOM_SHAPES = 12
TABLES = {"features": features, "lookup": lookups, "files": files, "cluster": cluster}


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


def figure(value, digits=3):
    return "-" if value is None else f"{float(f'{value:.{digits}g}'):,g}"


def fastest(seconds, batched=(False, True), peers=NAMES):
    return min((seconds[p, b] for p in peers for b in batched if (p, b) in seconds), default=None)


def models(names, peak):
    cases = {name: Case(name, WORKLOADS[name]) for name in names}
    engines = {"aot": {"engine": "aot"}, "graph": {"engine": "auto"}}
    results = {name: measure(case, engines) for name, case in cases.items()}
    keys = [(peer, batched) for batched in (False, True) for peer in NAMES]
    header = [f"{peer}, {'batched' if batched else 'per event'}" for peer, batched in keys]
    times, ratios = [], []
    for name, seconds in results.items():
        unit = 1e6 / WORKLOADS[name].events
        times.append(
            [
                name,
                *(figure(seconds[k] * unit if k in seconds else None) for k in [*keys, *engines]),
            ]
        )
        rivals = [
            fastest(seconds, [False]),
            fastest(seconds, [True]),
            fastest(seconds, peers=["AOTInductor"]),
        ]
        pairs = [(r, "graph") for r in rivals] + [(rivals[0], "aot"), (rivals[2], "aot")]
        cells = [f"{rival / seconds[engine]:.2f}x" if rival else "-" for rival, engine in pairs]
        ratios.append(
            [name, *cells[:3], f"{cases[name].flops / seconds['graph'] / peak:.0%}", *cells[3:]]
        )
    table(["µs an event", *header, "Beamlet aot", "Beamlet graph"], times)
    header = [
        "graph : per-event peers",
        "graph : batched peers",
        "graph : AOTInductor",
        "graph, of the FMA peak",
    ]
    table(["speed-up", *header, "aot : per-event peers", "aot : AOTInductor"], ratios)
    return results


def others(kind, workloads, peak):
    """Networks that nothing was tuned to, each against the peers' best on the same rows."""
    rows, points = [], []
    for number, (label, workload) in enumerate(workloads):
        case = Case(f"{kind}{number}", workload)
        error, cold = case.check()
        assert error < 1e-4, f"{label} is off by {error}"
        whole = int(case.offsets[0][-1])
        chunks = [
            n for n in ((32, 256) if workload.inputs[0].shape else (256, 4096)) if n < whole
        ] or [whole]
        peers = [PEERS[0], PEERS[1], PEERS[3]]
        best = min(case.time_peer(*peer[1:], n) for peer in peers for n in chunks)
        ours = min(case.time_beamlet(max(1, round(0.3 / cold))) for _ in range(2))
        points.append((f"{label} x {whole:,}", best / ours))
        rows.append(
            [
                points[-1][0],
                figure(best * 1e6),
                figure(ours * 1e6),
                f"{best / ours:.2f}x",
                f"{case.flops / ours / peak:.0%}",
            ]
        )
    table(
        [
            "network x rows",
            "best peer, µs",
            "Beamlet, µs",
            "speed-up",
            "of the FMA peak",
        ],
        rows,
    )
    return points


def start_up():
    jets = Case("jets", WORKLOADS["jets"])
    rows = []
    for engine in ("graph", "aot"):
        job = {"source": {"type": "toy", "events": 1}, "sinks": {"out": {"file": "out.parquet"}}}
        net = {
            "engine": engine,
            "inputs": [["Jet.pt"] * 16],
            "outputs": [[f"Jet.y{i}" for i in range(5)]],
        }
        job["modules"] = {"net": jets.job()["modules"]["net"] | net}
        runs = [run_job(job) for _ in range(10)]
        rows.append(
            [
                engine,
                figure(min(r["process_seconds"] for r in runs) * 1e3),
                str(runs[0]["peak_memory_bytes"] >> 20),
            ]
        )
    table(["a 1-event job, to Parquet", "ms", "MiB"], rows)


def precision():
    rows = []
    for name in ("jets", "wide", "attention"):
        case = Case(name, WORKLOADS[name])
        error, cold = case.check(precision="bf16")
        used = run_job(case.job(precision="bf16"))["modules"]["net"]["precision"]
        plain, rounded = (
            case.time_beamlet(max(1, round(0.4 / cold)), precision=p) for p in ("fp32", "bf16")
        )
        rows.append([name, used, f"{plain / rounded:.2f}x", f"{error:.1e}"])
    table(["precision: bf16", "runs as", "speed-up", "largest error"], rows)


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
    everything = [*WORKLOADS, "shapes", "networks", "start-up", "bf16", "framework", *TABLES]
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(everything)}; by default all")
    parser.add_argument("--chart", type=Path, help="an SVG file to draw the speed-ups in")
    arguments = parser.parse_args()
    parts = arguments.parts or everything
    if unknown := set(parts) - set(everything):
        parser.error(f"no such part: {unknown.pop()}")
    torch.set_num_threads(1)
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    peak = float(subprocess.check_output(TOOLS / "fma_peak"))
    processor = name[1] if name else platform.machine()
    print(f"{processor}, {peak / 1e9:.0f} GFLOP/s a core; PyTorch {torch.__version__}")
    groups = {}
    if names := [part for part in parts if part in WORKLOADS]:
        results = models(names, peak).items()
        groups["Workloads"] = [(name, fastest(s) / s["graph"]) for name, s in results]
    if "shapes" in parts:
        groups["Random networks x rows"] = others(
            "shape", map(random_mlp, range(RANDOM_SHAPES)), peak
        )
    if "networks" in parts:
        groups["Other networks x rows"] = others("network", NETWORKS.items(), peak)
    for part, run in {"start-up": start_up, "bf16": precision, "framework": framework}.items():
        if part in parts:
            run()
    for part, run in TABLES.items():
        if part in parts:
            table(*run())
    if arguments.chart:
        arguments.chart.write_text(chart(groups))


if __name__ == "__main__":
    main()
