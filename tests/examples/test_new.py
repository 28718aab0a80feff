"""`beamlet new` writes a folder that builds and runs as it stands, from either kind of tree."""

import os
import re
import shlex
import shutil
import subprocess
import tarfile
from pathlib import Path

import awkward as ak
import numpy as np
import pytest

from conftest import BUILD, ROOT
from events import output, toy_job

CMAKE = next(
    line.split("=", 1)[1]
    for line in (BUILD / "CMakeCache.txt").read_text().splitlines()
    if line.startswith("CMAKE_COMMAND:")
)
HAS_CUDA = (BUILD / "lib" / "beamlet" / "cuda.so").exists()

# Launches the generated kernel as the backend argv[1] would, on a device that no machine has.
PROBE = """
#include "tag-2.c"
#include <stdio.h>
int main(int argc, char **argv) {
  bl_backend backend = {.name = argv[1]};
  bl_device device = {.backend = &backend, .index = 999};
  bl_error error;
  bl_status status = calibrate(&(bl_stream){&device}, 1, NULL, NULL, 1, 0, &error);
  puts(error.message);
  return status;
}
"""


def shell(command, folder, check=True):
    path = os.pathsep.join([str(Path(CMAKE).parent), os.environ["PATH"]])
    result = subprocess.run(
        command,
        shell=True,
        cwd=folder,
        env=os.environ | {"PATH": path},
        text=True,
        capture_output=True,
    )
    assert not (check and result.returncode), result.stdout + result.stderr
    return result


def assert_no_code_from_the_working_directory(*binaries):
    """To the loader, an empty or relative entry of a run path is one from there."""
    for binary in binaries:
        dynamic = subprocess.check_output(["readelf", "-d", binary], text=True)
        for path in re.findall(r"R(?:UN)?PATH.*\[(.*)\]", dynamic):
            assert all(entry.startswith(("/", "$ORIGIN")) for entry in path.split(":")), binary


def test_run_paths_leave_out_the_working_directory():
    assert_no_code_from_the_working_directory(BUILD / "bin" / "beamlet", *BUILD.glob("lib/**/*.so"))


def generate(cli, options):
    """Follows the printed instructions, with some options for the first of them."""
    del cli.env["BEAMLET_PLUGIN_PATH"]
    commands = [line for line in cli("new", "tag-2/").stdout.splitlines() if line.startswith("  ")]
    cli.folder /= "tag-2"
    commands[0] = commands[0].replace("-B build", f"-B build {options}")
    said = [shell(command, cli.folder).stdout for command in commands]
    assert "100% tests passed" in said[-1]
    assert_no_code_from_the_working_directory(cli.folder / "build" / "tag-2.so")


def probe(cli, backend, flags):
    """It has the plugin's name, so it finds the plugin's kernels."""
    (cli.folder / "probe.c").write_text(PROBE)
    shell(f"cc probe.c -o build/tag-2.probe {flags}", cli.folder)
    return shell(f"build/tag-2.probe {backend}", cli.folder, check=False)


def flags_for(prefix):
    lib = shlex.quote(str(prefix / "lib"))
    return f"-L{lib} -lbeamlet -Wl,-rpath,{lib} -Wl,--allow-shlib-undefined"


def test_from_an_archive_unpacked_elsewhere(cli, tmp_path):
    shell(f"cpack -B {shlex.quote(str(tmp_path))}", BUILD)
    (archive,) = tmp_path.glob("beamlet-*.tar.gz")
    with tarfile.open(archive) as tar:
        tar.extractall(tmp_path / "moved here", filter="tar")
    (prefix,) = (tmp_path / "moved here").iterdir()
    shutil.rmtree(tmp_path / "_CPack_Packages")
    for binary in [*prefix.glob("bin/*"), *prefix.rglob("*.so")]:
        needs = subprocess.check_output(["ldd", binary], text=True)
        assert "not found" not in needs
        assert f"{BUILD}/lib/" not in needs
    cli.program = prefix / "bin" / "beamlet"
    generate(cli, f"-DBEAMLET_HIP=OFF -DBEAMLET_CUDA={HAS_CUDA} -DCMAKE_CUDA_ARCHITECTURES=75")
    assert str(prefix) in (cli.folder / "build" / "CMakeCache.txt").read_text()
    if HAS_CUDA:
        result = probe(cli, "cuda", f"-I{shlex.quote(str(prefix))}/include {flags_for(prefix)}")
        assert (result.returncode, result.stdout[:18]) == (5, "kernel calibrate: ")


def test_from_the_build_tree_on_the_simulated_device(cli):
    generate(cli, "-DBEAMLET_HIP=OFF -DBEAMLET_CUDA=OFF -DCMAKE_C_FLAGS='-Wall -Wextra -Werror'")
    cli.env["BEAMLET_PLUGIN_PATH"] = str(BUILD / "tests" / "async")
    assert " test " in cli("run", "job.yaml", "--backend", "test", "--overwrite").stdout
    jets = ak.flatten(output(cli).Jet)
    np.testing.assert_allclose(jets.pt_calibrated, 1.05 * jets.pt - 0.5, rtol=1e-6)


@pytest.mark.skipif(not shutil.which("hipcc"), reason="there is no hipcc")
def test_the_same_source_compiles_for_hip(cli):
    generate(cli, "-DBEAMLET_CUDA=OFF -DCMAKE_HIP_ARCHITECTURES=gfx90a")
    assert b"calibrate_on_gpu" in (cli.folder / "build" / "tag-2.hip.kernels").read_bytes()
    flags = f"-I{shlex.quote(str(ROOT))}/core/include {flags_for(BUILD)}"
    assert probe(cli, "hip", flags).returncode == 5
    source = cli.folder / "tag-2.c"
    source.write_text(source.read_text().replace("(float, gain)", "(double, gain)"))
    assert "is from another build" in probe(cli, "hip", flags).stdout


@pytest.mark.parametrize(
    ("body", "binding", "message"),
    [
        ("", "now", "was built for interface version 1, but this Beamlet has version "),
        ("bl_gone();", "lazy", "was built for interface version 1, but this Beamlet has version "),
        ("bl_gone();", "now", "bl_gone; rebuild it for this Beamlet's interface version, "),
    ],
)
def test_a_plugin_for_another_interface_is_refused(cli, body, binding, message):
    source = f"int bl_plugin_entry[8] = {{1}}; void bl_gone(void); void f(void) {{ {body} }}"
    (cli.folder / "old.c").write_text(source)
    shell(f"cc -shared -fPIC -Wl,-z,{binding} old.c -o old.so", cli.folder)
    assert message in cli.run(toy_job(1) | {"plugins": ["old.so"]}, code=4).stderr


@pytest.mark.parametrize(
    ("name", "code", "message"),
    [
        ("2d", 2, "is no name for a module"),
        ('a"b', 2, "is no name for a module"),
        ("", 2, "is no name for a module"),
        ("lookup", 2, "there is a module type 'lookup' already"),
        ("mine", 6, "File exists"),
        ("no/where", 6, "No such file"),
    ],
)
def test_refusals(cli, name, code, message):
    (cli.folder / "mine").mkdir()
    (cli.folder / "mine" / "mine.c").write_text("work")
    assert message in cli("new", name, code=code).stderr
    assert [path.read_text() for path in cli.folder.rglob("*.*")] == ["work"]
