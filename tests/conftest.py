"""Fixtures that all Python tests share."""

import gc
import importlib.util
import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("BEAMLET_BUILD", ROOT / "build")).resolve()
HAS_ROOT = bool(importlib.util.find_spec("ROOT")) and not os.environ.get("BEAMLET_SANITIZE")

unsanitized = pytest.mark.skipif(
    bool(os.environ.get("BEAMLET_SANITIZE")), reason="sanitized builds differ in this"
)


class Cli:
    """Runs the program in one folder, and checks its exit code."""

    def __init__(self, folder):
        self.folder = folder
        self.program = BUILD / "bin" / "beamlet"
        self.backend = "cpu"
        self.engine = None  # replaces that of every model
        self.env = dict(os.environ)
        self.env["BEAMLET_PLUGIN_PATH"] = str(BUILD / "tests" / "modules")

    def __call__(self, *args, code=0, **popen):
        result = subprocess.run(
            [self.program, *map(str, args)],
            cwd=self.folder,
            env=self.env,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
            **popen,
        )
        assert code in (None, result.returncode), result.stdout + result.stderr
        return result

    def write(self, job):
        """Saves a job, given as text or as a dict that may hold paths."""
        if not isinstance(job, str):
            for module in job.get("modules", {}).values() if self.engine else []:
                module["engine"] = self.engine
            job = yaml.safe_dump(json.loads(json.dumps(job, default=str)), sort_keys=False)
        (self.folder / "job.yaml").write_text(job)
        return "job.yaml"

    def start(self, job, *args, **popen):
        command = [self.program, "run", self.write(job), *map(str, args)]
        return subprocess.Popen(command, cwd=self.folder, env=self.env, **popen)

    def run(self, job, *args, code=0, **popen):
        """Runs a job. One that fails must say one thing, and leave the folder as it was."""
        report = self.folder / "report.json"
        report.unlink(missing_ok=True)
        name = self.write(job)
        before = set(self.folder.iterdir())
        args = ("--report", report.name, *(("--backend", self.backend) * bool(self.backend)), *args)
        result = self("run", name, *args, code=code, **popen)
        if code == 0:
            result.report = json.loads(report.read_text())
        else:
            assert set(self.folder.iterdir()) == before
            said = [line for line in result.stderr.splitlines() if "s left" not in line]
            assert len(said) == 1, result.stderr
        return result

    def use(self, backend):
        """Makes later jobs run on that backend."""
        if backend == "test":
            if not (BUILD / "tests").exists():
                pytest.skip("an installed Beamlet has no test device")
            self.env["BEAMLET_PLUGIN_PATH"] += f":{BUILD}/tests/async"
        self.backend = backend


def has_gpu():
    built = (BUILD / "lib" / "beamlet" / "cuda.so").exists()
    return built and Path("/dev/nvidiactl").exists()


def pytest_configure():
    gc.set_threshold(50_000)  # exporting makes so many objects that collecting takes a fifth of it


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        (pytest.fail if os.environ.get("BEAMLET_NEED_GPU") else pytest.skip)("there is no GPU")


@pytest.fixture(params=["cpu", "test", pytest.param("cuda", marks=pytest.mark.gpu)])
def backend(request, cli):
    """Runs the test's jobs on the CPU, on the asynchronous test device, and on a GPU."""
    cli.use(request.param)
    return request.param


@pytest.fixture
def cli(tmp_path):
    return Cli(tmp_path)


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("BEAMLET_TEST_DATA")
    if not folder:
        pytest.skip("BEAMLET_TEST_DATA does not name the folder of real event files")
    return Path(folder).resolve()


@pytest.fixture
def root_data(data):
    if not HAS_ROOT:
        pytest.skip("this environment has no ROOT")
    return data
