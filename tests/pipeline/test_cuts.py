"""select, filter, when and friends, against awkward and plain Python."""

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from events import assert_same, define, job, linked_job, output, physics


def select(source, target, **keys):
    return {"type": "select", "from": source, "to": target, **keys}


def cut(where, **keys):
    return {"type": "filter", "where": where, **keys}


def flow(result):
    return [
        tuple(c[k] for k in ("name", "of", "seen", "passed", "missing"))
        for c in result.report["cutflow"]
    ]


@pytest.fixture(params=[1, 7, 1000])
def batching(request):
    return "--batch-events", request.param, "--threads", 3


def test_select_cuts_sorts_and_limits(cli, backend, batching):
    events = physics(cli)
    modules = {
        "a": select("Jet", "Good", where="Jet.pt > met / 2 and Jet.iso < 0.9"),
        "b": select("Track", "Hard", sort="-Track.pt", limit=20),
        "c": select(
            "Track",
            "Own",
            where="Track.q != 0",
            per="Track.jet",
            sort=["Track.q", "Track.iso"],
            limit=3,
        ),
    }
    result = cli.run(linked_job(modules), *batching)
    found = output(cli)
    passes = (events.Jet.pt > events.met / 2) & (events.Jet.iso < 0.9)
    kept = ak.local_index(passes)[ak.fill_none(passes, False)]
    hard = ak.argsort(-events.Track.pt, stable=True)[:, :20]
    own = []
    for n_jets, tracks in zip(ak.num(events.Jet), events.Track.to_list(), strict=True):
        order = sorted(range(len(tracks)), key=lambda i, t=tracks: (t[i]["q"], t[i]["iso"] or 9))
        groups = [
            [i for i in order if tracks[i]["jet"] == j and tracks[i]["q"]] for j in range(n_jets)
        ]
        own.append([i for group in groups for i in group[:3]])
    for name, source, index in (
        ("Good", "Jet", kept),
        ("Hard", "Track", hard),
        ("Own", "Track", own),
    ):
        assert found[name].index.to_list() == ak.to_list(index)
        assert (
            ak.without_field(found[name], "index").to_list()
            == events[source][ak.Array(index)].to_list()
        )
    missing = ak.sum(ak.is_none(passes, axis=1))
    assert flow(result)[0] == ("a", "Jet", ak.sum(ak.num(passes)), ak.count(kept), missing)
    assert "Jet.pt > met / 2 and Jet.iso < 0.9" in result.stdout


def test_links_follow_their_rows(cli, backend, batching):
    events = physics(cli)
    modules = {
        "a": select("Jet", "Good", where="Jet.pt > 15", sort="Jet.eta"),
        "some": cut("event % 3"),
        "b": select("Good", "Best", where="Good.q > -2", sort="Good.phi"),
        "c": select("Jet", "Central", where="abs(Jet.eta) < 1"),
        "d": select("Muon", "Soft", where="Muon.pt < 40"),
        "new": define(
            Muon__good="Good.phi[Muon.jet]",
            Soft__best="Best.phi[Soft.jet]",
            Central__best="Best.phi[Central.index]",
            Best__n="count(Track, per=Track.jet)[Best.index]",
            top="Jet.phi[argmin(Best.phi)]",
        ),
    }
    cli.run(linked_job(modules), *batching)
    for event, found in zip(
        events[events.event % 3 > 0].to_list(), output(cli).to_list(), strict=True
    ):
        jets = dict(enumerate(event["Jet"]))
        good = {i: j["phi"] for i, j in jets.items() if j["pt"] > 15}
        best = {i: phi for i, phi in good.items() if jets[i]["q"] > -2}
        assert [m["good"] for m in found["Muon"]] == [good.get(m["jet"]) for m in event["Muon"]]
        assert [m["best"] for m in found["Soft"]] == [best.get(m["jet"]) for m in found["Soft"]]
        assert [j["best"] for j in found["Central"]] == [
            best.get(j["index"]) for j in found["Central"]
        ]
        counts = [sum(t["jet"] == i for t in event["Track"]) for i in sorted(best, key=best.get)]
        assert [j["n"] for j in found["Best"]] == counts
        assert found["top"] == min(best.values(), default=None)


@pytest.mark.parametrize("index", ["Muon.jet", "Muon.jet + 0", "fill(Muon.jet, -1)", "Soft.jet"])
def test_a_stale_index_is_refused(cli, index):
    physics(cli, 5)
    modules = {
        "a": select("Jet", "Good", where="Jet.pt > 15"),
        "b": select("Muon", "Soft"),
        "new": define(x=f"sum(Good.pt[{index}])"),
    }
    assert "declare it under the source's `links`" in cli.run(job(modules), code=2).stderr


def test_the_muons_jet_in_real_events(cli, backend, data):
    modules = {
        "a": select("Jet", "GoodJet", where="Jet.pt > 30"),
        "new": define(Muon__x="GoodJet.pt[Muon.jetIdx]"),
    }
    real = job(modules, ["Muon.x"], data / "nano_dy.parquet")
    real["source"]["links"] = {"Muon.jetIdx": "Jet"}
    cli.run(real)
    events = ak.from_parquet(data / "nano_dy.parquet", columns=["Jet_pt", "Muon_jetIdx"])
    pt = events.Jet_pt[ak.mask(events.Muon_jetIdx, events.Muon_jetIdx >= 0)]
    assert output(cli).Muon.x.to_list() == ak.mask(pt, ak.fill_none(pt > 30, False)).to_list()
    assert 0 < ak.count(output(cli).Muon.x) < ak.count(pt)


def test_filters_conditions_and_friends(cli, backend, batching):
    events = physics(cli)
    modules = {
        "lead": cut("Muon.pt[0] > 5"),
        "odd": {"type": "widen", "from": "Jet.pt", "to": "Jet.odd", "when": "event % 2 == 1"},
        "even": {"type": "scale", "from": "Jet.pt", "to": "Jet.even", "when": "event % 2 == 0"},
        "few": select("Jet", "Few", limit=2, when="met > 20"),
        "late": cut("count(Jet) > 4", when="event > 60"),
        "new": define(Jet__either="fill(Jet.odd, Jet.even)", n="count(Few)"),
    }
    several = linked_job(modules, ["event", "Jet.odd", "Jet.either", "n", "Few.pt"])
    sink = several["sinks"]["out"]
    several["sinks"]["some"] = sink | {"file": "some.parquet", "when": "n == 2"}
    several["sinks"]["all"] = sink | {"file": "all.parquet", "friend": True}
    result = cli.run(several, *batching)

    lead = ak.fill_none(ak.firsts(events.Muon.pt) > 5, False)
    passed = lead & ((events.event <= 60) | (ak.num(events.Jet) > 4))
    pt, odd = events.Jet.pt, events.event % 2 == 1
    few = pt[(ak.local_index(pt) < 2) & lead & (events.met > 20)]
    friend = ak.from_parquet(cli.folder / "all.parquet")
    assert friend.event.to_list() == events.event.to_list()
    assert friend.passed.to_list() == passed.to_list()
    assert_same(friend.Jet.odd, ak.mask(pt, (pt > 0) & lead & odd))
    assert_same(friend.Jet.either, ak.mask(pt * (2 - odd), (pt > 0) & passed))
    assert_same(friend.Few.pt, few)
    assert_same(friend.n, ak.mask(ak.num(few), passed))
    rest = ak.without_field(friend, "passed")
    assert output(cli).to_list() == rest[passed].to_list()
    some = passed & (ak.num(few) == 2)
    assert ak.from_parquet(cli.folder / "some.parquet").to_list() == rest[some].to_list()
    assert flow(result)[0] == (
        "lead",
        "events",
        120,
        ak.sum(lead),
        ak.sum(ak.num(events.Muon) == 0),
    )
    assert flow(result)[-2] == ("late", "events", ak.sum(lead), ak.sum(passed), 0)
    assert flow(result)[-1] == ("some", "events", ak.sum(passed), ak.sum(some), 0)
    assert result.report["modules"]["even"]["calls"] == ak.sum(lead & ~odd)


def test_a_filter_that_nothing_passes(cli, backend):
    physics(cli)
    modules = {
        "none": cut("met < 0"),
        "a": select("Jet", "Good"),
        "b": {"type": "widen", "from": "Good.pt", "to": "Good.x"},
    }
    result = cli.run(job(modules))
    assert len(output(cli)) == 0
    assert "x" in output(cli).Good.fields
    assert flow(result)[0] == ("none", "events", 120, 0, 0)
    assert "0.0%" in result.stdout


def test_a_failure_after_a_filter_names_the_input_event(cli, backend):
    events = physics(cli)
    modules = {"late": cut("event >= 50"), "a": {"type": "scale", "from": "Jet.iso", "to": "Jet.x"}}
    first = 50 + np.argmax(ak.any(ak.is_none(events.Jet.iso, axis=1), axis=1)[50:])
    failed = cli.run(job(modules), code=4)
    assert f"a: event {first} of in.parquet: a value of Jet.iso is missing" in failed.stderr


def test_only_what_is_needed_is_read(cli):
    physics(cli)
    modules = {
        "a": select("Jet", "Good", where="Jet.pt > 9"),
        "b": cut("count(Good)"),
        "c": define(x="met", y="weight"),
    }
    plan = cli("check", cli.write(job(modules, ["Good.eta", "x"]))).stdout
    assert "reads      met, Jet.pt, Jet.eta\n" in plan
    assert "makes      Good.eta\n" in plan


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (select("Jets", "X"), "unknown collection 'Jets'; did you mean 'Jet'"),
        (select("Jet", "Muon"), "collection Muon is defined twice"),
        (select("Jet", "X", where="Jet.pt"), "a condition is needed"),
        (select("Jet", "X", sort="Muon.pt"), "rows of Jet are needed"),
        (select("Jet", "X", per="Jet.q"), "`per` takes a collection's link"),
        (cut("Jet.pt > 3"), "a reduction such as any()"),
        (define(Jet__pt="1"), "column Jet.pt is defined twice"),
        (define(x="1") | {"when": ["met"]}, "expected an expression, but found a list"),
    ],
)
def test_bad_modules(cli, module, message):
    physics(cli, 3)
    assert message in cli.run(job({"m": module}), code=2).stderr


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint32", "int64", "uint64", "float16", "float32", "float64"]
)
def test_sorting_is_stable_for_every_dtype(cli, backend, dtype):
    random = np.random.default_rng(1)
    counts = [0, 1, 2, 7, 8, 9, 40, 41, 64, 65, 129, 1000]
    if dtype.startswith("float"):
        pool = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, *random.normal(size=40)]
    else:
        limits = [0, 1] if dtype == "bool" else [np.iinfo(dtype).min, np.iinfo(dtype).max]
        pool = [*limits, 0, *random.integers(*limits, 40, dtype).tolist()]
    keys = [random.choice(np.array(pool, dtype), n) for n in counts]
    flat = pa.array(np.concatenate(keys))
    rows = pa.LargeListArray.from_arrays(
        np.cumsum([0, *counts]), pa.StructArray.from_arrays([flat], ["key"])
    )
    pq.write_table(pa.table({"Row": rows}), cli.folder / "in.parquet")
    modules = {
        "a": select("Row", "Sorted", sort="Row.key"),
        "b": define(least="argmin(Row.key)", most="argmax(Row.key)"),
    }
    cli.run(job(modules, ["Sorted.index", "least", "most"]))
    assert output(cli).Sorted.index.to_list() == [
        np.argsort(k, kind="stable").tolist() for k in keys
    ]
    assert output(cli).least.to_list() == [None, *map(np.argmin, keys[1:])]
    assert output(cli).most.to_list() == [None, *map(np.argmax, keys[1:])]
