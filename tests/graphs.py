"""Many small functions as the modules of one job on the graph engine, and eager's results."""

import awkward as ak
import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from torch import nn
from torch.export import Dim

from events import job, save

DEVICES = ["test", pytest.param("cuda", marks=pytest.mark.gpu)]
SHAPE = (4, 6)
COUNTS = [3, 1, 50, 0, 17, 2, 9, 0, 120, 5]
SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-40, 3e38, -3e38, 90, -104, 1e-8, 0.5, 1.5, 2.5]


class Case(nn.Module):
    """A function of x, [rows, 4, 6]. A `wide` one has a second output, whose making is too wide for
    the layout that has rows in the vectors' lanes."""

    def __init__(self, function, wide=False):
        super().__init__()
        self.function, self.wide = function, wide

    def forward(self, x):
        result = self.function(x)
        return (result, x.flatten(1).repeat(1, 100).abs().amax(1)) if self.wide else result


def save_graph(model, path, example=None, functional=False):
    example = (torch.randn(9, *SHAPE),) if example is None else example
    shapes = [{0: Dim.AUTO} if len(tensor) > 1 else None for tensor in example]
    program = torch.export.export(model.eval(), example, dynamic_shapes=shapes)
    torch.export.save(program.run_decompositions({}) if functional else program, path)
    return path


def save_events(cli, special=False, counts=COUNTS):
    """Saves events with the column Row.x, and returns each one's tensor."""
    random = np.random.default_rng(5)
    x = random.normal(size=(sum(counts), *SHAPE)).astype(np.float32) * 1.5
    if special:
        places = random.random(x.shape) < 0.06
        x[places] = random.choice(SPECIAL, places.sum())
    save(cli, Row=ak.unflatten(ak.zip({"x": x}, depth_limit=1), counts))
    return torch.tensor(x).split(counts)


def is_per_event(model):
    with torch.no_grad():
        result = model(torch.ones(7, *SHAPE))
    return (result[0] if isinstance(result, tuple) else result).shape[:1] != (7,)


def module_for(name, model, path):
    outputs = [name if is_per_event(model) else f"Row.{name}"]
    outputs += [f"Row.{name}_wide"] * getattr(model, "wide", False)
    return {
        "type": "pytorch",
        "model": path,
        "engine": "graph",
        "inputs": "Row.x",
        "outputs": outputs,
    }


def run_modules(cli, modules, *args):
    """Returns the report's modules, and each output's values, flat."""
    outputs = [name for module in modules.values() for name in module["outputs"]]
    report = cli.run(job(modules, outputs), "--overwrite", *args).report
    table = pq.read_table(cli.folder / "out.parquet").combine_chunks()
    columns = {name: table[name].chunk(0) for name in table.column_names}
    for collection in {"Row", "C0"} & set(columns):
        rows = columns.pop(collection).flatten()
        columns |= {field.name: rows.field(field.name) for field in rows.type}
    for name, column in columns.items():
        while hasattr(column, "flatten"):
            column = column.flatten()
        columns[name] = column.to_numpy(zero_copy_only=False)
    return report["modules"], columns


def expected_of(model, events):
    """Eager's results, event by event, flat."""
    per_event = is_per_event(model)
    with torch.no_grad():
        results = [model(x.clone()) for x in events if per_event or len(x)]
    return torch.cat([(r[0] if isinstance(r, tuple) else r).flatten() for r in results]).numpy()


def assert_close(found, expected, name):
    assert found.dtype == expected.dtype, name
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5, err_msg=name)
