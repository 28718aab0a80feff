"""What crosses the bus in a whole job, as the simulated device sees it."""

import awkward as ak
import numpy as np
import pytest

from events import collection, define, job, output, save
from models import assert_equal, eager, module, tensor

BATCHES, EVENTS = 2, 2000
SMALL = 16_000  # offsets, marks, checks and the arguments of programs are below this


@pytest.mark.parametrize("asked", ["test", "auto"])
def test_data_crosses_once_each_way(cli, asked):
    counts = np.random.default_rng(0).poisson(30, EVENTS)
    events = save(cli, Jet=collection(counts, e="float32", unused="float64"))
    modules = {
        "good": {"type": "select", "from": "Jet", "to": "Good", "where": "Jet.e > 50"},
        "enough": {"type": "filter", "where": "count(Good) >= 14"},
        "new": define(Good__x="Good.a - mean(Good.b)", Good__y="abs(Good.b)"),
        "net": module(
            "tagger",
            [["Good.x", "Good.y", "Good.c", "Good.d"]],
            [["Good.p", "Good.q"]],
            engine="auto",
        ),
        "sums": define(most="max(Good.p)", Good__odds="Good.p / Good.q"),
    }
    cli.use("test")
    cli.backend = asked
    cli.env |= {"BEAMLET_TEST_COPIES": str(cli.folder / "copies"), "CUDA_VISIBLE_DEVICES": ""}
    whole = job(modules, ["event", "most", "Good.p", "Good.q", "Good.odds"])
    report = cli.run(whole, "--batch-events", EVENTS // BATCHES, "--threads", 1).report

    good = events.Jet[events.Jet.e > 50]
    good = good[ak.num(good) >= 14]
    good = ak.with_field(good, good.a - ak.mean(good.b, axis=1), "x")
    good = ak.with_field(good, abs(good.b), "y")
    assert_equal(
        output(cli).Good[:20], eager("tagger", good[:20], lambda e: [tensor(e, "xycd")]), "pq"
    )
    assert output(cli).most.to_list() == ak.max(output(cli).Good.p, axis=1).to_list()
    assert report["modules"]["net"]["backend"] == report["modules"]["good"]["backend"] == "test"

    # The five columns that are used go up, and the results come down, in one copy a batch each.
    lines = [line.split() for line in (cli.folder / "copies").read_text().splitlines()]
    for way, payload, most_small in (
        ("to_device", 5 * 4 * counts.sum(), 24),
        ("to_host", 3 * 4 * ak.count(good.a) + 4 * len(good), 7),
    ):
        sizes = [int(size) for direction, size in lines if direction == way]
        large = [size for size in sizes if size > SMALL]
        assert len(large) == BATCHES
        assert 0 <= sum(large) - payload < BATCHES * 5 * 128  # which is between the columns
        assert len(sizes) - len(large) <= BATCHES * most_small
