"""Writes the fuzzer's seeds to a folder: a graph for each operator, an archive and a source."""

import json
import sys
import tempfile
import zipfile
from pathlib import Path

from graph.operators import ANY_VALUES, MIXING_ROWS, ROW_WISE
from graphs import Case, save_graph
from models import model_file

folder = Path(sys.argv[1])
with tempfile.TemporaryDirectory() as scratch:
    for name, function in (dict(list(ANY_VALUES.items())[-20:]) | ROW_WISE | MIXING_ROWS).items():
        path = save_graph(Case(function), Path(scratch) / "m.pt2")
        program = json.loads(zipfile.ZipFile(path).read("m/models/model.json"))
        for node in program["graph_module"]["graph"]["nodes"]:
            del node["metadata"]
        (folder / name).write_text(json.dumps(program))
    (folder / "archive").write_bytes(path.read_bytes())
with zipfile.ZipFile(model_file("stock_two")) as package:
    (source,) = [name for name in package.namelist() if name.endswith("wrapper.cpp")]
    (folder / "wrapper").write_bytes(package.read(source)[-20000:])
