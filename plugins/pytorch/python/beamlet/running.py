"""Running a job. It gets a process of its own, which keeps its libraries, threads and signals apart
from the interpreter's."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from beamlet.errors import JobError

PACKAGE = Path(__file__).resolve().parent


def program() -> Path:
    """The command that came with this package: in a wheel, an installed tree or a checkout."""
    places = [PACKAGE, PACKAGE / "../../..", PACKAGE / "../../../../build"]
    for place in places:
        if (place / "bin" / "beamlet").is_file():
            return (place / "bin" / "beamlet").resolve()
    raise FileNotFoundError(f"no bin/beamlet belongs to {PACKAGE}; scripts/setup builds it")


def main() -> None:
    """The `beamlet` command of a wheel."""
    os.execv(program(), [str(program()), *sys.argv[1:]])


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a job cannot hold {value!r}")


def _yaml(value: Any) -> str:
    """JSON is YAML, but for its escapes of surrogate pairs."""
    return json.dumps(value, default=_plain, ensure_ascii=False)


def run(
    job: str | os.PathLike[str] | Mapping[str, Any],
    *,
    set: Mapping[str, Any] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Runs a job file, or a dict with the same keys, and returns the report.

    The options are those of `beamlet run`, as in `max_events=100` or `overwrite=True`, and `set`
    maps dotted keys to values. A job that does not finish raises JobError."""
    with tempfile.TemporaryDirectory() as folder:
        if isinstance(job, Mapping):
            Path(folder, "job").write_text(_yaml(dict(job)), encoding="utf-8")
        options["report"] = options.get("report") or Path(folder, "report.json")
        command = [str(program()), "run"]
        command += [f"--set={key}={_yaml(value)}" for key, value in (set or {}).items()]
        for name, value in options.items():
            if value is not None and value is not False:
                command.append("--" + name.replace("_", "-") + f"={value}" * (value is not True))
        command += ["--", f"{folder}/job" if isinstance(job, Mapping) else os.fspath(job)]
        code, said = _wait(command)
        if code == 0:
            report: dict[str, Any] = json.loads(Path(options["report"]).read_bytes())
            return report
        message = said.replace(f"{folder}/job:1", "job") or f"it was ended by signal {-code}"
        raise JobError(message, code)


def _wait(command: list[str]) -> tuple[int, str]:
    """Passes progress and warnings on, and returns the exit code and the error message."""
    message: list[str] = []
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, errors="replace"
    ) as process:
        assert process.stderr
        try:
            for line in process.stderr:
                if message or line.startswith("beamlet: "):
                    message.append(line)
                else:
                    sys.stderr.write(line)
        except KeyboardInterrupt:
            process.terminate()
            process.wait()
            raise
    return process.returncode, "".join(message).removeprefix("beamlet: ").strip()
