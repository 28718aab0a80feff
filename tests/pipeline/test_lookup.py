"""The lookup module gives what a search through the table's rows gives."""

import runpy
from collections import OrderedDict
from itertools import pairwise

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from conftest import ROOT
from events import job, save
from faults import sweep

INF, NAN = float("inf"), float("nan")


def write(cli, name="table.parquet", **columns):
    table = pa.table(columns)
    if name.endswith(".parquet"):
        pq.write_table(table, cli.folder / name, row_group_size=300)
    else:
        pyarrow.feather.write_feather(table, cli.folder / name, chunksize=300)
    return table.to_pylist()


def lookup(**keys):
    return {"type": "lookup", "table": "table.parquet"} | keys


def results(cli):
    return pq.read_table(cli.folder / "out.parquet").to_pydict()


def hits(random, n_events, **columns):
    """Deals the values out to events, some of them empty."""
    n = len(next(iter(columns.values())))
    cuts = np.sort(random.integers(0, n + 1, n_events - 1))
    return ak.unflatten(ak.zip(columns), np.diff([0, *cuts, n]))


@pytest.mark.parametrize(("spread", "name"), [(3, "table.parquet"), (2**50, "table.arrow")])
def test_keys(cli, backend, spread, name):
    """Under many threads, with a cache that is too small, and columns of every width."""
    random = np.random.default_rng(spread)
    ids = random.permutation(1000) * spread - 7
    rows = write(
        cli,
        name,
        id=ids,
        gain=pa.array(random.normal(size=1000), mask=random.random(1000) < 0.1),
        alive=random.random(1000) < 0.5,
        half=random.integers(0, 999, 1000).astype(np.int16),
        vector=list(random.normal(size=(1000, 3)).astype(np.float32)),
        note=["unused"] * 1000,
    )
    asked = random.choice(ids, 4000) + (random.random(4000) < 0.1)
    asked[::3] = random.choice(ids[:20], len(asked[::3]))
    asked = ak.mask(asked, random.random(4000) > 0.05)
    save(cli, Hit=hits(random, 300, id=asked))
    fields = ["gain", "alive", "half", "vector"]
    module = lookup(
        table=name, key="Hit.id", columns=[f"Hit.{f}" for f in fields], cache_bytes=2300
    )
    report = cli.run(job({"l": module}), "--threads", 4, "--batch-events", 3).report["modules"]["l"]
    by_id = {row["id"]: row for row in rows}
    found = [hit for event in results(cli)["Hit"] for hit in event]
    absent = dict.fromkeys(fields) | {"vector": [None] * 3}
    assert found == [
        {"id": i} | {f: by_id.get(i, absent)[f] for f in fields} for i in asked.tolist()
    ]
    known = sum(i in by_id for i in asked.tolist())
    assert (report["backend"], report["not_found"]) == (backend, 4000 - known)
    if backend != "cpu":
        assert report["cache_rows"] == "100"
        assert report["cache_hits"] + report["cache_misses"] == known
        assert min(report["cache_hits"], report["cache_evictions"]) > 500


def test_keys_of_64_bits_are_exact(cli):
    top = 2**64 - 1
    write(cli, u=np.array([top, 2**63, 5], np.uint64), s=[-1, -(2**63), 2**63 - 1], v=[1, 2, 3])
    save(cli, u=np.array([top, top - 1, 2**63, 2**63 - 1], np.uint64), s=[-1, 5, -(2**63), 0])
    modules = {a + b: lookup(key={a: b}, columns={a + b: "v"}) for a in "us" for b in "us"}
    cli.run(job(modules, list(modules)))
    assert results(cli) == {
        "uu": [1, None, 2, None],
        "us": [None, 3, None, None],
        "su": [None, None, None, 3],
        "ss": [1, None, 2, None],
    }


def test_among_cuts_and_expressions(cli, backend):
    write(cli, id=range(10), v=np.arange(10) * 2)
    save(cli, id=np.arange(40) % 13)
    modules = {
        "cut": {"type": "filter", "where": "event % 3 != 0"},
        "first": lookup(key="id", columns={"a": "v"}, when="event % 2 == 0"),
        "second": lookup(key={"id": "a + 1"}, columns={"b": "v"}),
    }
    cli.run(job(modules, ["b"]), "--threads", 2, "--batch-events", 3)
    kept = [(event % 2 == 0, event % 13) for event in range(40) if event % 3]
    assert results(cli) == {"b": [4 * i + 2 if even and i < 5 else None for even, i in kept]}


def test_keys_stay_on_the_host_and_auto_follows_the_result(cli):
    write(cli, id=range(10), v=np.arange(10.0), w=np.arange(10.0))
    save(cli, id=np.arange(4000) % 10)
    cli.use("test")
    cli.env |= {"BEAMLET_TEST_COPIES": str(cli.folder / "copies"), "CUDA_VISIBLE_DEVICES": ""}
    modules = {"l": lookup(key={"id": "9 - id"}, columns=["v", "w"])}
    cli.run(job(modules, ["v", "w"]), "--batch-events", 4000)
    up, down = (line.split() for line in (cli.folder / "copies").read_text().splitlines())
    assert (up[0], int(up[1]) // 4000, down[0], int(down[1]) // 4000) == (
        "to_device",
        4,
        "to_host",
        16,
    )
    cli.backend = "auto"
    for more, side in ({}, "cpu"), ({"use": {"type": "tensor", "of": "v"}}, "test"):
        report = cli.run(job(modules | more, ["w"]), "--overwrite").report
        assert report["modules"]["l"]["backend"] == side
        assert results(cli) == {"w": [9.0 - i % 10 for i in range(4000)]}


@pytest.mark.parametrize(("memory", "rows"), [(100_000, "5000"), (170_000, "20000")])
def test_the_cache_gives_way_when_the_device_is_full(cli, memory, rows):
    """It is either too large from the start, or leaves no room for a batch."""
    write(cli, id=range(20_000), v=np.arange(20_000) * 0.5)
    save(cli, id=np.arange(6000) * 7 % 4999)
    cli.use("test")
    cli.env["BEAMLET_TEST_MEMORY"] = str(memory)
    whole = job({"l": lookup(key="id", columns="v")}, ["v"])
    report = cli.run(whole, "--batch-events", 1000, "--threads", 3).report["modules"]["l"]
    assert report["cache_rows"] == rows
    assert results(cli) == {"v": (np.arange(6000) * 7 % 4999 * 0.5).tolist()}


def expected_counts(batches, capacity, no_evict):
    """A batch's hits are refreshed first, and it evicts nothing that it has used itself."""
    kept, counts = OrderedDict(), {"cache_hits": 0, "cache_misses": 0, "cache_evictions": 0}
    for batch in batches:
        counts["cache_hits"] += sum(key in kept for key in batch)
        counts["cache_misses"] += sum(key not in kept for key in batch)
        distinct = list(dict.fromkeys(batch))
        for key in [key for key in distinct if key in kept]:
            kept.move_to_end(key)
        for key in [key for key in distinct if key not in kept]:
            if kept and len(kept) == capacity and not no_evict and next(iter(kept)) not in batch:
                kept.popitem(last=False)
                counts["cache_evictions"] += 1
            if len(kept) < capacity:
                kept[key] = True
    return counts


@pytest.mark.parametrize(("capacity", "no_evict"), [(8, False), (8, True), (0, False), (99, False)])
def test_the_cache_evicts_the_least_recently_used(cli, capacity, no_evict):
    random = np.random.default_rng(capacity)
    write(cli, id=range(30), v=np.arange(30) * 0.5)
    batches = [(random.zipf(1.3, random.integers(0, 16)) % 30).tolist() for _ in range(60)]
    save(cli, Hit=ak.zip({"id": batches}))
    cli.use("test")
    module = lookup(key="Hit.id", columns="Hit.v", cache_bytes=8 * capacity, no_evict=no_evict)
    report = cli.run(job({"l": module}), "--threads", 1, "--batch-events", 1).report["modules"]["l"]
    assert results(cli)["Hit"] == [[{"id": i, "v": i / 2} for i in batch] for batch in batches]
    expected = expected_counts(batches, capacity, no_evict)
    assert {name: report[name] for name in expected} == expected


def test_any_failure_of_the_device_ends_the_job_cleanly(cli):
    write(cli, id=[1, 2], v=[3, 4])
    save(cli, id=[1, 2])
    cli.use("test")
    whole = job({"l": lookup(key="id", columns="v", cache_bytes=8)}, ["v"])
    messages, found = sweep(cli, whole | {"batch_events": 1, "threads": 1})
    assert any("kernel fetch" in message for message in messages)
    assert found.v.to_list() == [3, 4]


def search(rows, clamp, **coordinates):
    """Narrows the rows down, one coordinate after the other."""
    for name, x in coordinates.items():
        if not rows or x is None:
            return {}
        if clamp and x == x:
            last = max(rows, key=lambda row, name=name: row[f"{name}_high"])
            x = max(x, min(row[f"{name}_low"] for row in rows))
            x = last[f"{name}_low"] if x >= last[f"{name}_high"] else x
        rows = [row for row in rows if row[f"{name}_low"] <= x < row[f"{name}_high"]]
    return rows[0] if rows else {}


def test_bins_within_keys(cli, backend):
    """Each pair of keys has its own eta bins, each of those its own pt bins, and some are gaps."""
    random = np.random.default_rng(5)

    def bins(most):
        edges = np.unique(random.integers(-8, 9, most + 1)) / 4
        return [pair for pair in pairwise(edges) if random.random() < 0.85]

    cells = [(a, b, *e, *p) for a in (7, 9) for b in range(3) for e in bins(5) for p in bins(12)]
    cells = [*random.permutation(np.array(cells, object)), (8, 0, -INF, INF, 0.0, INF)]
    names = ["era", "kind", "eta_low", "eta_high", "pt_low", "pt_high"]
    columns = dict(zip(names, map(list, zip(*cells, strict=True)), strict=True))
    rows = write(cli, **columns, v=range(len(cells)))
    values = [*(np.arange(-20, 21) / 8), NAN, INF, -INF]
    eta = ak.mask(random.choice(values, 1500).astype(np.float32), random.random(1500) > 0.03)
    jets = hits(
        random, 60, kind=random.integers(0, 4, 1500), eta=eta, pt=random.choice(values, 1500)
    )
    events = save(cli, Jet=jets, run=random.integers(70, 100, 60))
    where = {
        "key": {"era": "run // 10", "kind": "Jet.kind"},
        "bins": {"eta": "-Jet.eta", "x": {"value": "Jet.pt", "low": "pt_low", "high": "pt_high"}},
    }
    rules = ["missing", "clamp"]
    cli.run(job({r: lookup(**where, outside=r, columns={f"Jet.{r}": "v"}) for r in rules}))
    for event, found in zip(events.tolist(), results(cli)["Jet"], strict=True):
        for jet, ours in zip(event["Jet"], found, strict=True):
            own = [r for r in rows if (r["era"], r["kind"]) == (event["run"] // 10, jet["kind"])]
            at = {"eta": None if jet["eta"] is None else -jet["eta"], "pt": jet["pt"]}
            assert [ours[r] for r in rules] == [
                search(own, r == "clamp", **at).get("v") for r in rules
            ]


def test_a_grid_of_bins(cli):
    random = np.random.default_rng(2)
    x, y = np.indices((5, 7)).reshape(2, -1)
    rows = write(cli, x_low=x, x_high=x + 1, y_low=y, y_high=y + 1, v=range(35))
    points = {name: random.choice([*(np.arange(-2, 17) / 2), NAN], 600) for name in "xy"}
    events = save(cli, **points).tolist()
    rules = ["missing", "clamp"]
    cli.run(job({r: lookup(bins=["x", "y"], outside=r, columns={r: "v"}) for r in rules}, rules))
    assert results(cli) == {
        r: [search(rows, r == "clamp", x=e["x"], y=e["y"]).get("v") for e in events] for r in rules
    }


def test_a_value_outside_can_stop_the_job(cli):
    write(cli, pt_low=[0, 10], pt_high=[10, 20], v=[1, 2])
    save(cli, Jet=ak.zip({"pt": [[5.0, None], [], [19.5, 20.0]]}))
    whole = job({"l": lookup(bins="Jet.pt", outside="error", columns="Jet.v")})
    said = cli.run(whole, code=4).stderr
    assert "event 2 of in.parquet: pt is 20, which is in no bin of table.parquet" in said
    cli.run(whole, "--max-events", 2)
    assert results(cli)["Jet"] == [[{"pt": 5, "v": 1}, {"pt": None, "v": None}], []]


BINS = {"key": None, "bins": "x", "outside": "clamp"}


@pytest.mark.parametrize(
    ("table", "changes", "code", "message"),
    [
        ({"id": [4, 4]}, {}, 3, "rows 0 and 1 have the same keys and bins"),
        ({"id": [4, None]}, {}, 3, "id is missing in row 1"),
        ({"id": [0.5, 1]}, {}, 3, "column id is float64, but must hold integers"),
        ({"v": [[1], [2, 3]]}, {}, 3, "column v: row 1 has 2 values, but row 0 has 1"),
        ({"v": ["a", "b"]}, {}, 3, "column v cannot be read"),
        ({"x_low": [0, 0.5]}, BINS, 3, "the x bins of rows 0 and 1 overlap"),
        ({"x_high": [1, 1]}, BINS, 3, "x_low is not below x_high in row 1"),
        ({"x_high": [1, NAN]}, BINS, 3, "x_high is NaN in row 1"),
        ({}, BINS | {"outside": None}, 2, "'bins' needs 'outside'"),
        ({}, {"key": {"id": "x"}}, 2, "x is float64, but a key is an integer"),
        ({}, {"key": None}, 2, "needs 'columns', and 'key' or 'bins'"),
        ({}, {"columns": {"y": "vv"}}, 2, "no column 'vv'; did you mean 'v'?"),
        ({}, {"columns": "Jet.v"}, 2, "Jet.v must have the rows of the keys"),
        ({}, {"table": "absent.parquet"}, 3, "absent.parquet: "),
    ],
)
def test_refusals(cli, table, changes, code, message):
    write(cli, **{"id": [1, 2], "x_low": [0, 1], "x_high": [1, 2], "v": [5, 6]} | table)
    save(cli, id=[1], x=[0.5], Jet=ak.zip({"pt": [[1.0]]}))
    module = lookup(**{"key": "id", "columns": "v"} | changes)
    assert message in cli.run(job({"l": module}), code=code).stderr


def test_the_example(cli, monkeypatch):
    monkeypatch.chdir(cli.folder)
    runpy.run_path(ROOT / "config" / "make_tables.py", run_name="__main__")
    cli("run", ROOT / "config" / "lookup.yaml", "--max-events", 300)
    scales = pq.read_table("jet_scale.parquet").to_pylist()
    vectors = dict(
        enumerate(pyarrow.feather.read_table("track_embedding.arrow")["vector"].to_pylist())
    )
    jets = [
        jet for event in pq.read_table("calibrated.parquet")["Jet"].to_pylist() for jet in event
    ]
    for jet in jets:
        row = search(scales, True, abs_eta=abs(jet["eta"]), pt=jet["pt"])
        assert (jet["scale"], jet["scale_error"]) == (row["scale"], row["scale_error"])
        assert jet["pt_calibrated"] == pytest.approx(jet["pt"] * row["scale"])
        assert jet["embedding"] == vectors.get(jet["n_tracks"], [None] * 8)
    assert {jet["embedding"][0] is None for jet in jets} == {True, False}
