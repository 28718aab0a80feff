"""A workload made ready to time: its events, its model in each runtime's form, and its results."""

import json
import subprocess
import time
import warnings
from functools import cached_property

import numpy as np
import pyarrow.feather
import torch
from torch.export import Dim
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

import beamlet
from beamlet import machine
from conftest import BUILD
from workloads import WORKLOADS

TOOLS = BUILD / "tests"
FOLDER = BUILD / "bench"
CHECKED_EVENTS = 40


def run_job(job, *args):
    """Runs a job, and returns its report."""
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / "job.yaml").write_text(json.dumps(job | {"plugins": [f"{TOOLS}/bench/bench.so"]}))
    command = [BUILD / "bin" / "beamlet", "run", "job.yaml", "--overwrite", "--report", "r.json"]
    command += ["--backend", "cpu", *map(str, args)]
    start = time.perf_counter()
    result = subprocess.run(command, cwd=FOLDER, capture_output=True, text=True, check=False)
    seconds = time.perf_counter() - start
    assert result.returncode == 0, result.stderr
    return json.loads((FOLDER / "r.json").read_text()) | {"process_seconds": seconds}


class Case:
    def __init__(self, name, workload):
        self.name, self.workload = name, workload
        self.folder = FOLDER / name
        self.folder.mkdir(parents=True, exist_ok=True)
        self.model = workload.model()
        self.counts = workload.counts()
        self.offsets = [np.concatenate([[0], np.cumsum(count)]) for count in self.counts]
        self.tensors = workload.tensors(self.counts)
        self.samples = [self._write_sample(i) for i in range(len(self.tensors))]
        example = self.event(int(np.argmax(np.min(self.counts, 0) > 1)))
        self.example = tuple(t if len(t) > 1 else torch.cat([t, t]) for t in example)

    def event(self, i):
        rows = [slice(*self.offsets[spec.collection][i : i + 2]) for spec in self.workload.inputs]
        return tuple(tensor[part] for tensor, part in zip(self.tensors, rows, strict=True))

    def _write_sample(self, i):
        spec, tensor = self.workload.inputs[i], self.tensors[i].numpy()
        row_bytes = tensor.itemsize * int(np.prod(spec.shape))
        header = [spec.collection, self.workload.events, len(tensor), spec.features]
        header += [spec.kind == "index", len(spec.shape), *[*spec.shape, 0, 0, 0][:3], row_bytes]
        numbers = np.concatenate([header, self.offsets[spec.collection]]).astype(np.int64)
        path = self.folder / f"input{i}.bin"
        path.write_bytes(numbers.tobytes() + (tensor.T if spec.features else tensor).tobytes())
        return str(path)

    def results(self, inputs):
        with torch.no_grad():
            result = self.model(*inputs)
        return result if isinstance(result, tuple) else (result,)

    @cached_property
    def expected(self):
        """Eager's output columns for the first events."""
        events = map(self.event, range(min(CHECKED_EVENTS, self.workload.events)))
        wanted = (inputs for inputs in events if self.workload.per_event or len(inputs[0]))
        return torch.cat([torch.cat(self.results(inputs), 1) for inputs in wanted]).numpy().T

    def error(self, columns):
        return float(np.abs(columns[:, : self.expected.shape[1]] - self.expected).max())

    @cached_property
    def flops(self):
        """Of the matrix products and convolutions as the model has them, for the whole sample."""
        n = min(CHECKED_EVENTS, self.workload.events)
        plain = torch.backends.mkldnn.flags(enabled=False)  # its LSTM would not be counted
        with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH), plain:
            for i in np.flatnonzero(self.counts[0][:n]):
                self.model(*self.event(i))
        return counter.get_total_flops() * self.counts[-1].sum() / self.counts[-1][:n].sum()

    def file(self, form):
        """The model in one form, which is made once."""
        path = self.folder / form
        if not path.exists():
            with warnings.catch_warnings(action="ignore"):
                getattr(self, f"_write_{path.stem}")(path)
        return str(path)

    def _write_beamlet(self, path):
        beamlet.export(self.model, self.example, path, aot=["cpu"] * (self.name in WORKLOADS))

    def _traced(self):
        with torch.no_grad():
            return torch.jit.freeze(torch.jit.trace(self.model, self.example, check_trace=False))

    def _write_torchscript(self, path):
        self._traced().save(path)

    def _write_onnx(self, path):
        shapes = [{0: Dim.AUTO} for _ in self.example]
        options = {"dynamic_shapes": shapes}
        if any(isinstance(module, torch.nn.RNNBase) for module in self.model.modules()):
            options = {"dynamo": False, "input_names": ["x"], "dynamic_axes": {"x": [0]}}
        torch.onnx.export(self.model, self.example, path, verbose=False, **options)

    def _write_aoti(self, path, **options):
        """From column-major examples, so that it reads the columns in place too."""
        example = list(self.example)
        for i, spec in enumerate(self.workload.inputs):
            if spec.features:
                block = torch.zeros(spec.features, len(example[i]) + 1001 + 16 * i)
                example[i] = block[:, : len(example[i])].t().copy_(example[i])
        shapes = [{0: Dim.AUTO} for _ in example]
        with torch.no_grad():
            program = torch.export.export(self.model, tuple(example), dynamic_shapes=shapes)
            torch._inductor.aoti_compile_and_package(
                program,
                package_path=str(path),
                inductor_configs=machine.inductor_options() | options,
            )

    def _write_aoti_frozen(self, path):
        self._write_aoti(path, freezing=True)

    def time_peer(self, kind, form, chunk):
        """Seconds for the sample, after checking the peer's results."""
        result = self.folder / "result.bin"
        rows = "event" if self.workload.per_event else "rows"
        command = [TOOLS / "peers", kind, self.file(form), str(chunk), rows, result, *self.samples]
        seconds = float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        assert self.error(np.fromfile(result, np.float32).reshape(len(self.expected), -1)) < 1e-4
        return seconds

    def job(self, file="out.none", times=1, **more):
        def names(i, spec):
            columns = [f"C{spec.collection}.x{i}_{j}" for j in range(spec.features or 1)]
            return columns if spec.features else columns[0]

        prefix = "" if self.workload.per_event else "C0."
        widths = [result.shape[1] for result in self.results(self.example)]
        net = {
            "type": "pytorch",
            "model": self.file("beamlet.pt2"),
            "inputs": [names(i, spec) for i, spec in enumerate(self.workload.inputs)],
            "outputs": [[f"{prefix}y{i}_{j}" for j in range(n)] for i, n in enumerate(widths)],
        }
        return {
            "source": {"type": "replay", "files": self.samples, "times": times},
            "modules": {"net": net | more},
            "sinks": {"out": {"file": file, "keep": [f"{prefix}y*"]}},
        }

    def check(self, **more):
        """Beamlet's largest error against eager, and its seconds for the sample from cold."""
        seconds = run_job(self.job("out.feather", **more), "--threads", 1)["loop_seconds"]
        table = pyarrow.feather.read_table(FOLDER / "out.feather").combine_chunks()
        columns = (
            table.columns if self.workload.per_event else table["C0"].chunk(0).flatten().flatten()
        )
        return self.error(np.stack([column.to_numpy() for column in columns])), seconds

    def time_beamlet(self, times, threads=1, **more):
        """Seconds for the sample in the whole event loop, with its source and its sink."""
        report = run_job(self.job(times=times, **more), "--threads", threads)
        return report["loop_seconds"] / times
