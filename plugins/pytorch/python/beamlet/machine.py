"""What compiled code is built with, and what it then needs of a machine."""

import ctypes
import os
import platform
import re
import sys
from pathlib import Path
from typing import Any

import torch

from beamlet.archive import Json
from beamlet.errors import ExportError

# Inductor compiles with -march=native. These are the kernel's names for the instruction sets that
# a compiler may then use without being asked.
INSTRUCTION_SETS = re.compile(
    r"ssse3|sse4_[12]|popcnt|abm|bmi[12]|movbe|f16c|fma4?|xop|gfni|apx.*|avx.*|amx.*"
    r"|asimd.*|fphp|atomics|lrcpc|ilrcpc|fcma|bf16|i8mm|sve.*"
)


def target(device: str) -> Json:
    """Code is used only where all of this matches."""
    line = re.search(r"^(?:flags|Features)\s*:(.*)", Path("/proc/cpuinfo").read_text(), re.M)
    flags = line[1].split() if line else []
    found = {
        "device": device,
        "torch_version": ".".join(torch.__version__.split(".")[:2]),
        "machine": platform.machine(),
        "cpu_flags": sorted(filter(INSTRUCTION_SETS.fullmatch, flags)),
    }
    if device == "cuda" and torch.version.hip:
        found["architecture"] = torch.cuda.get_device_properties().gcnArchName.split(":")[0]
    elif device == "cuda":
        found["architecture"] = "sm_{}{}".format(*torch.cuda.get_device_capability())
    return found


def inductor_options() -> dict[str, Any]:
    """Single-threaded, vectorised code, with any GPU kernels inside the library."""
    from torch._inductor import config, cpu_vec_isa

    options: dict[str, Any] = {"cpp.threads": 1, "aot_inductor.embed_kernel_binary": True}
    # A product with one row, as in a model's event-level part, costs less than a call of BLAS.
    options["post_grad_fusion_options"] = {"decompose_mm_pass": {}}
    # A conda environment's libraries need its own compiler, even where it is not activated.
    compiler = Path(sys.prefix, "bin", "g++")
    if compiler.exists() and "CXX" not in os.environ:
        options["cpp.cxx"] = (None, str(compiler))
    # There Inductor's test for vector instructions also fails unless SLEEF is loaded.
    sleef = Path(sys.prefix, "lib", "libsleef.so")
    if sleef.exists():
        ctypes.CDLL(str(sleef), ctypes.RTLD_GLOBAL)
    with config.patch(options):
        if "avx2" in target("cpu")["cpu_flags"] and not cpu_vec_isa.pick_vec_isa():
            raise ExportError("the C++ compiler cannot build vectorised code; set CXX to another")
    return options
