"""Several devices, their memory, their failures, and the timeline."""

import itertools
import json
import signal
from collections import Counter

import awkward as ak
import numpy as np
import pytest

from conftest import BUILD
from events import COUNTS, assert_same, collection, define, job, output, save, toy_job
from faults import sweep

KIB = 1024


def hoard(source, name, kind="hoard", **params):
    columns = {"from": f"Jet.{source}", "to": f"Jet.{name}", "weight": f"Jet.{name}_weight"}
    return {"type": kind} | columns | params


def mixed(**params):
    """A cut, and then the device, the host and the device again."""
    modules = {
        "some": {"type": "filter", "where": "event % 5 != 3"},
        "first": hoard("a", "x", **params),
        "between": {"type": "scale", "from": "Jet.x", "to": "Jet.y"},
        "second": hoard("y", "z", when="count(Jet) > 1"),
        "sums": define(total="sum(Jet.z * Jet.x_weight)"),
    }
    return job(modules) | {"plugins": [BUILD / "tests" / "hoard.so"], "batch_events": 4}


def assert_right(found, report, events):
    kept = events[events.event % 5 != 3]
    many = ak.num(kept.Jet) > 1
    assert found.event.tolist() == kept.event.tolist()
    assert found.Jet.y.tolist() == (2 * kept.Jet.a).tolist()
    assert found.Jet.z[many].tolist() == (2 * kept.Jet.a[many]).tolist()
    np.testing.assert_allclose(found.total[many], ak.sum(3 * kept.Jet.a[many], -1), atol=1e-4)
    if report:
        assert report["modules"]["first"]["rows"] == ak.count(kept.Jet.a)
        assert report["modules"]["between"]["calls"] == len(kept)
        assert report["cutflow"][0]["seen"] == len(events)


@pytest.fixture
def events(cli):
    cli.use("test")
    return save(cli, Jet=collection(COUNTS * 8))


def run(cli, whole, *args, code=0, **settings):
    cli.env |= {f"BEAMLET_TEST_{key.upper()}": str(value) for key, value in settings.items()}
    return cli.run(whole, "--overwrite", *args, code=code)


@pytest.mark.parametrize(
    ("named", "used", "threads"), [(None, [0, 1, 2], 1), ("all", [0, 1, 2], 4), ([2, 0], [2, 0], 3)]
)
def test_batches_are_spread_and_weights_go_once_to_each_device(cli, events, named, used, threads):
    whole = mixed() | {"devices": named, "threads": threads}
    result = run(cli, whole, devices=3, copies=cli.folder / "copies")
    assert_right(output(cli), result.report, events)
    batches = {device["device"]: device["batches"] for device in result.report["devices"]}
    assert list(batches) == used
    assert sum(batches.values()) == result.report["batches"]
    assert max(batches.values()) - min(batches.values()) <= 1
    assert (cli.folder / "copies").read_text().count("to_device 4444\n") == len(used)
    modules = result.report["modules"]
    assert modules["first"]["device_seconds"] > 0
    assert "device_seconds" not in modules["between"]
    assert f"device {used[1]} (test device {used[1]}): " in result.stdout


def test_one_device_refuses_the_memory_of_another(cli, events):
    cli.env["BEAMLET_TEST_DEVICES"] = "2"
    result = cli("run", cli.write(mixed(misshare=True)), "--backend", "test", code=-signal.SIGABRT)
    assert "the test device was given memory that is not its own" in result.stderr


def test_a_device_that_a_module_cannot_use_is_left_out_unless_it_was_named(cli, events):
    result = run(cli, mixed(refuse=1), devices=3)
    assert_right(output(cli), result.report, events)
    assert [device.get("batches") for device in result.report["devices"]] == [13, None, 13]
    assert "device 1 was not used: job.yaml:" in result.stdout
    message = run(cli, mixed(refuse=1) | {"devices": [0, 1]}, code=4).stderr
    assert message.startswith("beamlet: device 1: job.yaml:")
    assert "first: it has no code for test device 1" in message


def test_under_auto_a_module_without_code_runs_on_the_cpu(cli, events):
    cli.env["CUDA_VISIBLE_DEVICES"] = ""
    cli.backend = "auto"
    result = run(cli, mixed(refuse=0), devices=2)
    assert_right(output(cli), result.report, events)
    assert "first ran on the CPU: it has no code for test device 0" in result.stdout
    assert "between ran on the CPU: it has code for nothing else" in result.stdout
    assert result.report["modules"]["second"]["backend"] == "test"
    whole = mixed(kind="hoard_elsewhere")
    whole["modules"]["between"]["backend"] = "cpu"
    modules = run(cli, whole).report["modules"]
    assert modules["first"]["why_cpu"] == "its plugin has no code for test"
    assert "why_cpu" not in modules["between"]


def test_modules_before_the_one_that_opens_the_devices_follow_it_onto_all(cli, events):
    ak.to_parquet(ak.Array({"id": [0, 1, 2], "v": np.float32([5, 6, 7])}), cli.folder / "t.parquet")
    table = {"type": "lookup", "table": "t.parquet", "key": {"id": "event % 3"}, "columns": ["v"]}
    modules = {"table": table, "times": define(Jet__b2="Jet.b * v"), "copy": hoard("b2", "x")}
    cli.env["CUDA_VISIBLE_DEVICES"] = ""
    cli.backend = "auto"
    report = run(cli, mixed() | {"modules": modules}, devices=2).report
    assert [module["backend"] for module in report["modules"].values()] == ["test"] * 3
    assert [device["batches"] for device in report["devices"]] == [13, 13]
    assert_same(output(cli).Jet.x, events.Jet.b * (5 + events.event % 3))
    assert report["modules"]["table"]["cache_misses"] == 2 * 4  # each device's first batch


def test_a_module_with_results_of_its_own_keeps_the_job_on_one_device(cli, events):
    result = run(cli, mixed(kind="hoard_and_finish"), devices=2)
    assert_right(output(cli), result.report, events)
    assert "device 1 was not used: first keeps results of its own" in result.stdout


@pytest.mark.parametrize(
    ("named", "code", "message"),
    [
        ([0, 2], 5, "there is no device 2: 2 are visible"),
        *((bad, 2, "'devices' takes all, or") for bad in ([], [1, 1], [-1], "0,1", [0.5])),
    ],
)
def test_bad_devices(cli, named, code, message):
    cli.use("test")
    assert message in run(cli, toy_job(1) | {"devices": named}, devices=2, code=code).stderr


@pytest.mark.parametrize("threads", [1, 4, 16])
def test_memory_is_bounded_by_the_batches_in_flight(cli, threads):
    """Batches are alike, so no number of them needs more than so many times what one does."""
    cli.use("test")
    save(cli, Jet=collection([8] * 1200))
    whole = mixed() | {"batch_events": 5, "threads": threads}
    one = run(cli, whole, "--max-events", 5).report["devices"][0]["peak_memory_bytes"]
    bound = (2 * threads + 2) * one
    (device,) = run(cli, whole, memory=bound + 8 * KIB).report["devices"]
    assert 64 * KIB < one <= device["peak_memory_bytes"] <= bound
    assert (device["batches"], device["out_of_memory"]) == (240, 0)


@pytest.mark.parametrize("threads", [1, 4, 16])
@pytest.mark.parametrize("kept", ["per_state", "spare"])
def test_when_memory_runs_out_caches_go_and_fewer_batches_run(cli, events, threads, kept):
    """There is room for one batch, and for one state or the spare memory."""
    whole = mixed(scratch=1024 * KIB, **{kept: 400 * KIB if kept == "per_state" else 900 * KIB})
    result = run(cli, whole, "--threads", threads, memory=1700 * KIB, devices=2)
    assert_right(output(cli), result.report, events)
    assert all(device["out_of_memory"] for device in result.report["devices"])
    assert "it ran out of memory, and went down to 1 at once" in result.stdout


def test_a_full_device_is_tried_with_more_batches_again_but_seldom(cli, events):
    def shortages(*args):
        whole = mixed() | {"modules": {"first": hoard("a", "x")}, "batch_events": 1, "threads": 1}
        return run(cli, whole, *args, memory=100 * KIB).report["devices"][0]["out_of_memory"]

    assert (shortages("--max-events", 20), shortages()) == (1, 3)


@pytest.mark.parametrize("threads", [1, 16])
def test_a_batch_that_cannot_fit_ends_the_job(cli, events, threads):
    whole = mixed(scratch=1024 * KIB) | {"threads": threads}
    message = run(cli, whole, memory=1000 * KIB, code=5).stderr
    assert "first: events 0 to 3 of in.parquet: 1048576 more bytes are needed on device" in message


def test_a_module_with_a_side_effect_never_gets_a_batch_twice(cli, events):
    whole = mixed(kind="hoard_with_effect", scratch=1024 * KIB) | {"threads": 1}
    assert "out of memory" in run(cli, whole, memory=1700 * KIB, code=5).stderr


def test_any_failure_of_a_device_ends_the_job_cleanly(cli):
    cli.use("test")
    events = save(cli, Jet=collection([3, 2, 0, 5]))
    cli.env["BEAMLET_TEST_DEVICES"] = "2"
    messages, found = sweep(cli, mixed() | {"devices": [0, 1], "batch_events": 2, "threads": 2})
    assert_right(found, None, events)
    calls = {message.split(": ")[-2] for message in messages}
    assert calls >= {"count", "open", "stream_init", "alloc", "free", "copy", "convert", "elapsed"}
    assert calls >= {"event_new", "event_record", "event_wait", "event_free", "enqueued work"}
    named = {message.split(": ")[0] for message in messages if "of in.parquet" in message}
    assert {"first", "second"} <= named
    assert {name for names in named for name in names.split(" or ")} <= {*mixed()["modules"], "out"}


def test_any_failure_while_memory_is_short_ends_the_job_cleanly(cli):
    cli.use("test")
    events = save(cli, Jet=collection([3, 2]))
    cli.env["BEAMLET_TEST_MEMORY"] = str(100 * KIB)
    whole = mixed() | {"modules": {"first": hoard("a", "x")}, "batch_events": 1, "threads": 1}
    assert sweep(cli, whole)[1].Jet.x.tolist() == events.Jet.a.tolist()


def timeline(cli):
    """The slices by process and track, each in the order of time."""
    entries = json.loads((cli.folder / "trace.json").read_text())["traceEvents"]
    names = {(e["pid"], e["tid"]): e["args"]["name"] for e in entries if e["ph"] == "M"}
    tracks = {}
    for entry in sorted((e for e in entries if e["ph"] == "X"), key=lambda e: e["ts"]):
        key = names[entry["pid"], 0], names[entry["pid"], entry["tid"]]
        tracks.setdefault(key, []).append(entry)
    return tracks


def test_the_trace_shows_modules_streams_and_transfers(cli, backend):
    save(cli, Jet=collection(COUNTS * 8))
    whole = mixed()
    odd = 'a "name" \\ é'
    whole["modules"] = {odd if k == "between" else k: v for k, v in whole["modules"].items()}
    report = run(cli, whole, "--threads", 3, "--trace", "trace.json", devices=2).report
    tracks = timeline(cli)
    host = [s for (process, _), own in tracks.items() if process == "host" for s in own]
    counts = Counter(s["name"] for s in host)
    assert counts["read"] == counts["write"] == counts[odd] == report["batches"]
    assert sum(s["args"]["events"] for s in host if s["name"] == odd) == report["events_read"]
    for (process, _), own in tracks.items():
        if process == "host":
            continue
        assert {"copy to device", "first", "copy to host"} <= {s["name"] for s in own}
        assert all(a["ts"] + a["dur"] < b["ts"] + 2 for a, b in itertools.pairwise(own))
    if backend == "cpu":
        assert {process for process, _ in tracks} == {"host"}
        return
    firsts = [s for own in tracks.values() for s in own if s["cat"] == "device"]
    seconds = sum(s["dur"] for s in firsts if s["name"] == "first") / 1e6
    assert seconds == pytest.approx(report["modules"]["first"]["device_seconds"], abs=1e-6)
    assert len({s["pid"] for s in firsts}) == len(report["devices"])


def test_one_thread_keeps_several_streams_busy(cli, events):
    """It enqueues four batches, on four streams, before it waits for any, and then takes turns."""
    run(cli, mixed(), "--threads", 1, "--trace", "trace.json", "--backend", "test")
    tracks = timeline(cli)
    assert {stream for process, stream in tracks if process != "host"} == {
        f"stream {i}" for i in range(4)
    }
    slices = tracks["host", "thread 1"]
    order = [(s["name"], s["args"]["first_event"]) for s in slices if s["cat"] != "io"]
    assert order.index(("first", 12)) < order.index(("between", 0))
    assert order.index(("between", 12)) < order.index(("between", 16))


def test_a_trace_is_an_output_like_any_other(cli, events):
    (cli.folder / "trace.json").write_text("mine")
    assert "trace.json" in cli.run(job(), "--trace", "trace.json", code=6).stderr
    assert "in.parquet" in run(cli, job(), "--trace", "in.parquet", code=6).stderr
    assert (cli.folder / "trace.json").read_text() == "mine"
