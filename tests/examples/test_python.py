"""beamlet.run"""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import beamlet
from conftest import BUILD
from events import define, toy_job


@pytest.fixture(autouse=True)
def in_its_folder(cli, monkeypatch):
    monkeypatch.chdir(cli.folder)


def test_a_dict_and_a_file_give_what_the_command_gives(cli):
    job = toy_job(40, {"d": define(tiny="event * 1e-5")}, ["tiny", "Jet.pt"])
    cli.run(job, "--max-events", 30)
    expected = pq.read_table("out.parquet").to_pydict()
    name = Path("-é #1: \N{ATOM SYMBOL}\U0001f600.parquet")
    job["source"]["events"], job["sinks"]["out"]["file"] = np.int64(40), name
    assert beamlet.run(job, max_events=30, overwrite=False)["events_read"] == 30
    assert pq.read_table(name).to_pydict() == expected
    name.unlink()
    changes = {"sinks.out.file": name, "source.events": 30}
    report = beamlet.run(Path("job.yaml"), set=changes, report="kept.json", overwrite=True)
    assert (report["events_read"], Path("kept.json").exists()) == (30, True)
    assert pq.read_table(name).to_pydict() == expected


@pytest.mark.parametrize(
    ("job", "options", "code", "message"),
    [
        (toy_job(1, keep=["Jet.ptt"]), {}, 2, "job: .* did you mean 'Jet.pt'"),
        (toy_job(1), {"treads": 2}, 2, "unknown option .* did you mean '--threads'"),
        (toy_job(1) | {"source": {"files": "no.parquet"}}, {}, 3, ".*no.parquet"),
    ],
)
def test_a_failure_raises_its_message(job, options, code, message):
    with pytest.raises(beamlet.JobError, match=f"^{message}") as raised:
        beamlet.run(job, **options)
    assert pickle.loads(pickle.dumps(raised.value)).code == code
    assert list(Path().iterdir()) == []


def test_it_finds_its_own_program_without_torch():
    code = "import sys, beamlet; print(beamlet.running.program(), 'torch' in sys.modules)"
    home = Path(beamlet.__file__).parents[1]
    said = subprocess.check_output([sys.executable, "-c", code], cwd=home, text=True)
    assert said == f"{BUILD}/bin/beamlet False\n"
