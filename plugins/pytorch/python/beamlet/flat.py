"""A model as a function from a list of tensors to a list of tensors."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch._decomp import decompositions
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree as pytree

from beamlet.errors import ExportError

Tensors = list[torch.Tensor]


def tensors_of(tree: Any) -> Tensors:
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def with_tensors(tree: Any, tensors: Sequence[Any]) -> Any:
    """The same nesting, with other values in the places of its tensors."""
    rest = iter(tensors)
    return pytree.tree_map_only(torch.Tensor, lambda _: next(rest), tree)


class Flat(torch.nn.Module):
    """Calls `model` with the nesting and constants of `example`, which is (args, kwargs)."""

    def __init__(self, model: torch.nn.Module, example: Any, written: Collection[int]) -> None:
        super().__init__()
        self.model = model
        self.nest = partial(with_tensors, example)
        self.written = written

    def forward(self, *args: torch.Tensor) -> Tensors:
        safe = [t.clone() if i in self.written else t for i, t in enumerate(args)]
        positional, named = self.nest(safe)
        outputs = pytree.tree_leaves(self.model(*positional, **named))
        if not outputs or not all(isinstance(output, torch.Tensor) for output in outputs):
            raise ExportError("a model must return tensors, and nothing else")
        return outputs


def input_nodes(program: ExportedProgram) -> list[torch.fx.Node]:
    """The placeholders of the tensors that the caller gives."""
    specs = program.graph_signature.input_specs
    given = {spec.arg.name for spec in specs if spec.kind == InputKind.USER_INPUT}
    nodes = program.graph.find_nodes(op="placeholder")
    return [n for n in nodes if n.name in given and isinstance(n.meta.get("val"), torch.Tensor)]


def flat_graph(program: ExportedProgram) -> Flat:
    """A functional program's graph, which leaves its inputs alone and checks no sizes."""
    for node in program.graph.nodes:
        if torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()) and _draws(node):
            raise ExportError(
                f"the model draws random numbers in {node.target}, so an event has no one result; "
                "if that is dropout, it ignores eval()"
            )
    changed = set()
    for spec in program.graph_signature.output_specs:
        if spec.kind == OutputKind.USER_INPUT_MUTATION:
            changed.add(spec.target)
        elif spec.kind != OutputKind.USER_OUTPUT and spec.target:
            raise ExportError(
                f"the model changes its own {spec.target}, so a result would depend on earlier "
                "events; if that is a batch norm, it is in training mode"
            )
    module = program.module(check_guards=False)
    module.validate_inputs = False  # type: ignore[assignment]
    written = {i for i, node in enumerate(input_nodes(program)) if node.name in changed}
    return Flat(module, program.example_inputs, written)


def _draws(node: torch.fx.Node) -> bool:
    """Attention and recurrent layers carry the tag even where their dropout is off."""
    arguments = node.normalized_arguments(torch.nn.Module(), normalize_to_only_use_kwargs=True)
    named = arguments.kwargs if arguments else {}
    return all(named.get(key, True) for key in ("train", "training", "dropout_p", "dropout"))


def _true_lstm_states() -> AbstractContextManager[Any]:
    """PyTorch traces an LSTM's final states with a dimension too many."""
    layer: Any = decompositions.one_layer_lstm

    def corrected(*args: Any, **kwargs: Any) -> Any:
        outputs, states = layer(*args, **kwargs)
        return outputs, tuple(state.flatten(0, -2) for state in states)

    return patch.object(decompositions, "one_layer_lstm", corrected)


@contextmanager
def exact_inference() -> Iterator[None]:
    """No gradients and no TF32, with the caller's random state left as it was."""
    switches: tuple[Any, ...] = (torch.backends.cudnn, torch.backends.cuda.matmul)
    before = [switch.allow_tf32 for switch in switches]
    try:
        for switch in switches:
            switch.allow_tf32 = False
        with torch.no_grad(), torch.random.fork_rng(devices=[]), _true_lstm_states():
            yield
    finally:
        for switch, allowed in zip(switches, before, strict=True):
            switch.allow_tf32 = allowed
