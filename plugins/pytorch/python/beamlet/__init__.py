"""Exports PyTorch models for Beamlet, and runs its jobs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from beamlet.errors import ExportError, JobError
from beamlet.running import run

if TYPE_CHECKING:
    from beamlet.compiling import add_code
    from beamlet.exporting import export

__all__ = ["ExportError", "JobError", "add_code", "export", "run"]


def __getattr__(name: str) -> Any:
    """Importing torch takes seconds, so it waits for a function that needs it."""
    modules = {"add_code": "compiling", "export": "exporting"}
    if name not in modules:
        raise AttributeError(f"module 'beamlet' has no attribute '{name}'")
    return getattr(import_module(f"beamlet.{modules[name]}"), name)
