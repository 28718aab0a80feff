"""Every native operator equals eager, on every instruction set, in both layouts."""

import os
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch
from operators import ANY_VALUES, MIXING_ROWS, ROW_WISE

from conftest import ROOT, Cli, unsanitized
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
from models import cache_folder

FLAGS = Path("/proc/cpuinfo").read_text().split()
NEEDS = {"baseline": None, "emulated": None, "avx2": "avx2", "avx512": "avx512dq"}
GROUPS = {"any_values": ANY_VALUES, "row_wise": ROW_WISE, "mixing_rows": MIXING_ROWS}
SOURCES = zlib.crc32(
    b"".join(
        (ROOT / "tests" / name).read_bytes()
        for name in ("graph/operators.py", "graph/test_operators.py", "graphs.py")
    )
)


def bits(values):
    """Which of two NaNs an instruction passes on is up to the compiler."""
    return (
        np.where(np.isnan(values), np.nan, values) if values.dtype.kind == "f" else values
    ).tobytes()


def cached_graph(folder, name, case):
    """Exporting takes most of this file's time, so the sanitized builds reuse its graphs."""
    path = folder / f"operators-{SOURCES}-{name}.pt2"
    if not path.exists():
        save_graph(case, path.with_suffix(f".{os.getpid()}.pt2"), None, case.wide).rename(path)
    return path


@pytest.fixture(scope="module", params=GROUPS)
def group(request, tmp_path_factory):
    """Each case as a stock graph, and the others also as a functional graph in the wide layout."""
    cli = Cli(tmp_path_factory.mktemp(request.param))
    cases = {name: Case(f).eval() for name, f in GROUPS[request.param].items()}
    if request.param != "any_values":
        cases |= {f"{name}_functional": Case(case.function, True) for name, case in cases.items()}
    folder = cache_folder()
    modules = {
        name: module_for(name, case, cached_graph(folder, f"{request.param}-{name}", case))
        for name, case in cases.items()
    }
    events = save_events(cli, special=request.param == "any_values")
    return cli, modules, {name: expected_of(case, events) for name, case in cases.items()}


@pytest.mark.parametrize(
    "isa", [pytest.param(isa, marks=[unsanitized] if flag else []) for isa, flag in NEEDS.items()]
)
def test_operators(group, isa):
    if NEEDS[isa] not in [None, *FLAGS]:
        pytest.skip(f"this processor lacks {isa}")
    cli, modules, expected = group
    cli.env["BEAMLET_CPU_ISA"] = isa
    report, found = run_modules(cli, modules, "--batch-events", 1000)
    faults = []
    for name in modules:
        assert report[name]["kernels"] == isa
        try:
            assert "aten" not in report[name]["handlers"], report[name]["handlers"]
            assert report[name]["calls"] == 1, report[name]["batching"]
            assert_close(found[name], expected[name], name)
        except AssertionError as fault:
            faults.append(f"{name}: {fault}")
    assert not faults, "\n".join(faults)

    for batch in (1, 3):
        _, again = run_modules(cli, modules, "--batch-events", batch)
        assert [name for name in modules if bits(again[name]) != bits(found[name])] == []


@pytest.mark.parametrize("device", DEVICES)
def test_operators_on_a_device(group, device):
    cli, modules, expected = group
    own = Cli(cli.folder)
    own.use(device)
    stock = {name: module for name, module in modules.items() if "_functional" not in name}
    report, found = run_modules(own, stock)
    for name in stock:
        assert report[name]["kernels"] == device
        assert_close(found[name], expected[name], name)


def test_every_conversion(cli):
    names = "bool int8 int16 int32 int64 uint8 uint16 float16 float32 float64"
    dtypes = [getattr(torch, name) for name in names.split()]

    def convert(x):
        sources = [x.abs().mul(16).to(dtype) for dtype in dtypes]
        sources += [x.double() * 1e9, x * 9, (x * 99).long(), (x.double() * 1e17).long()]
        return torch.stack([y.to(to).double() for y in sources for to in targets(y)], 1)

    def targets(y):
        """A float that an integer cannot hold has no defined conversion."""
        return dtypes[:1] + dtypes[4:5] + dtypes[-3:] if y.is_floating_point() else dtypes

    case = Case(convert)
    events = save_events(cli, counts=[40, 1])
    module = module_for("y", case, save_graph(case, cli.folder / "m.pt2"))
    report, found = run_modules(cli, {"y": module})
    assert "aten" not in report["y"]["handlers"]
    np.testing.assert_array_equal(found["y"], expected_of(case, events))
