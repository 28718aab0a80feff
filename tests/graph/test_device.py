"""The graph engine on a device: its limits, its faults, its handlers and its tensor cores."""

import copy

import awkward as ak
import numpy as np
import pytest
import torch
from torch import nn

from bench.workloads import mlp
from events import job, save
from faults import sweep
from graphs import (
    DEVICES,
    Case,
    assert_close,
    expected_of,
    module_for,
    run_modules,
    save_events,
    save_graph,
)


@pytest.fixture(params=DEVICES)
def device(request, cli):
    cli.use(request.param)
    return request.param


def modules_of(cli, cases):
    return {n: module_for(n, c, save_graph(c, cli.folder / f"{n}.pt2")) for n, c in cases.items()}


def check(cli, cases, events, *args):
    report, found = run_modules(cli, modules_of(cli, cases), *args)
    for name, case in cases.items():
        assert_close(found[name], expected_of(case, events), name)
    return report


def layers(*widths, activation=nn.ReLU):
    return Case(nn.Sequential(nn.Flatten(), mlp([24, *widths], activation)))


def test_layers_of_any_width(cli, device):
    """They fit on the chip, need several runs of tiles, and are too wide for any."""
    torch.manual_seed(0)
    cases = {
        "narrow": layers(1, 33, 7, activation=nn.Tanh),
        "split": layers(200, 190, 250, 3, activation=nn.ELU),
        "wide": layers(500, 65, 2),
    }
    report = check(cli, cases, save_events(cli, counts=[1, 300, 0, 32]))
    assert {(module["backend"], module["calls"]) for module in report.values()} == {(device, 1)}


def test_more_events_than_blocks_and_more_launches_than_the_queue_holds(cli, device):
    cases = {
        "centred": Case(lambda x: x[:, 0, 0] - x[:, 0, 0].mean()),
        "reversed": Case(lambda x: x[:, 0, 0].flip(0) * 2),
    }
    events = save_events(cli, counts=[1, 2, 0, 3] * 600)
    report = check(cli, cases, events, "--batch-events", 2400)
    assert "summary" not in report["centred"]
    assert "flip takes a launch for each event" in report["reversed"]["summary"]


def test_a_batch_in_several_chunks(cli, device):
    """A value of 1.2 MB for each event leaves room for about a hundred rows."""
    case = Case(lambda x: (x - x.sum(0).flatten().repeat(12_500).amax() / 99).tanh() * 2)
    cli.env["BEAMLET_TEST_LAUNCHES"] = "launches"
    check(cli, {"y": case}, save_events(cli, counts=[60, 70, 200, 1]))
    assert device != "test" or (cli.folder / "launches").read_text().count("events 2") >= 3


def test_a_class_token_and_slices_of_the_rows_take_no_launch_for_each_event(cli, device):
    token, places = torch.randn(1, 4, 6), torch.randn(120, 4, 6)

    def attend(x):
        x = torch.cat([token, x]).transpose(0, 1)
        return nn.functional.scaled_dot_product_attention(x, x, x).transpose(0, 1)

    cases = {
        "token": Case(lambda x: attend(x)[0]),
        "others": Case(lambda x: attend(x)[1:]),
        "leading": Case(lambda x: x - x[0] + places[: x.shape[0]]),
        "steps": Case(lambda x: (x[1:] * 2).sum(0) + (x.shape[0] - 1)),
    }
    report = check(cli, cases, save_events(cli, counts=[3, 1, 50, 0, 17, 120]))
    assert [name for name in cases if "summary" in report[name]] == []


def test_handlers(cli, device):
    """On the test device, sinc stays on the stream, and ATen's tensors go to the host and back."""
    cases = {
        "stays": Case(lambda x: (x * 2).sinc() + 1),
        "rowwise": Case(lambda x: x.tanh().erfinv() * 2),
        "lifted": Case(lambda x: x.median(1).values + x.cummax(0).values[:, 0]),
        "masked": Case(lambda x: x[x[:, 0, 0] > 0].sum(0)),
        "item": Case(lambda x: x * (x > 0).sum().item() / 99),
    }
    report = check(cli, cases, save_events(cli))
    assert {module["backend"] for module in report.values()} == {device}
    assert "summary" not in report["stays"]
    assert ("erfinv runs on the host" in report["rowwise"].get("summary", "")) == (device == "test")


def test_auto_leaves_a_device_that_would_be_slow(cli, device):
    cli.backend = "auto"
    cases = {"quick": Case(lambda x: x - x.mean(0)), "slow": Case(lambda x: x.flip(0))}
    report = check(cli, cases, save_events(cli))
    assert [module["backend"] for module in report.values()] == [device, "cpu"]
    assert "flip takes a launch for each event" in str(report["slow"])


@pytest.mark.parametrize("where", ["cpu", *DEVICES])
def test_an_event_without_rows_gives_no_index_and_no_divisor(cli, where):
    table = torch.randn(200, 6)

    def look_up(x):
        first = x[:, 0, 0]
        index = first.argmax(0, keepdim=True) + first.amax(0, keepdim=True).abs().long()
        counts = torch.zeros(200).index_add(0, index, table[0, :1])
        return x + table[index] + counts[:6] + 1000 // (first > -99).sum(0, keepdim=True)

    if where != "cpu":
        cli.use(where)
    cli.env["MALLOC_PERTURB_"] = "77"
    report = check(cli, {"y": Case(look_up)}, save_events(cli))
    assert report["y"]["calls"] == 1


def two_if_large(x):
    """Only the event with 50 rows has such a value."""
    return (x[:, 0, 0] > 100).long() * 2


@pytest.mark.parametrize(
    ("function", "event", "message"),
    [
        (lambda x: x[:, 0, :2].gather(1, two_if_large(x)[:, None]), 2, "bounds: 2 for a size of 2"),
        (lambda x: x.index_add(0, two_if_large(x) * 25, x), 2, "bounds: 50 for a size of 50"),
        (lambda x: x.long() // (2 - two_if_large(x))[:, None, None], 2, "divided by zero"),
        (lambda x: x.amax(0, keepdim=True), 3, "no greatest of no values"),
        (lambda x: x - x[1], 1, "do not fit"),
    ],
)
def test_a_fault_names_its_cause_and_its_event(cli, device, function, event, message):
    x = np.zeros((56, 4, 6), np.float32)
    x[40] = 101
    save(cli, Row=ak.unflatten(ak.zip({"x": x}, depth_limit=1), [3, 1, 50, 0, 2]))
    said = cli.run(job(modules_of(cli, {"y": Case(function)})), code=4).stderr
    assert f"y: event {event} of in.parquet" in said
    assert message in said


def test_any_failure_of_the_device_ends_the_job_cleanly(cli):
    """The model has tiles, a phase by events, a check for faults, and a handler of each kind."""
    cli.use("test")
    case = Case(lambda x: (x * 2 + 1).sinc().erfinv().clamp(max=1) - x.amax(0))
    events = save_events(cli, counts=[3, 2])
    whole = job(modules_of(cli, {"y": case}), ["Row.y"]) | {"batch_events": 1, "threads": 1}
    messages, found = sweep(cli, whole)
    assert {"enqueue", "kernels", "sinc"} <= {message.split(": ")[-2] for message in messages}
    assert_close(ak.ravel(found.Row.y).to_numpy(), expected_of(case, events), "y")


def tf32(x):
    return ((x.contiguous().view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)


def test_tensor_cores_round_the_factors_and_nothing_else(cli, device):
    """A convolution, and layers whose sizes are no multiples of the instruction's, read from the
    chip and from memory."""
    torch.manual_seed(0)
    case = Case(nn.Sequential(nn.Conv1d(4, 7, 3), nn.Flatten(), nn.Tanh(), mlp([28, 45, 33])))
    roundings = {"bf16": lambda x: x.bfloat16().float(), "fp16": lambda x: x.half().float()}
    roundings["tf32"] = tf32
    path = save_graph(case, cli.folder / "m.pt2")
    modules = {name: module_for(name, case, path) | {"precision": name} for name in roundings}
    events = save_events(cli, counts=[3, 0, 70])
    report, found = run_modules(cli, modules)
    for name, rounded in roundings.items():
        used = report[name]["precision"]
        if device == "cuda" and used.startswith("fp32") and name != "fp16":
            continue  # before Ampere
        assert used == name
        model = copy.deepcopy(case)
        for layer in model.modules():
            if hasattr(layer, "weight"):
                layer.weight.data = rounded(layer.weight.data)
                layer.register_forward_pre_hook(lambda _, args, f=rounded: f(args[0]))
        assert 1e-5 < np.abs(found[name] - expected_of(case, events)).max() < 1e-2
        # An activation near a tie may round the other way.
        assert np.quantile(np.abs(found[name] - expected_of(model, events)), 0.8) < 1e-6
