"""The `beamlet` command of a wheel. It stands apart from the package, which imports torch."""

import os
import sys
from pathlib import Path


def main() -> None:
    program = Path(__file__).with_name("beamlet") / "bin" / "beamlet"
    os.execv(program, [str(program), *sys.argv[1:]])
