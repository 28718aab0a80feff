"""A job with a model keeps to its threads and its memory, and leaves nothing behind."""

import os
import subprocess
import time
from pathlib import Path

import awkward as ak
import numpy as np
import pytest

from conftest import unsanitized
from events import collection, job, output, save, toy_job
from models import assert_equal, eager, module, tensor

pytestmark = unsanitized
MIB = 1 << 20
TOY = ["Jet.pt", "Jet.eta", "Jet.phi", "Jet.mass"]


def start_endless(cli, net, *args):
    process = cli.start(toy_job(10**10, {"net": net}, ["Jet.p"]), *args, stderr=subprocess.PIPE)
    assert b"events" in process.stderr.readline()  # the first line of progress
    return process


@pytest.mark.parametrize("threads", [1, 2])
def test_a_package_with_threads_compiled_in_starts_none(cli, threads):
    net = module("stock", [(TOY * 5)[:17]], [["Jet.p", "Jet.q"]], rowwise=True)
    process = start_endless(cli, net, "--threads", threads, "--backend", "cpu")
    count = len(list(Path(f"/proc/{process.pid}/task").iterdir()))
    process.kill()
    process.communicate()
    assert count == threads


def test_one_core_gives_one_thread_and_no_complaint(cli):
    net = module("tagger", [TOY], [["Jet.p", "Jet.q"]])
    core = {min(os.sched_getaffinity(0))}
    result = cli.run(toy_job(1000, {"net": net}), preexec_fn=lambda: os.sched_setaffinity(0, core))
    assert (result.report["threads"], result.stderr) == (1, "")


def test_a_killed_job_leaves_only_its_work_folder(cli):
    temporary = cli.folder / "tmp"
    temporary.mkdir()
    cli.env["TMPDIR"] = str(temporary)
    net = module("dispatched", [TOY], [["Jet.p", "Jet.q"]])
    process = start_endless(cli, net, "--backend", "cpu")
    process.kill()
    process.communicate()
    assert not list(temporary.iterdir())
    assert {path.name for path in cli.folder.iterdir()} == {
        ".out.parquet.beamlet",
        "job.yaml",
        "tmp",
    }


@pytest.mark.parametrize("engine", ["aot", "graph"])
def test_modules_and_threads_share_one_copy_of_the_weights(cli, engine):
    cli.engine = engine
    small = {"net": module("tagger", [TOY], [["Jet.p", "Jet.q"]])}
    base = cli.run(toy_job(5000, small), "--threads", 8).report["peak_memory_bytes"]
    modules = {name: module("big", ["Jet.n_tracks"], [f"Jet.{name}"]) for name in "pqr"}
    report = cli.run(toy_job(5000, modules), "--threads", 8, "--overwrite").report
    found = output(cli)[:50]
    assert_equal(found.Jet.r, eager("big", found, lambda e: [tensor(e.Jet.n_tracks).long()]))
    # While compiled code is loaded, the weights are in its library too.
    assert report["peak_memory_bytes"] < base + (220 if engine == "aot" else 130) * MIB
    (cli.folder / "out.parquet").unlink()
    process = cli.start(toy_job(10**10, modules, ["Jet.p", "Jet.q", "Jet.r"]), "--backend", "cpu")
    while not list(cli.folder.glob(".*/unfinished*")):
        assert process.poll() is None
        time.sleep(0.01)
    status = Path(f"/proc/{process.pid}/status").read_text()
    process.kill()
    process.wait()
    assert int(status.split("RssShmem:")[1].split()[0]) << 10 < 5 * MIB


@pytest.mark.parametrize("engine", ["aot", "graph"])
def test_one_huge_event(cli, engine):
    cli.engine = engine
    rows = 5_000_000
    events = save(cli, Jet=collection([3, rows, 2]))
    net = module("tagger", [["Jet.a", "Jet.b", "Jet.c", "Jet.d"]], [["Jet.p", "Jet.q"]])
    small = cli.run(job({"net": net}, ["Jet.p"]), "--max-events", 0).report["peak_memory_bytes"]
    report = cli.run(job({"net": net}, ["Jet.p"]), "--overwrite").report
    expected = eager("tagger", events, lambda event: [tensor(event.Jet, "abcd")])
    found = ak.flatten(output(cli).Jet.p)
    np.testing.assert_allclose(found, np.concatenate(expected)[:, 0], atol=1e-5)
    assert report["peak_memory_bytes"] - small < 5 * rows * 6 * 4
