"""Times models on a GPU, beside AOTInductor, and prints one table. docs/engines.md explains it.

    PYTHONPATH=tests python tests/bench/gpu.py

`--backend test` goes through the same steps on the simulated device, with small samples and the
peers on the CPU. Only its errors mean anything then.
"""

import argparse
import os
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import numpy as np
import pyarrow.feather
import torch
import torch._inductor.codecache  # which loading a package needs, and does not import
from torch import nn

import beamlet
from beamlet import machine
from cases import FOLDER, TOOLS, Case, run_job
from workloads import WORKLOADS

PEERED = ("jets", "tracks", "sets", "hits")
PER_EVENT = {"jets": 4**8, "attention": 4**5}  # and the largest event to try


class PaddedSets(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x, mask):
        return self.model.rho((self.model.phi(x) * mask).sum(1)).softmax(1)


class PaddedHits(PaddedSets):
    def forward(self, tracks, hits, index, mask):
        own, of_hits = self.model.tracks(tracks), self.model.hits(hits) * mask
        pooled = torch.zeros_like(own).scatter_add(1, index[..., None].expand_as(of_hits), of_hits)
        return self.model.head(torch.cat([own, pooled], 2))


class Sample(Case):
    """A workload with about so many rows in all, which Beamlet takes as one batch."""

    def __init__(self, backend, name, rows, event_rows=None):
        workload = WORKLOADS[name]
        if event_rows:
            workload = replace(workload, mean_rows=(event_rows,), exact=True)
        events = max(2, rows // workload.mean_rows[-1])
        super().__init__(f"{backend}/{name}", replace(workload, events=events))
        self.backend, self.model_name = backend, name
        self.device = "cpu" if backend == "test" else "cuda"

    def _write_beamlet(self, path):
        beamlet.export(
            self.model, self.example, path, aot=[self.device] * (self.model_name in PER_EVENT)
        )

    def run(self, *args, file="out.none", times=1, **more):
        settings = (
            "--backend",
            self.backend,
            "--threads",
            1,
            "--batch-events",
            self.workload.events,
        )
        return run_job(self.job(file, times, **more), *settings, "--set", "devices=[0]", *args)

    def largest_error(self, **more):
        """Against eager, and the module's report."""
        report = self.run(file="out.feather", **more)["modules"]["net"]
        table = pyarrow.feather.read_table(FOLDER / "out.feather").combine_chunks()
        columns = (
            table.columns if self.workload.per_event else table["C0"].chunk(0).flatten().flatten()
        )
        return self.error(np.stack([column.to_numpy() for column in columns])), report

    def seconds(self, times, *args, on_device=False, **more):
        """For the sample once warm: what more passes add to a job."""
        reports = [self.run(*args, times=n, **more) for n in (times, 3 * times)]
        short, long = (
            r["modules"]["net"]["device_seconds"] if on_device else r["loop_seconds"]
            for r in reports
        )
        return (long - short if long > short else long * 2 / 3) / (2 * times)

    def padded(self, i):
        """An input as [events, most rows, ...], and which of its rows exist."""
        counts = torch.tensor(self.counts[self.workload.inputs[i].collection])
        events = self.tensors[i].split(counts.tolist())
        mask = torch.arange(int(counts.max())) < counts[:, None]
        return nn.utils.rnn.pad_sequence(events, batch_first=True), mask

    def peer(self):
        """The model for the whole sample, its inputs, and what makes columns of its result."""
        if self.workload.rowwise:
            return self.model, [self.tensors[0].T.contiguous().T], lambda y: y.T
        inputs, masks = zip(*map(self.padded, range(len(self.tensors))), strict=True)
        inputs = [*inputs, masks[-1][..., None].float()]
        if self.workload.per_event:
            return PaddedSets(self.model), inputs, lambda y: y.T
        return PaddedHits(self.model), inputs, lambda y: y[masks[0]].T

    def _write_peer(self, path):
        """For these very sizes, which is its best."""
        model, inputs, _ = self.peer()
        with torch.no_grad():
            program = torch.export.export(
                model.to(self.device), tuple(t.to(self.device) for t in inputs)
            )
            torch._inductor.aoti_compile_and_package(
                program, package_path=str(path), inductor_configs=machine.inductor_options()
            )
        model.cpu()

    def peer_seconds(self):
        """On the device alone, with the inputs there and padded already."""
        _, inputs, to_columns = self.peer()
        inputs = [tensor.to(self.device) for tensor in inputs]
        compiled = torch._inductor.aoti_load_package(self.file("peer.pt2"))
        error = self.error(to_columns(compiled(*inputs).cpu()).numpy())
        assert error < 1e-4, f"the peer for {self.name} is off by {error}"
        return device_seconds(lambda: compiled(*inputs), self.device)


def device_seconds(work, device):
    """The median of some runs. A GPU is kept busy while each is enqueued, so Python's time is not
    in it."""
    times = []
    for _ in range(30):
        if device == "cpu":
            start = time.perf_counter()
            work()
            times.append(time.perf_counter() - start)
            continue
        marks = [torch.cuda.Event(enable_timing=True) for _ in range(2)]
        torch.cuda._sleep(4_000_000)
        marks[0].record()
        work()
        marks[1].record()
        torch.cuda.synchronize()
        times.append(marks[0].elapsed_time(marks[1]) / 1e3)
    return float(np.median(times))


def prepare(backend, name, rows):
    """Exports and compiles, in a process of its own."""
    warnings.simplefilter("ignore")
    sample = Sample(backend, name, rows)
    sample.file("beamlet.pt2")
    if name in PEERED:
        sample.file("peer.pt2")


def micros(seconds):
    return f"{seconds * 1e6:,.4g} µs" if seconds < 1e-3 else f"{seconds * 1e6:,.0f} µs"


def against_batches(sample, times):
    error, report = sample.largest_error()
    assert error < 1e-5, f"{sample.name} is off by {error}"
    assert (report["engine"], report["backend"]) == ("graph", sample.backend), report
    ours, theirs = sample.seconds(times, on_device=True), sample.peer_seconds()
    peer = "batched" if sample.workload.rowwise else "padded"
    rows = sample.offsets[-1][-1]
    what = f"{sample.model_name}, {rows:,} rows on the device, against {peer} AOTInductor"
    return (
        what,
        f"{theirs / ours:.2f}x ({micros(ours)} against {micros(theirs)})",
        "2x",
        theirs / ours >= 2,
    )


def against_the_bus(sample, times):
    """The limit is the slower of the two copies, which can overlap. The job also has to fill its
    pinned memory."""
    rows = len(sample.tensors[0])
    limit = 0
    for columns, up in ((sample.tensors[0].shape[1], True), (len(sample.expected), False)):
        host = torch.zeros(columns * rows, pin_memory=sample.device != "cpu")
        there = torch.zeros_like(host, device=sample.device, pin_memory=False)
        to, source = (there, host) if up else (host, there)
        limit = max(
            limit,
            device_seconds(lambda t=to, s=source: t.copy_(s, non_blocking=True), sample.device),
        )
    cores = len(os.sched_getaffinity(0))
    ours = min(sample.seconds(4 * times, "--threads", n) for n in {min(cores, 4), min(cores, 16)})
    measured = f"{limit / ours:.0%} ({micros(ours)} against {micros(limit)})"
    return (
        "jets from pinned memory and back, of the transfer limit",
        measured,
        "70%",
        limit / ours >= 0.7,
    )


def against_calls(sample, times):
    """Both are whole jobs, and Beamlet's aot engine makes the calls."""
    alone = {"engine": "aot", "rowwise": False}
    for more in ({}, alone):
        error, _ = sample.largest_error(**more)
        assert error < 1e-4, f"{sample.name} is off by {error}"
    events = sample.workload.events
    ours, theirs = sample.seconds(times) / events, sample.seconds(1, **alone) / events
    measured = f"{theirs / ours:.1f}x ({micros(ours)} an event against {micros(theirs)})"
    return f"{sample.model_name}, against one AOTInductor call an event", measured, "", None


def break_even(backend, name, rows, times, batched):
    """The rows of an event go up by fours, until the GPU is faster than one core."""
    what = (
        f"{name}, the event from which the GPU beats a core, {'in batches' if batched else 'alone'}"
    )
    size = 1
    while size <= min(PER_EVENT[name], rows):
        sample = Sample(backend, name, rows if batched else min(rows, 200 * size), size)
        args = () if batched else ("--batch-events", 1)
        gpu, cpu = (
            sample.seconds(times // 20 + 1, *args, "--backend", b) for b in (backend, "cpu")
        )
        if gpu < cpu:
            return what, f"{size:,} rows ({cpu / gpu:.1f}x)", "", None
        size *= 4
    return what, f"none up to {size // 4:,} rows", "", None


def precisions(sample, times):
    plain = sample.seconds(times, on_device=True)
    for precision in ("tf32", "fp16", "bf16"):
        error, report = sample.largest_error(precision=precision)
        measured = report["precision"]
        if measured == precision:
            took = sample.seconds(times, on_device=True, precision=precision)
            measured = f"{plain / took:.2f}x, largest error {error:.1e}"
        yield f"{sample.model_name} in {precision}, against fp32", measured, "", None


def figures(backend, rows, times):
    for name in PEERED:
        yield against_batches(Sample(backend, name, rows), times)
    yield against_the_bus(Sample(backend, "jets", rows), times)
    for name in PER_EVENT:
        yield against_calls(Sample(backend, name, rows), times)
        yield from (break_even(backend, name, rows, times, batched) for batched in (False, True))
    for name in ("jets", "wide", "attention"):
        yield from precisions(Sample(backend, name, rows), times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--backend", choices=["cuda", "hip", "test"], default="hip" if torch.version.hip else "cuda"
    )
    backend = parser.parse_args().backend
    simulated = backend == "test"
    if simulated:
        os.environ["BEAMLET_PLUGIN_PATH"] = str(TOOLS / "async")
    elif not torch.cuda.is_available():
        parser.error("this PyTorch sees no GPU")
    rows, times = (2048, 1) if simulated else (65536, 500)
    names = {*PEERED, *PER_EVENT, "wide"}
    with ProcessPoolExecutor((len(os.sched_getaffinity(0)) + 1) // 2, get_context("spawn")) as pool:
        for done in [pool.submit(prepare, backend, name, rows) for name in sorted(names)]:
            done.result()
    card = "The simulated device" if simulated else torch.cuda.get_device_name()
    print(f"{card}; PyTorch {torch.__version__}\n")
    print("| what | measured | target | |\n|---|---|---|---|")
    for what, measured, target, met in figures(backend, rows, times):
        verdict = "" if met is None or simulated else "met" if met else "MISSED"
        print(f"| {what} | {measured} | {target} | {verdict} |", flush=True)


if __name__ == "__main__":
    main()
