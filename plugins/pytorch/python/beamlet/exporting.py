"""`beamlet.export`."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import combinations
from pathlib import Path
from typing import Any

import torch
from torch.export import Dim, ExportedProgram, ShapesCollection
from torch.export.passes import move_to_device_pass

from beamlet.archive import Archive, replacing
from beamlet.compiling import add_references, compile_into, devices_for, quiet
from beamlet.errors import ExportError
from beamlet.flat import Flat, exact_inference, flat_graph, tensors_of, with_tensors
from beamlet.probes import Prober, Sizes, attempt


def export(
    model: torch.nn.Module,
    args: Any,
    path: str | os.PathLike[str],
    *,
    kwargs: dict[str, Any] | None = None,
    dynamic_shapes: Any = None,
    aot: Sequence[str] | None = None,
) -> Path:
    """Writes a model to one file for Beamlet, in evaluation mode, and leaves it as it was.

    `args` and `kwargs` are one event's inputs. Dimension 0 of each may have any size in a job,
    unless `dynamic_shapes`, as for `torch.export.export`, says otherwise. `aot` lists the devices
    to compile for: by default those present, and `[]` for the graph alone.

    Raises ExportError if the file would not give the model's numbers; `path` is then untouched.
    """
    if isinstance(model, torch.jit.ScriptModule) or not isinstance(model, torch.nn.Module):
        raise ExportError(f"export takes a torch.nn.Module in Python, not {type(model).__name__}")
    devices = devices_for(aot)
    example = (tuple(args) if isinstance(args, tuple | list) else (args,), kwargs or {})
    tensors = [t.detach().clone(memory_format=torch.contiguous_format) for t in tensors_of(example)]
    if not tensors or any(tensor.numel() == 0 for tensor in tensors):
        raise ExportError("the example needs at least one tensor, and at least one row in each")
    example = with_tensors(example, tensors)
    eager = Flat(model, example, written=range(len(tensors)))

    with replacing(Path(path)) as unfinished, _evaluating(model), exact_inference(), quiet():
        eager(*tensors)  # an example that does not fit raises the model's own error
        program = _trace(model, eager, example, dynamic_shapes).run_decompositions({})
        prober = Prober(program)
        guards = _compare(eager, flat_graph(program), prober)

        graph_file = unfinished.with_name("graph.pt2")
        program = move_to_device_pass(program, "cpu")
        torch.export.save(program, graph_file)
        archive = Archive(graph_file)
        archive.manifest["guards"] = guards
        add_references(archive, prober, eager)
        for device in devices:
            compile_into(archive, program, device, unfinished.parent)
        archive.write(unfinished)
    return Path(path)


@contextmanager
def _evaluating(model: torch.nn.Module) -> Iterator[None]:
    modes = [(module, module.training) for module in model.modules()]
    buffers = [
        (module, name, buffer, buffer.clone())
        for module in model.modules()
        for name, buffer in module.named_buffers(recurse=False)
    ]
    try:
        model.eval()
        yield
    finally:
        for module, training in modes:
            module.training = training
        for module, name, buffer, values in buffers:
            setattr(module, name, buffer)
            if not torch.equal(buffer, values):
                buffer.detach().copy_(values)


def _widened(eager: Flat, example: Any) -> Any:
    """PyTorch fixes a size of 1, so inputs with one row get more, where the model takes that."""
    tensors = tensors_of(example)
    single = [i for i, tensor in enumerate(tensors) if tensor.shape[:1] == (1,)]
    taken = {size for tensor in tensors for size in tensor.shape}
    rows = next(n for n in range(3, len(taken) + 4) if n not in taken)
    few = len(single) <= 8
    for count in range(len(single), 0, -1) if few else [len(single)]:
        for chosen in combinations(single, count):
            wider = [torch.cat([t] * rows) if i in chosen else t for i, t in enumerate(tensors)]
            if attempt(eager, wider) is not None:
                return with_tensors(example, wider)
    return example


def _trace(model: torch.nn.Module, eager: Flat, example: Any, shapes: Any) -> ExportedProgram:
    if shapes is None:
        example = _widened(eager, example)
        shapes = ShapesCollection()
        for tensor in tensors_of(example):
            if tensor.dim() and len(tensor) > 1:
                shapes[tensor] = {0: Dim.AUTO}
    try:
        return torch.export.export(model, *example, dynamic_shapes=shapes)
    except Exception as error:
        raise ExportError(f"torch.export cannot trace the model: {error}") from error


def _compare(eager: Flat, graph: Flat, prober: Prober) -> list[str]:
    """Returns guards against the sizes at which the graph is not the model, though PyTorch does
    not say so: 0, 1, and those outside a range that the caller gave."""

    def same(sizes: Sizes) -> bool:
        case = prober.case(eager, sizes)
        return case is not None and prober.agree(attempt(graph, case.inputs), case.outputs)

    if not same(prober.usual):
        raise ExportError("the exported graph does not give the model's result for the example")
    guards = [prober.excluding(sizes) for sizes in prober.small_sizes() if not same(sizes)]
    for symbol, place in prober.places.items():
        lower, upper = prober.bounds(symbol)
        if lower and not all(same(prober.usual | {symbol: n}) for n in (2, lower - 1)):
            guards.append(f"{place} >= {lower}")
        if upper != float("inf"):
            beyond = [prober.usual | {symbol: n} for n in (int(upper) + 1, 2 * int(upper))]
            if not all(prober.affordable(sizes) and same(sizes) for sizes in beyond):
                guards.append(f"{place} <= {upper}")
    if not prober.usual:
        warnings.warn("the exported model takes inputs of the example's sizes only", stacklevel=3)
    return guards
