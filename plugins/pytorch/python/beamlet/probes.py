"""Inputs of other sizes than the example's, and the comparison of results."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import sympy
import torch
from torch.export import ExportedProgram

from beamlet.flat import Tensors, input_nodes, tensors_of

Sizes = dict[Any, int]  # by symbol
Model = Callable[..., Tensors]

TOLERANCES = {torch.bfloat16: 5e-2, torch.float16: 1e-2}
TOLERANCE = 1e-4
# More symbols than this are made small one at a time and all together, not in every combination.
MOST_COMBINED = 3
MOST_ELEMENTS = 1 << 24


@dataclass(frozen=True)
class Case:
    inputs: Tensors
    outputs: Tensors


def _resized(
    tensor: torch.Tensor, shape: Sequence[int], generator: torch.Generator
) -> torch.Tensor:
    """A dense tensor of that shape, whose entries along each changed dimension are drawn anew."""
    for dim, size in enumerate(shape):
        if size != tensor.shape[dim]:
            picks = torch.randint(tensor.shape[dim], (size,), generator=generator)
            tensor = tensor.index_select(dim, picks.to(tensor.device))
    return tensor.clone(memory_format=torch.contiguous_format)


def _disturbed(tensor: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    """Makes all values differ, or an example of zeros would hide a wrong stride."""
    if not tensor.is_floating_point():
        return tensor
    noise = torch.rand(tensor.shape, generator=generator).to(tensor)
    return tensor + 0.25 * noise * (1 + tensor.abs().nan_to_num(0, 0, 0))


def _expression(size: int | torch.SymInt) -> Any:
    return size.node.expr if isinstance(size, torch.SymInt) else sympy.Integer(size)


def _is_integer(tensor: torch.Tensor) -> bool:
    return not tensor.is_floating_point() and tensor.dtype != torch.bool


class Prober:
    """Makes inputs for a program at any values of its size symbols."""

    def __init__(self, program: ExportedProgram) -> None:
        self.example = tensors_of(program.example_inputs)
        self.shapes = [list(map(_expression, n.meta["val"].shape)) for n in input_nodes(program)]
        self.ranges = program.range_constraints
        self.usual: Sizes = {}
        self.places: dict[Any, str] = {}  # how a guard refers to each symbol
        for i, shape in enumerate(self.shapes):
            for dim, size in enumerate(shape):
                for symbol in size.free_symbols - self.usual.keys():
                    (value,) = sympy.solve(size - self.example[i].shape[dim], symbol)
                    self.usual[symbol] = int(value)
                    step, start = size.coeff(symbol), size.subs(symbol, 0)
                    place = f"L['args'][{i}].size()[{dim}]"
                    self.places[symbol] = place if size == symbol else f"({place}-{start})//{step}"
        values = tensors_of([node.meta.get("val") for node in program.graph.nodes])
        self.counts = {n for n in (_expression(v.numel()) for v in values) if not n.is_number}
        dtypes = {tensor.dtype for tensor in values}
        self.tolerance = max([TOLERANCE] + [t for d, t in TOLERANCES.items() if d in dtypes])

    def bounds(self, symbol: Any) -> tuple[int, float]:
        """PyTorch writes a least size of 2 where it takes 0 and 1 to be like the rest."""
        limits = self.ranges[symbol]
        upper = int(limits.upper) if isinstance(limits.upper, sympy.Integer) else float("inf")
        return (int(limits.lower) if limits.lower > 2 else 0), upper

    def small_sizes(self) -> Iterator[Sizes]:
        """The example's sizes, with some of them 0 or 1."""
        symbols = list(self.usual)
        for values in product((0, 1, None), repeat=min(len(symbols), MOST_COMBINED)):
            small = {s: v for s, v in zip(symbols, values, strict=False) if v is not None}
            if small:
                yield self.usual | small
        for symbol, value in product(symbols[MOST_COMBINED:], (0, 1)):
            yield self.usual | {symbol: value}
            yield dict.fromkeys(symbols, value)

    def affordable(self, sizes: Sizes) -> bool:
        """Whether the graph's largest value is small enough at these sizes to try it."""
        counts = (count.subs(sizes) for count in self.counts)
        return all(count <= MOST_ELEMENTS for count in counts if count.is_number)

    def excluding(self, sizes: Sizes) -> str:
        """A guard that fails wherever the same sizes are 0, 1 and more."""
        terms = [f"{self.places[s]} {f'== {n}' if n < 2 else '> 1'}" for s, n in sizes.items()]
        return f"not ({' and '.join(terms)})"

    def case(self, model: Model, sizes: Sizes) -> Case | None:
        """Inputs that the model accepts at these sizes, and its outputs; None if none are found."""
        generator = torch.Generator().manual_seed(0)
        shapes = [[int(size.subs(sizes)) for size in shape] for shape in self.shapes]
        plain = [_resized(t, s, generator) for t, s in zip(self.example, shapes, strict=True)]
        noisy = [_disturbed(tensor, generator) for tensor in plain]
        attempts = [noisy, plain]
        # An integer may be the number of a row that is no longer there.
        for limit in sorted({max(1, size) for size in sizes.values()}, reverse=True):
            if any(map(_is_integer, plain)):
                attempts.append([(t.long() % limit).to(t) if _is_integer(t) else t for t in noisy])
        for inputs in attempts:
            outputs = attempt(model, inputs)
            if outputs is not None:
                return Case(inputs, outputs)
        return None

    def agree(self, found: Tensors | None, expected: Tensors) -> bool:
        return (
            found is not None
            and len(found) == len(expected)
            and all(self._close(a, b) for a, b in zip(found, expected, strict=True))
        )

    def _close(self, found: torch.Tensor, expected: torch.Tensor) -> bool:
        # With one row, a model's squeeze() drops a dimension that the graph keeps.
        found, expected = found.cpu().squeeze(), expected.cpu().squeeze()
        if found.shape != expected.shape or found.dtype != expected.dtype:
            return False
        if not expected.is_floating_point() or expected.numel() == 0:
            return torch.equal(found, expected)
        scale = float(expected.nan_to_num(0, 0, 0).abs().max())
        margin = self.tolerance * (scale + 0.1)
        return torch.allclose(found.double(), expected.double(), 0, margin, equal_nan=True)


def attempt(model: Model, inputs: Tensors) -> Tensors | None:
    try:
        return list(model(*inputs))
    except Exception:  # a model may refuse an input in any way
        return None
