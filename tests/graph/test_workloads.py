"""The benchmark's models run on native kernels alone, and equal eager."""

import dataclasses

import awkward as ak
import pytest
import torch

import beamlet
from bench.workloads import WORKLOADS
from events import save
from graphs import DEVICES, assert_close, run_modules, save_graph

# On a device, for a batch.
LAUNCHES = {"jets": 1, "tracks": 1, "wide": 1, "sets": 3, "hits": 4, "attention": 5}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", WORKLOADS)
def test_workload(cli, name, device):
    workload = dataclasses.replace(WORKLOADS[name], events=2 if name == "cloud" else 12)
    model, counts = workload.model(), workload.counts()
    fields, inputs, events = {}, [], []
    for i, (spec, values) in enumerate(zip(workload.inputs, workload.tensors(counts), strict=True)):
        columns = values.T.contiguous() if spec.features else [values]
        own = {f"x{i}_{j}": column.numpy() for j, column in enumerate(columns)}
        fields.setdefault(spec.collection, {}).update(own)
        names = [f"C{spec.collection}.{column}" for column in own]
        inputs.append(names if spec.features else names[0])
        events.append(values.split(counts[spec.collection].tolist()))
    save(
        cli,
        **{f"C{c}": ak.unflatten(ak.zip(f, depth_limit=1), counts[c]) for c, f in fields.items()},
    )
    events = [event for event in zip(*events, strict=True) if len(event[0]) or workload.per_event]
    with torch.no_grad():
        results = [r if isinstance(r, tuple) else (r,) for r in (model(*event) for event in events)]
    example = tuple(t.clone() for t in max(events, key=lambda event: len(event[0])))
    files = {
        "stock": save_graph(model, cli.folder / "stock.pt2", example),
        "ours": beamlet.export(model, example, cli.folder / "ours.pt2", aot=[]),
    }
    prefix = "" if workload.per_event else "C0."
    modules = {
        form: {"type": "pytorch", "model": path, "inputs": inputs}
        | {"outputs": [f"{prefix}{form}{i}" for i in range(len(results[0]))]}
        for form, path in files.items()
    }
    report, found = run_modules(cli, modules)
    _, one_by_one = run_modules(cli, modules, "--batch-events", 1)
    for form in files:
        assert (report[form]["engine"], report[form]["input_bytes_copied"]) == ("graph", 0)
        assert "aten" not in report[form]["handlers"]
        for i, expected in enumerate(zip(*results, strict=True)):
            assert_close(found[f"{form}{i}"], torch.cat(expected).flatten().numpy(), form)
            assert found[f"{form}{i}"].tobytes() == one_by_one[f"{form}{i}"].tobytes()

    cli.use(device)
    report, on_device = run_modules(cli, modules)
    for form in files:
        assert (report[form]["engine"], report[form]["kernels"]) == ("graph", device)
    for column in (f"{form}{i}" for form in files for i in range(len(results[0]))):
        assert_close(on_device[column], found[column], column)
    if device == "test" and name in LAUNCHES:
        cli.env["BEAMLET_TEST_LAUNCHES"] = "launches"
        run_modules(cli, {"stock": modules["stock"]})  # which has no references to check
        assert len((cli.folder / "launches").read_text().splitlines()) <= LAUNCHES[name]
