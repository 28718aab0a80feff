"""Who may depend on whom, from what the compiler and the linker really used."""

import os
import re
import subprocess
from pathlib import Path

from conftest import BUILD, ROOT

PUBLIC = "core/include"
# What a part may use besides itself and the public headers.
SHARED = {"backends/hip": {"backends/cuda"}} | {
    f"plugins/{name}": {"plugins/common"} for name in ("arrow", "root")
}
FOREIGN = re.compile(r"torch|c10|arrow|parquet|libCore|cuda|hip|stdc\+\+")


def part_of(path):
    """Such as "core" or "plugins/root"; None for what is not the product's source."""
    names = Path(os.path.relpath(BUILD / path, ROOT)).parts
    if names[0] == "core":
        return PUBLIC if names[1] == "include" else "core"
    return "/".join(names[:2]) if names[0] in ("backends", "plugins") else None


def test_parts_include_only_public_headers():
    ninja = re.search(r"CMAKE_MAKE_PROGRAM:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text())[1]
    records = subprocess.check_output([ninja, "-C", BUILD, "-t", "deps"], text=True)
    seen = set()
    for record in records.strip().split("\n\n"):
        source, *headers = (line.strip() for line in record.splitlines()[1:])
        if own := part_of(source):
            seen.add(own)
            allowed = {None, own, PUBLIC, *SHARED.get(own, ())}
            assert [h for h in headers if part_of(h) not in allowed] == [], source
            assert own != "core" or source.endswith(".c")
    assert {"core", "backends/cpu", "plugins/pytorch", "plugins/arrow"} <= seen


def needs(binary):
    return re.findall(
        r"NEEDED.*\[(.*)\]", subprocess.check_output(["readelf", "-d", binary], text=True)
    )


def test_only_the_shims_link_their_libraries():
    plugins = {path.name: path for path in (BUILD / "lib" / "beamlet").glob("*.so")}
    for binary in [BUILD / "lib" / "libbeamlet.so", plugins["cpu.so"], plugins["pytorch.so"]]:
        assert "libc.so.6" in needs(binary)
        assert list(filter(FOREIGN.search, needs(binary))) == [], binary
    for binary in plugins.values():
        assert not set(needs(binary)) & set(plugins), binary
