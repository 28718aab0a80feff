"""Runs compiled code in another process, for inputs on which it may crash.

python -m beamlet.isolated PACKAGE INPUTS OUTPUTS FIRST
"""

import os
import subprocess
import sys
from pathlib import Path

import torch


def run_apart(package: Path, calls: list[list[torch.Tensor]]) -> list[list[torch.Tensor] | None]:
    """Each call's outputs, or None where it raises an error or ends the process."""
    inputs = package.with_suffix(".inputs")
    torch.save(calls, inputs)
    # A process that crashes leaves what it has unpacked, so that goes beside the package.
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "TMPDIR": str(package.parent)}
    results: list[list[torch.Tensor] | None] = []
    while len(results) < len(calls):
        folder = package.with_suffix(f".outputs-{len(results)}")
        folder.mkdir(exist_ok=True)
        command = [sys.executable, "-m", "beamlet.isolated", package, inputs, folder, len(results)]
        subprocess.run([str(word) for word in command], env=env, capture_output=True, check=False)
        while (path := folder / str(len(results))).exists():
            results.append(torch.load(path))
            path.unlink()
        results += [None] * (len(results) < len(calls))
    return results


def _serve(package: str, inputs: str, folder: str, first: str) -> None:
    import torch._inductor.codecache

    compiled = torch._inductor.aoti_load_package(package)
    for i, call in list(enumerate(torch.load(inputs)))[int(first) :]:
        try:
            outputs = list(compiled(*call))
        except RuntimeError:
            outputs = None
        torch.save(outputs, Path(folder, str(i)))


if __name__ == "__main__":
    _serve(*sys.argv[1:])
