"""Histograms, against the hist package."""

import json

import awkward as ak
import hist
import numpy as np
import pytest
import uhi.io.json

from events import job, physics


def histogram(name, **keys):
    return {"type": "histogram", "file": f"{name}.json", **keys}


def load(cli, name):
    text = (cli.folder / f"{name}.json").read_text()
    return hist.Hist(json.loads(text, object_hook=uhi.io.json.object_hook))


def test_histograms_equal_hists_at_any_thread_count(cli):
    events = physics(cli, 500)
    modules = {
        "pt": histogram("pt", of="Jet.pt", bins=30, range=[5, 95], weight="weight"),
        "some": {"type": "filter", "where": "met > 20"},
        "map": histogram(
            "map", of=["log(Jet.eta)", "Jet.iso"], bins=[4, [0.1, 0.2, 0.7]], range=[[-1, 1], None]
        ),
    }
    texts = set()
    for threads, batch in (1, 1000), (2, 7), (8, 1):
        result = cli.run(
            job(modules) | {"sinks": {}},
            "--overwrite",
            "--threads",
            threads,
            "--batch-events",
            batch,
        )
        texts.add((cli.folder / "pt.json").read_text())
    assert len(texts) == 1

    pt = hist.Hist.new.Reg(30, 5, 95).Weight().fill_flattened(events.Jet.pt, weight=events.weight)
    jets = ak.flatten(events.Jet[events.met > 20])
    present = jets[~ak.is_none(jets.iso)]
    with np.errstate(invalid="ignore"):
        grid = hist.Hist.new.Reg(4, -1, 1).Var([0.1, 0.2, 0.7]).Weight()
        grid.fill(np.log(present.eta), ak.drop_none(present.iso))
    for name, expected in ("pt", pt), ("map", grid):
        found = load(cli, name)
        np.testing.assert_allclose(found.values(flow=True), expected.values(flow=True))
        np.testing.assert_allclose(found.variances(flow=True), expected.variances(flow=True))
        for ours, theirs in zip(found.axes, expected.axes, strict=True):
            np.testing.assert_array_equal(ours.edges, theirs.edges)
    assert load(cli, "pt").axes[0].label == "Jet.pt"
    assert result.report["modules"]["map"]["missing"] == len(jets) - len(present)
    assert f"5 to 11 {pt.values()[:2].sum():.6g} ###" in " ".join(result.stdout.split())


@pytest.mark.parametrize(
    ("keys", "code", "message"),
    [
        ({"bins": 10}, 2, "a number of bins and a range"),
        ({"bins": [1, 1]}, 2, "finite numbers that rise"),
        ({"bins": "1e9", "range": [0, 1]}, 2, "bins in all"),
        ({"bins": [0, 1], "weight": "1 / event"}, 4, "event 0 of in.parquet: a weight is inf"),
        ({"bins": [0, 1], "file": "in.parquet"}, 6, "is never replaced"),
    ],
)
def test_bad_histograms(cli, keys, code, message):
    physics(cli, 3)
    assert message in cli.run(job({"h": histogram("h", of="met") | keys}), code=code).stderr
