"""The .pt2 file: PyTorch's own entries, and Beamlet's under `beamlet/`."""

import json
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from beamlet.errors import ExportError

FORMAT_VERSION = 1
MANIFEST = "beamlet/manifest.json"

Json = dict[str, Any]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a file to write in a folder of its own, which takes the name `path` on success."""
    path = path.resolve()
    with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as folder:
        unfinished = Path(folder) / "model.pt2"
        yield unfinished
        with unfinished.open("rb") as file:
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, unfinished)
        unfinished.replace(path)


def entry_names(file: zipfile.ZipFile) -> dict[str, str]:
    """Maps each entry's name below the root folder, which is arbitrary, to its full name."""
    return {name.partition("/")[2]: name for name in file.namelist() if not name.endswith("/")}


class Archive:
    """A file that holds a graph, with changes that `write` saves to another."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.added: dict[str, bytes] = {}
        self.manifest: Json = {
            "format_version": FORMAT_VERSION,
            "guards": [],
            "references": [],
            "code": [],
        }
        try:
            with zipfile.ZipFile(path) as file:
                self.names = entry_names(file)
        except zipfile.BadZipFile as error:
            raise ExportError("it is not a .pt2 file, or is truncated") from error
        if "models/model.json" not in self.names:
            raise ExportError("it holds no exported graph; make it with beamlet.export")
        if MANIFEST in self.names:
            self.manifest = json.loads(self.read(MANIFEST))
        if self.manifest["format_version"] > FORMAT_VERSION:
            raise ExportError("a newer Beamlet wrote it; upgrade Beamlet")

    def read(self, name: str) -> bytes:
        if name in self.added:
            return self.added[name]
        with zipfile.ZipFile(self.path) as file:
            return file.read(self.names[name])

    def remove_folder(self, folder: str) -> None:
        self.names = {k: v for k, v in self.names.items() if not k.startswith(f"{folder}/")}

    def add_reference(self, inputs: list[torch.Tensor], outputs: list[torch.Tensor]) -> None:
        folder = f"beamlet/references/{len(self.manifest['references'])}"
        self.manifest["references"].append(
            {
                kind: [self._add_tensor(f"{folder}/{kind}-{i}", t) for i, t in enumerate(tensors)]
                for kind, tensors in (("inputs", inputs), ("outputs", outputs))
            }
        )

    def _add_tensor(self, name: str, tensor: torch.Tensor) -> Json:
        flat = torch.empty(tensor.numel(), dtype=tensor.dtype).copy_(tensor.flatten())
        self.added[name] = flat.view(torch.uint8).numpy().tobytes()
        dtype = str(tensor.dtype).removeprefix("torch.")
        return {"path": name, "dtype": dtype, "shape": list(tensor.shape)}

    def write(self, path: Path) -> None:
        self.added[MANIFEST] = json.dumps(self.manifest, indent=1).encode()
        with zipfile.ZipFile(self.path) as old, zipfile.ZipFile(path, "w") as new:
            for name, full_name in self.names.items():
                if name not in self.added:
                    new.writestr(zipfile.ZipInfo(f"model/{name}"), old.read(full_name))
            for name, content in self.added.items():
                new.writestr(zipfile.ZipInfo(f"model/{name}"), content)
