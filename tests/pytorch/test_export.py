"""beamlet.export and `python -m beamlet compile`."""

import copy
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.export import Dim

import beamlet
from events import COUNTS, collection, job, output, save
from models import AUTO, Model, Unruly, assert_equal, eager, model_file, rows, scores, tensor


def manifest(path):
    with zipfile.ZipFile(path) as file:
        return json.loads(file.read("model/beamlet/manifest.json"))


def compile_command(path):
    env = os.environ | {"PYTHONPATH": str(Path(beamlet.__file__).parents[1])}
    command = [sys.executable, "-m", "beamlet", "compile", "--device", "cpu", path]
    return subprocess.run(command, env=env, capture_output=True, text=True, check=False)


def test_the_model_and_its_example_are_left_as_they_were(tmp_path):
    model = Unruly().train()
    model.net[2].eval()
    before = copy.deepcopy(model.state_dict())
    example = rows()
    original, random_state = example.clone(), torch.get_rng_state()
    beamlet.export(model, (example,), tmp_path / "m.pt2", aot=[])
    assert [m.training for m in model.net] == [True, True, False, True]
    assert all(torch.equal(before[name], value) for name, value in model.state_dict().items())
    assert all(parameter.requires_grad for parameter in model.parameters())
    assert torch.equal(example, original)
    assert torch.equal(torch.get_rng_state(), random_state)
    assert [path.name for path in tmp_path.iterdir()] == ["m.pt2"]


def test_the_code_is_vectorised_single_threaded_and_labelled():
    code = manifest(model_file("tagger"))["code"][0]
    assert code["layouts"] == ["columns"]
    assert torch.__version__.startswith(code["torch_version"])
    with zipfile.ZipFile(model_file("tagger")) as file:
        (name,) = [n for n in file.namelist() if code["folder"] in n and n.endswith(".so")]
        library = file.read(name)
    assert b"GOMP_parallel" not in library
    assert b"Sleef_" in library


def test_pytorch_still_loads_the_graph():
    x = rows(5)
    assert torch.allclose(torch.export.load(model_file("tagger")).module()(x), Model(scores)(x))


def test_compile_adds_code_to_a_stock_graph_and_replaces_its_own(cli):
    path = cli.folder / "graph.pt2"
    torch.export.save(torch.export.export(Model(scores), (rows(),), dynamic_shapes=(AUTO,)), path)
    assert "added code for cpu" in compile_command(path).stdout
    beamlet.add_code(path, ["cpu"])
    assert len(manifest(path)["code"]) == 1
    events = save(cli, Jet=collection(COUNTS))
    net = {"type": "pytorch", "model": path, "engine": "aot", "outputs": [["Jet.p", "Jet.q"]]}
    report = cli.run(job({"net": net | {"inputs": [[f"Jet.{f}" for f in "abcd"]]}})).report
    assert_equal(output(cli).Jet, eager("tagger", events, lambda e: [tensor(e.Jet, "abcd")]), "pq")
    assert report["modules"]["net"]["input_bytes_copied"] == 0


def test_compile_refuses_a_file_without_a_graph(tmp_path):
    path = tmp_path / "text.pt2"
    path.write_text("precious")
    result = compile_command(path)
    assert (result.returncode, path.read_text()) == (4, "precious")
    assert result.stderr == f"beamlet: {path}: it is not a .pt2 file, or is truncated\n"


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(1))

    def forward(self, x):
        return x + self.calls.add_(1)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (Counting(), {}, "changes its own calls"),
        (Model(lambda _, x: nn.functional.dropout(x)), {}, "draws random numbers"),
        (Model(lambda _, x: x if x.sum() > 0 else -x), {}, "cannot trace"),
        (Model(lambda _, x: (x, None)), {}, "must return tensors"),
        (Model(scores), {"aot": ["tpu"]}, "cannot compile for 'tpu'"),
    ],
)
def test_what_cannot_be_right_is_refused(tmp_path, model, options, message):
    path = tmp_path / "m.pt2"
    path.write_text("precious")
    with pytest.raises(beamlet.ExportError, match=message):
        beamlet.export(model, (rows(),), path, **options)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["precious"]
    assert all(buffer == 0 for buffer in model.buffers())


def test_a_branch_hidden_by_the_callers_range_becomes_a_guard(cli):
    model = Model(lambda _, x: x if 4 <= x.shape[0] <= 64 else -x)
    shapes = ({0: Dim("n", min=4, max=64)},)
    beamlet.export(model, (rows(),), cli.folder / "m.pt2", dynamic_shapes=shapes, aot=[])
    said = cli("inspect", "m.pt2").stdout
    assert "only where x.shape[0] >= 4" in said
    assert "only where x.shape[0] <= 64" in said


class Nested(nn.Module):
    def forward(self, pair, *more, extra, scale=1.0):
        odd = more[0].shape[0] % 2
        return {"sum": pair[0] + pair[1] * scale, "rest": (more[0] * (2 if odd else 3), extra["w"])}


def test_nested_arguments_get_dotted_names(cli):
    named = {"extra": {"w": rows(3)}, "scale": 2.0}
    beamlet.export(
        Nested(), ((rows(), rows()), rows(5)), cli.folder / "m.pt2", kwargs=named, aot=[]
    )
    lines = cli("inspect", "m.pt2").stdout.splitlines()
    names = [line.split()[0] for line in lines if "float32" in line]
    assert names == ["pair.0", "pair.1", "more_0", "extra.w", "sum", "rest.0", "rest.1"]
    assert "  only where (more[0].shape[0] % 2) != 0" in lines
    said = json.loads(cli("inspect", "m.pt2", "--json").stdout)
    assert [port["name"] for port in said["inputs"] + said["outputs"]] == names
    assert said["inputs"][0]["shape"][1:] == list(rows().shape[1:])
    assert "(more[0].shape[0] % 2) != 0" in said["guards"]
