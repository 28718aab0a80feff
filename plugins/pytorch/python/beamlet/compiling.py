"""Adding AOTInductor code to a file, after checking it against the file's graph."""

import copy
import os
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import torch
from torch.export import Dim, ExportedProgram
from torch.export.passes import move_to_device_pass

from beamlet import machine
from beamlet.archive import Archive, Json, entry_names, replacing
from beamlet.errors import ExportError
from beamlet.flat import Flat, Tensors, exact_inference, flat_graph
from beamlet.isolated import run_apart
from beamlet.probes import Model, Prober, Sizes, attempt

# Around the vector widths and unrolling factors of the generated loops.
ROW_COUNTS = (2, 3, 8, 17, 64, 259, 1031)
# Enough for a vector loop and its tail, and little enough to run at every load.
REFERENCE_ROWS = 19


def add_code(path: str | os.PathLike[str], aot: Sequence[str] | None = None) -> list[str]:
    """Adds code for this machine to a file from `export` or `torch.export.save`, and returns what
    it is for. Code for other machines stays. The file must be trusted: PyTorch unpickles it."""
    devices = devices_for(aot)
    archive = Archive(Path(path))
    with replacing(Path(path)) as unfinished, exact_inference(), quiet():
        # PyTorch would load any code that stands in its own folder, whatever it was built for.
        archive.remove_folder("data/aotinductor")
        graph_file = unfinished.with_name("graph.pt2")
        archive.write(graph_file)
        try:
            program = torch.export.load(graph_file).run_decompositions({})
        except Exception as error:
            raise ExportError(f"PyTorch {torch.__version__} cannot load it: {error}") from error
        if not archive.manifest["references"]:
            add_references(archive, Prober(program), flat_graph(program))
        added = [compile_into(archive, program, device, unfinished.parent) for device in devices]
        archive.write(unfinished)
    return [
        f"{code['device']} ({code.get('architecture', code['machine'])}), "
        f"PyTorch {code['torch_version']}"
        for code in added
    ]


def devices_for(aot: Sequence[str] | None) -> list[str]:
    present = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
    if aot is None:
        return present
    devices = list(dict.fromkeys([aot] if isinstance(aot, str) else aot))
    for device in set(devices) - set(present):
        raise ExportError(
            f"cannot compile for '{device}' on this machine, which has {' and '.join(present)}; "
            "`python -m beamlet compile` adds code on a machine with the device"
        )
    return devices


@contextmanager
def quiet() -> Iterator[None]:
    """Hides PyTorch's warnings about its own internals, and about the odd sizes that are tried."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        warnings.filterwarnings("ignore", module="torch")
        warnings.filterwarnings("ignore", message=".*degrees of freedom")
        yield


def add_references(archive: Archive, prober: Prober, model: Model) -> None:
    """Stores inputs and outputs that are compared whenever the file is loaded. A job skips those
    whose sizes the guards exclude, so the example's own come too."""
    other = {symbol: REFERENCE_ROWS + 2 * i for i, symbol in enumerate(prober.usual)}
    archive.manifest["tolerance"] = prober.tolerance
    for sizes in [prober.usual] + ([other] if other and prober.affordable(other) else []):
        case = prober.case(model, sizes)
        if case:
            archive.add_reference(case.inputs, case.outputs)


def compile_into(archive: Archive, program: ExportedProgram, device: str, work: Path) -> Json:
    """Tries first for code that reads a list of features where it lies, column by column."""
    if device != "cpu":
        program = move_to_device_pass(copy.deepcopy(program), device)
    prober = Prober(program)
    prober.example = [tensor.to(device) for tensor in prober.example]
    graph = flat_graph(program)
    dense = ["dense"] * len(prober.shapes)
    columns = ["columns" if _is_table(shape) else "dense" for shape in prober.shapes]
    package = work / f"{device}.pt2"
    try:
        layouts, guards = columns, _compile(graph, prober, columns, package)
    except ExportError:
        if columns == dense:
            raise
        layouts, guards = dense, _compile(graph, prober, dense, package)

    target = machine.target(device)
    codes = archive.manifest["code"]
    for code in [code for code in codes if target.items() <= code.items()]:
        codes.remove(code)
        archive.remove_folder(code["folder"])
    used = {code["folder"] for code in codes}
    folder = next(f for n in count() if (f := f"beamlet/code/{device}-{n}") not in used)
    with zipfile.ZipFile(package) as file:
        for name, full_name in entry_names(file).items():
            if name.startswith("data/aotinductor/") and not name.endswith(
                (".cpp", "metadata.json")
            ):
                archive.added[f"{folder}/{Path(name).name}"] = file.read(full_name)
    codes.append(target | {"folder": folder, "layouts": layouts, "guards": guards})
    return target


def _is_table(shape: list[Any]) -> bool:
    return len(shape) == 2 and not shape[0].is_number and shape[1].is_number and shape[1] > 1


def _laid_out(tensors: Tensors, layouts: list[str], gaps: Sequence[int]) -> Tensors:
    """Fills the gap after each column with rubbish, so that code that reads it is caught."""
    result = []
    for tensor, layout, gap in zip(tensors, layouts, gaps, strict=True):
        if layout == "columns":
            rows, width = tensor.shape
            rubbish = float("nan") if tensor.is_floating_point() else 1
            block = tensor.new_full((width, rows + gap), rubbish)
            # Not as a view of the block, whose sizes would then get into the guards.
            table = tensor.new_empty(0).set_(
                block.untyped_storage(), 0, tensor.shape, (1, rows + gap)
            )
            result.append(table.copy_(tensor))
        else:
            result.append(tensor.clone(memory_format=torch.contiguous_format))
    return result


def _trace(graph: Flat, prober: Prober, layouts: list[str]) -> ExportedProgram:
    # Equal strides would become one symbol, as would a stride and a size.
    largest = max(size for tensor in prober.example for size in (1, *tensor.shape))
    pitches = count(largest // 16 * 16 + 32, 16)
    gaps = [next(pitches) - (len(t) if t.dim() else 0) for t in prober.example]
    dynamic = [{d: Dim.AUTO for d, n in enumerate(s) if not n.is_number} for s in prober.shapes]
    inputs = tuple(_laid_out(prober.example, layouts, gaps))
    program = torch.export.export(graph, inputs, dynamic_shapes=(tuple(dynamic),))
    if "columns" in layouts and any("stride" in guard for guard in program._guards_code):
        raise ExportError("the graph depends on its inputs' strides")
    return program


def _wrong_when_empty(
    graph: Flat, prober: Prober, layouts: list[str], package: Path
) -> list[Sizes]:
    """Some of libtorch's kernels divide by a size, so empty events are tried in another process.
    Where the outputs have no rows either, a job makes no call."""
    empty = [(s, prober.case(graph, s)) for s in prober.small_sizes() if not all(s.values())]
    cases = [(s, case) for s, case in empty if case and any(t.numel() for t in case.outputs)]
    calls = [_laid_out(case.inputs, layouts, [16] * len(layouts)) for _, case in cases]
    results = zip(cases, run_apart(package, calls), strict=True)
    right = [sizes for (sizes, case), found in results if prober.agree(found, case.outputs)]
    return [sizes for sizes, _ in empty if sizes not in right]


def _compile(graph: Flat, prober: Prober, layouts: list[str], package: Path) -> list[str]:
    """Writes the package, and returns the guards that its calls must keep to."""
    options = machine.inductor_options()
    try:
        program = _trace(graph, prober, layouts)
        torch._inductor.aoti_compile_and_package(
            program, package_path=str(package), inductor_configs=options
        )
        compiled = torch._inductor.aoti_load_package(str(package))
    except Exception as error:
        raise ExportError(f"AOTInductor cannot compile the model: {error}") from error
    guarded = program.module()

    def right(sizes: Sizes) -> bool:
        case = prober.case(graph, sizes)
        if case is None:
            return False
        for step in (0, 13, 32):
            inputs = _laid_out(case.inputs, layouts, [step * (i + 1) for i in range(len(layouts))])
            if not prober.agree(attempt(compiled, inputs), case.outputs):
                return False
            if not prober.agree(inputs, case.inputs):
                raise ExportError("the compiled code overwrites its inputs")
        return True

    others = [{s: rows + i for i, s in enumerate(prober.usual)} for rows in ROW_COUNTS]
    usable = [s for s in others if s and prober.affordable(s) and prober.case(guarded, s)]
    for sizes in [prober.usual, *usable]:
        if not right(sizes):
            raise ExportError(
                f"the compiled code does not give the model's result at sizes {[*sizes.values()]}"
            )
    wrong = [sizes for sizes in prober.small_sizes() if all(sizes.values()) and not right(sizes)]
    small = [
        prober.excluding(sizes)
        for sizes in wrong + _wrong_when_empty(graph, prober, layouts, package)
    ]
    return [*program._guards_code, *small]
