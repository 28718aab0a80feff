"""SIGKILL at seeded moments. Each run is resumed by the next, and must end as if none had come."""

import json
import random
import subprocess
import time

import pytest

from clusters import (
    FORMATS,
    SINKS,
    analysis,
    assert_same_events,
    counts,
    hidden,
    needs_root,
    set_aside,
    write_inputs,
)

KILLS = 50


def traces(cli, pattern):
    """Names that come and go meanwhile may be missed."""
    try:
        return set(cli.folder.glob(pattern))
    except FileNotFoundError:
        return set()


def run_and_kill(cli, job, moments):
    """A moment is some time after a sign of one of the job's stages, so it does not depend on the
    machine's speed. Returns whether the job was still there to kill."""
    sign, longest = moments.choice(
        [
            (".*/unfinished-*", 0.02),  # it has begun to write, and restores
            (".*/checkpoint-*", 0.005),  # it takes a checkpoint
            (".*/checkpoint-*", 0.05),
            (".pt.json.beamlet/unfinished-*", 0.02),  # it closes its files
            (".*/finished*", 0.0005),  # it names them
        ]
    )
    before = traces(cli, sign)
    process = cli.start(
        job, "--report", "report.json", stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    while process.poll() is None and not traces(cli, sign) - before:
        time.sleep(min(longest, 0.005))
    time.sleep(moments.uniform(0, longest))
    process.kill()
    said = process.communicate()[1]
    # A job that died after it had named all its outputs has nothing left to do.
    assert process.returncode in (0, -9) or b"exists; give --overwrite" in said, said
    return process.returncode == -9


def check(cli, whole, names):
    for name in names:
        found = cli.folder / name
        if name == SINKS["rntuple"]["file"]:
            assert_same_events(found, whole / name)
        else:
            assert found.read_bytes() == (whole / name).read_bytes(), name


@pytest.mark.parametrize(
    "formats", [["parquet"], ["arrow"], pytest.param(FORMATS[2:], marks=needs_root)], ids=str
)
def test_killed_jobs_end_as_uninterrupted_ones(cli, formats):
    job = analysis({"type": "toy", "events": 120_000}, formats)
    if formats == ["arrow"]:
        write_inputs(cli.folder, [100_000, 0, 20_000, 200_000])
        job = analysis(formats=formats)
        job["sinks"]["friends"] = {"file": "of_{input}.arrow", "friend": True}
    del job["modules"]["brake"]
    job |= {
        "checkpoint_seconds": 0.03 if len(formats) == 1 else 0.1,
        "threads": 2,
        "backend": "cpu",
    }
    whole, expected = set_aside(cli, job)
    names = [path.name for path in whole.iterdir() if path.name != "report.json"]
    moments = random.Random(7)
    kills = 0
    while kills < KILLS:
        while run_and_kill(cli, job, moments):
            kills += 1
            check(cli, whole, [name for name in names if (cli.folder / name).exists()])
        check(cli, whole, names)
        assert counts(json.loads((cli.folder / "report.json").read_text())) == counts(expected)
        assert hidden(cli) == []
        for name in [*names, "report.json"]:
            (cli.folder / name).unlink()
