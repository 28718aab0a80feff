"""Batches, threads, order and devices."""

import os
import pty

import awkward as ak
import numpy as np
import pytest

from conftest import BUILD, has_gpu, unsanitized
from events import COUNTS, collection, job, output, save, toy_job

# Host, device, host and device again, so that columns cross in both directions.
CHAIN = {
    "first": {"type": "scale", "from": "Jet.a", "to": "Jet.x"},
    "second": {"type": "widen", "from": "Jet.x", "to": "Jet.y"},
    "third": {"type": "scale", "from": "Jet.y", "to": "Jet.z", "factor": 4},
    "fourth": {"type": "widen", "from": "Jet.z", "to": "Jet.w"},
    "fifth": {"type": "widen", "from": "Jet.w", "to": "Jet.v"},
}


@pytest.mark.parametrize(("threads", "batch"), [(1, 1), (2, 7), (8, 3), (3, 1000)])
def test_output_is_in_input_order(cli, backend, threads, batch):
    events = save(cli, Jet=collection(COUNTS * 10))
    modules = CHAIN | {"slow": {"type": "trouble", "microseconds": 50}}
    report = cli.run(job(modules), "--threads", threads, "--batch-events", batch).report
    found = output(cli)
    assert found.event.tolist() == events.event.tolist()
    assert found.Jet.y.tolist() == (events.Jet.a * 2).tolist()
    assert found.Jet.v.tolist() == (events.Jet.a * 8).tolist()
    assert [m["backend"] for m in report["modules"].values()][:2] == ["cpu", backend]
    assert report["modules"]["second"]["calls"] == report["batches"] == -(-len(events) // batch)
    assert report["modules"]["first"]["calls"] == report["events_read"] == len(events)


def test_the_file_is_the_same_at_any_thread_count(cli):
    modules = {"double": {"type": "scale", "from": "Jet.n_tracks", "to": "Jet.x"}}
    files = set()
    for threads in (1, 2, 8):
        cli.run(toy_job(20000, modules), "--threads", threads, "--overwrite")
        files.add((cli.folder / "out.parquet").read_bytes())
    assert len(files) == 1


def test_only_what_a_sink_needs_is_run_and_read(cli):
    save(cli, Jet=collection(COUNTS))
    report = cli.run(job(CHAIN, keep=["Jet.x"])).report
    assert list(report["modules"]) == ["first"]
    assert report["skipped_modules"] == ["second", "third", "fourth", "fifth"]
    assert "  reads      Jet.a\nmodule first" in cli("check", "job.yaml").stdout


def test_missing_values_pass_through_modules_that_take_them(cli):
    values = ak.Array([[1.5, None], [], [None, 2.0], [4.0]])
    save(cli, Jet=ak.zip({"a": values}))
    modules = {"lead": {"type": "leading", "from": "Jet.a", "to": "lead"}}
    cli.run(job(modules))
    assert output(cli).lead.tolist() == [1.5, None, None, 4.0]
    modules["next"] = {"type": "scale", "from": "lead", "to": "twice"}
    result = cli.run(job(modules), "--overwrite", code=4)
    assert "next: event 1 of in.parquet: a value of lead is missing" in result.stderr


def test_skip_and_max_count_across_files(cli):
    for i in range(3):
        save(cli, f"in{i}.parquet", x=np.arange(10) + 10 * i)
    cli.run(job(files="in*.parquet"), "--skip-events", 13, "--max-events", 9)
    assert output(cli).x.tolist() == list(range(13, 22))
    cli.run(job(files="in*.parquet"), "--max-events", 0, "--overwrite")
    assert len(output(cli)) == 0


def test_a_toy_event_depends_on_its_number_alone(cli):
    cli.run(toy_job(9000))
    whole = output(cli)
    assert 5.5 < ak.mean(ak.num(whole.Jet)) < 6.5
    assert ak.any(ak.num(whole.Jet) == 0)
    cli.run(toy_job(9000), "--skip-events", 8100, "--overwrite")
    assert output(cli).tolist() == whole[8100:].tolist()


@pytest.mark.parametrize("threads", [1, 8])
def test_the_first_failing_event_is_named(cli, backend, threads):
    save(cli, Jet=collection(COUNTS * 10))
    modules = CHAIN | {"picky": {"type": "trouble", "fail_from": 77, "microseconds": 20}}
    result = cli.run(job(modules), "--threads", threads, "--batch-events", 5, code=4)
    assert result.stderr == "beamlet: picky: event 77 of in.parquet: number 77 is too large\n"


def test_auto_takes_a_device_and_a_module_can_stay_off_it(cli):
    save(cli, Jet=collection(COUNTS))
    cli.use("test")
    cli.backend = None
    cli.env["BEAMLET_TEST_DEVICES"] = "2"
    modules = CHAIN | {"fourth": CHAIN["fourth"] | {"backend": "cpu"}}
    report = cli.run(job(modules) | {"devices": [0 if has_gpu() else 1]}).report["modules"]
    assert [m["backend"] != "cpu" for m in report.values()] == [False, True, False, False, True]
    assert report["second"]["device"] == (0 if has_gpu() else 1)
    modules["first"] = CHAIN["first"] | {"backend": "test"}
    assert (
        "a scale module cannot run on test" in cli.run(job(modules), "--overwrite", code=2).stderr
    )


def test_without_a_gpu_auto_uses_the_cpu_and_its_backend_fails(cli):
    save(cli, Jet=collection(COUNTS))
    cli.env |= {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "-1"}
    for name, why in [("cuda", "NVIDIA"), ("hip", "no AMD GPU is visible")]:
        result = cli.run(job(CHAIN), "--backend", name, code=5)
        built = (BUILD / "lib" / "beamlet" / f"{name}.so").exists()
        assert f"backend {name} cannot be used: " in result.stderr
        assert (why if built else "this build lacks it") in result.stderr
    assert cli.run(job(CHAIN), "--backend", "auto").report["modules"]["second"]["backend"] == "cpu"


def test_threads_follow_the_grant(cli):
    cli.env.pop("OMP_NUM_THREADS", None)
    one_core = {min(os.sched_getaffinity(0))}
    pinned = cli.run(toy_job(10), preexec_fn=lambda: os.sched_setaffinity(0, one_core))
    assert pinned.report["threads"] == 1
    cli.env["SLURM_CPUS_PER_TASK"] = "1"
    assert cli.run(toy_job(10), "--overwrite").report["threads"] == 1


@unsanitized
def test_memory_does_not_grow_with_the_events(cli):
    peaks = [
        cli.run(toy_job(events, keep=["event", "Jet.pt"]), "--overwrite").report
        for events in (1_000_000, 4_000_000)
    ]
    assert peaks[1]["peak_memory_bytes"] < peaks[0]["peak_memory_bytes"] + (12 << 20)


def test_progress_is_a_bar_on_a_terminal_only(cli):
    slow = toy_job(150, {"slow": {"type": "trouble", "microseconds": 1000}}) | {"batch_events": 5}
    assert "\r" not in cli.run(slow).stderr
    terminal, far_end = pty.openpty()
    assert cli.start(slow, "--overwrite", "--threads", 1, stderr=far_end).wait() == 0
    assert b"\r[#" in os.read(terminal, 10000)
    os.close(terminal)
    os.close(far_end)
