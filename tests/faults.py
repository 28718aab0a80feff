"""Failures injected into the test device."""

import subprocess

import awkward as ak
import pyarrow as pa

from conftest import BUILD


def sweep(cli, whole):
    """Fails each call of the device in turn. Gives the failures' messages, and the output."""
    (sink,) = whole["sinks"].values()
    sink["file"] = "out.arrow"
    name = cli.write(whole | {"backend": "test"})
    before = set(cli.folder.iterdir())
    command = [BUILD / "tests" / "sweep", BUILD / "tests" / "async" / "async.so", name, "out.arrow"]
    result = subprocess.run(
        command, cwd=cli.folder, env=cli.env, capture_output=True, text=True, timeout=600
    )
    assert result.returncode == 0, result.stdout[-500:] + result.stderr
    messages, outputs = [], set()
    for line in result.stdout.splitlines():
        call, status, left, message = line.split(" ", 3)
        assert left == "0", line
        if status == "0":  # the failure came once the result was safe
            outputs.add(cli.folder / f"out.arrow.{call}")
        else:
            assert (status, message.endswith("injected failure")) == ("5", True), line
            messages.append(message)
    assert set(cli.folder.iterdir()) - before == outputs
    tables = [pa.ipc.open_file(path).read_all() for path in outputs]
    assert all(table.equals(tables[0]) for table in tables)
    return messages, ak.from_arrow(tables[0])
