"""Exports PyTorch models for Beamlet."""

from beamlet.compiling import add_code
from beamlet.errors import ExportError
from beamlet.exporting import export

__all__ = ["ExportError", "add_code", "export"]
