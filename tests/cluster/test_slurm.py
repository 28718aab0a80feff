"""A job on a real Slurm, through a requeue, a cancellation and a second submission."""

import json
import os
import time

import pytest

from clusters import (
    FORMATS,
    SINKS,
    analysis,
    assert_same_events,
    assert_same_histogram,
    counts,
    hidden,
    set_aside,
    wait_for,
    write_inputs,
)
from slurm import one_node, why_none

SHARDS = 5
SUBMIT = ["submit", "job.yaml", "--to", "slurm", "--shards", SHARDS]


@pytest.fixture
def slurm(cli):
    if why_none():
        (pytest.fail if os.environ.get("BEAMLET_NEED_SLURM") else pytest.skip)(why_none())
    with one_node(cpus=SHARDS, array_size=3) as running:
        cli.env = running.env | {"BEAMLET_PLUGIN_PATH": cli.env["BEAMLET_PLUGIN_PATH"]}
        yield running


def test_the_merged_results_are_those_of_one_local_run(cli, slurm):
    cli.folder /= "it's 100% $HOME"
    cli.folder.mkdir()
    write_inputs(cli.folder, [70_000, 0, 30_000], group=7000)
    job = analysis(formats=FORMATS, microseconds=10_000)
    job |= {"batch_events": 50, "cluster": {"memory": "100M", "time": "10m", "partition": "main"}}
    whole, expected = set_aside(cli, job)

    def wait_until(condition):
        def now():
            time.sleep(0.1)
            return condition(
                json.loads(cli("status", "job.yaml", "--json").stdout)["jobs"][0]["shards"]
            )

        wait_for(now)

    (cli.folder / "slow").touch()
    assert cli(*SUBMIT).stdout.count("Submitted batch job") == 2
    assert "submitted 0 of 5" in cli(*SUBMIT).stdout
    wait_until(lambda shards: all(s["state"] == "running" and s["events"] for s in shards))
    tasks = slurm.queue()
    slurm("scontrol", "requeue", tasks[1][1])
    slurm("scancel", tasks[4][1])
    wait_until(lambda shards: (shards[1]["state"], shards[4]["state"]) == ("queued", "stopped"))
    (cli.folder / "slow").unlink()
    slurm("scontrol", "update", f"JobId={tasks[1][1]}", "StartTime=now")
    assert "submitted 1 of 5" in cli(*SUBMIT).stdout
    wait_until(lambda shards: all(shard["state"] == "done" for shard in shards))
    assert "100000 of 100000 events" in cli("status", "job.yaml").stdout
    wait_for(lambda: not slurm.queue())

    reports = sorted(cli.folder.glob("job.submitted/*/reports/*.json"))
    each = [json.loads(path.read_text()) for path in reports]
    assert [report["resumed_from_event"] > 0 for report in each] == [0, 1, 0, 0, 1]
    assert {report["threads"] for report in each} == {1}
    cli("merge", "report.json", *reports)
    assert counts(json.loads((cli.folder / "report.json").read_text())) == counts(expected)
    for name in ["pt.json", *(SINKS[each]["file"] for each in FORMATS)]:
        cli("merge", name, *cli.folder.glob(name.replace(".", ".*-of-5.")))
        same = assert_same_histogram if name == "pt.json" else assert_same_events
        same(cli.folder / name, whole / name, rel=1e-13)
    assert hidden(cli) == []
