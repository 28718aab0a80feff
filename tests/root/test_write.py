"""Writing ROOT files, checked with uproot and with ROOT itself."""

import json
import resource

import awkward as ak
import numpy as np
import pyarrow as pa
import pytest

import arrow_samples
from root_files import ROOT, flat, in_output, in_tree, jets, job, of_awkward, save, uproot

both_layouts = pytest.mark.parametrize("layout", ["ttree", "rntuple"])
SCORE = {
    "cut": {"type": "filter", "where": "count(Jet) >= 2"},
    "scores": {"type": "define", "columns": {"Jet.score": "Jet.pt * 2", "lead": "max(Jet.pt)"}},
}


def drawn(tree, expression):
    """The values that ROOT itself finds."""
    tree.SetEstimate(2_000_000)
    count = tree.Draw(expression, "", "goff")
    values = tree.GetV1()
    values.reshape((count,))
    return np.array(values)


@both_layouts
def test_every_type(cli, layout):
    rng = np.random.default_rng(0)
    counts = rng.poisson(2, 300)

    def numbers(dtype, *shape):
        return arrow_samples.random_numbers(rng, dtype, np.prod(shape)).reshape(shape)

    plain = {dtype: numbers(dtype, 300) for dtype in arrow_samples.NUMBERS}
    plain["grid"] = numbers("int16", 300, 2, 3)
    members = {dtype: numbers(dtype, counts.sum()) for dtype in arrow_samples.NUMBERS}
    members["grid"] = numbers("float32", counts.sum(), 3, 2)
    rows = ak.unflatten(ak.zip(members, depth_limit=1), counts)
    events = ak.zip({**plain, "A_b": rows, "Weight": rows.float64[:, :1]}, depth_limit=1)
    ak.to_feather(events, cli.folder / "in.feather")
    cli.run(job("in.feather", "out.root", format=layout, tree="scores"))

    expected = {k: ak.Array(v) for k, v in plain.items()} | {f"A_b_{k}": rows[k] for k in members}
    expected["Weight"] = events.Weight
    for key in ["float16", "A_b_float16"]:
        expected[key] = ak.values_astype(expected[key], "float32")
    for name in ["A_b", "Weight"]:
        expected[f"n{name}"] = ak.values_astype(ak.num(events[name]), "int32")
    expected = {name: of_awkward(column) for name, column in expected.items()}
    assert in_tree(cli.folder / "out.root", "scores") == expected
    cli.run(job("out.root"))
    again = in_output(cli.folder / "out.arrow")
    assert flat(again) == expected and {"A_b.grid", "Weight.value"} <= set(again)
    with uproot.open(cli.folder / "out.root") as file:
        assert file.classname_of("scores") == {"ttree": "TTree", "rntuple": "ROOT::RNTuple"}[layout]
    if layout == "ttree":
        with ROOT.TFile(str(cli.folder / "out.root")) as file:
            assert np.array_equal(drawn(file["scores"], "A_b_grid"), members["grid"].ravel())


def test_one_job_on_three_formats(cli, data):
    results = []
    for name in ["nanoAOD_2015_CMS_Open_Data_ttbar.root", "ttbar.parquet", "ttbar.feather"]:
        keep = ["event", "lead", "Jet.score", "Muon.pt"]
        cli.run(job(data / name, "out.root", SCORE, keep=keep), "--overwrite")
        results.append(in_tree(cli.folder / "out.root"))
    pt = ak.from_parquet(data / "ttbar.parquet").Jet.pt
    assert results[0] == results[1] == results[2]
    assert results[0]["Jet_score"] == of_awkward(pt[ak.num(pt) >= 2] * 2)


def test_a_friend_lines_up_in_root(cli):
    """It has several clusters, each of many baskets."""
    parts = [jets(350_000, seed=1), jets(0), jets(1000, seed=2)]
    for i, events in enumerate(parts):
        save(cli.folder / f"in{i}.root", events, basket=100_000, compression=None)
    keep = ["event", "nJet", "lead", "Jet.score", "Jet.wide"]
    modules = SCORE | {"wide": {"type": "define", "columns": {"Jet.wide": "Jet.id + event"}}}
    friend = job("in*.root", "{input}_friend.root", modules, keep=keep, friend=True, fill=-1)
    cli.run(friend, "--threads", 2)
    chain, friends = ROOT.TChain("Events"), ROOT.TChain("Events")
    for i in range(3):
        chain.Add(str(cli.folder / f"in{i}.root"))
        friends.Add(str(cli.folder / f"in{i}_friend.root"))
    chain.AddFriend(friends, "f")
    events = ak.concatenate([ak.Array(parts[0]), ak.Array(parts[2])])
    passed = ak.num(events.Jet) >= 2
    assert np.array_equal(drawn(chain, "f.event - event"), np.zeros(len(events)))
    assert np.array_equal(drawn(chain, "passed"), passed.to_numpy())
    lead = ak.where(passed, ak.fill_none(ak.max(events.Jet.pt, 1), 0), -1)
    assert np.array_equal(drawn(chain, "lead"), lead.to_numpy())
    left = ak.where(passed, events.Jet.pt, -1 - ak.values_astype(events.Jet.pt, "float64"))
    assert np.array_equal(drawn(chain, "Jet_score - Jet_pt"), ak.flatten(left).to_numpy())
    with uproot.open(cli.folder / "in0_friend.root") as file:
        assert len(file["Events"].common_entry_offsets()) > 2
    with ROOT.TFile(str(cli.folder / "in0_friend.root")) as file:
        clusters = file["Events"].GetClusterIterator(0)
        assert clusters.Next() == 0 < clusters.Next() < 350_000 == clusters.Next()


def test_missing_values_need_a_fill(cli):
    columns = {"x": [0.5, 1.5, None], "n": pa.array([1, None, 3], "uint8"), "l": [[1], [], [None]]}
    arrow_samples.save(cli.folder / "in.parquet", pa.table(columns))
    said = cli.run(job("in.parquet", "out.root", keep="l"), code=6).stderr
    assert "out.root: l.value is missing in event 2 of in.parquet" in said and "`fill`" in said
    said = cli.run(job("in.parquet", "out.root", fill=-9), code=6).stderr
    assert "n is missing in event 1" in said and "uint8 cannot hold the `fill` -9" in said
    both = job("in.parquet", "out.root", fill={"*": -9, "n": 255, "x": ".nan"})
    both["sinks"]["nulls"] = {"file": "out.parquet", "fill": 1}
    cli.run(both)
    got = uproot.open(cli.folder / "out.root")["Events"].arrays()
    assert (
        repr([got[k].to_list() for k in columns])
        == "[[0.5, 1.5, nan], [1, 255, 3], [[1], [], [-9]]]"
    )
    assert ak.from_parquet(cli.folder / "out.parquet").n.to_list() == [1, None, 3]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"nJet": [2], "Jet": [[{"pt": 1}]]}, "nJet must count the rows of Jet, but is 2"),
        ({"Jet_pt": [2], "Jet": [[{"pt": 1}]]}, "two branches would be named Jet_pt"),
        ({"a/b": [2]}, "ROOT cannot name a branch 'a/b'"),
    ],
)
def test_names_that_cannot_be_written(cli, columns, message):
    arrow_samples.save(cli.folder / "in.parquet", pa.table(columns))
    assert message in cli.run(job("in.parquet", "out.root"), code=6).stderr


def test_copy_and_totals(cli):
    def runs(i, **more):
        weights = ak.Array([[i, 0.5], []])
        return {"Runs": {"run": np.arange(2) + 2 * i, "w": weights, **more}, "a/Meta": {"i": [i]}}

    for i, count in enumerate([5, 0, 7]):
        save(cli.folder / f"in{i}.root", jets(count, seed=i), others=runs(i))
    keys = {"source": {"totals": {"jets": "count(Jet)"}}, "copy": ["Runs", "a/Meta"]}
    both = job("in?.root", "out.root", SCORE, **keys)
    both["sinks"]["each"] = {"file": "{input}.out.root", "copy": "Runs", "format": "rntuple"}

    def copied(name):
        with uproot.open(cli.folder / name) as file:
            return file["Runs"].arrays().run.to_list(), json.loads(file["beamlet"])["totals"][
                "jets"
            ]

    cli.run(both)
    counts = [ak.count(jets(n, seed=i)["Jet"].pt) for i, n in enumerate([5, 0, 7])]
    assert copied("out.root") == ([*range(6)], sum(counts))
    for i in range(3):
        assert copied(f"in{i}.out.root") == ([2 * i, 2 * i + 1], counts[i])
    with ROOT.TFile(str(cli.folder / "out.root")) as file:
        assert drawn(file["Runs"], "w").tolist() == [0, 0.5, 1, 0.5, 2, 0.5]
        assert drawn(file["a/Meta"], "i").tolist() == [0, 1, 2]
    # Jobs that divide the events also divide the copies.
    for args, expected in [(("--max-events", 3), [0, 1]), (("--skip-events", 3), [2, 3, 4, 5])]:
        cli.run(both, "--overwrite", *args)
        assert copied("out.root")[0] == expected
    save(cli.folder / "in3.root", jets(1), others=runs(3, extra=np.arange(2)))
    said = cli.run(both, "--overwrite", code=3).stderr
    assert "copying Runs of in3.root: only one of it and that of in0.root has 'extra" in said
    save(cli.folder / "in3.root", jets(1))
    assert "in3.root has no tree Runs to copy" in cli("check", cli.write(both), code=3).stderr


def test_copying_real_trees(cli, data):
    """Some hold classes that ROOT has no dictionary for."""
    names = ["Runs", "LuminosityBlocks", "MetaData", "ParameterSets"]
    cli.run(job(data / "pfnano.root", "out.root", keep=["nJet", "Jet.pt"], copy=names))
    assert in_tree(cli.folder / "out.root", "Runs") == in_tree(data / "pfnano.root", "Runs")
    kept = in_tree(data / "pfnano.root", filter_name=["nJet", "Jet_pt"])
    assert in_tree(cli.folder / "out.root") == kept
    with uproot.open(cli.folder / "out.root") as file:
        assert [file[name].num_entries for name in names] == [1, 1, 1, 10925]


def test_copying_an_rntuple(cli):
    for i in range(2):
        with uproot.recreate(cli.folder / f"in{i}.root") as file:
            file.mkrntuple("Events", {"x": np.arange(3)})
            file.mkrntuple("Runs", {"run": np.array([i]), "w": ak.Array([[i, 2.5]])})
    cli.run(job("in?.root", "out.root", copy="Runs"))
    runs = uproot.open(cli.folder / "out.root")["Runs"].arrays().to_list()
    assert runs == [{"run": 0, "w": [0, 2.5]}, {"run": 1, "w": [1, 2.5]}]


@both_layouts
def test_no_events(cli, layout):
    cli.run(job(save(cli.folder / "in.root", jets(0)), "out.root", SCORE, format=layout, fill=0))
    with uproot.open(cli.folder / "out.root") as file:
        assert file["Events"].num_entries == 0 and file["Events"]["Jet_score"].name == "Jet_score"
    said = json.loads(cli("inspect", "out.root", "--json").stdout)
    assert said["events"] == 0 and said["provenance"]["inputs"][0]["path"].endswith("in.root")


@both_layouts
def test_a_full_disk(cli, layout):
    toy = job([], "out.root", format=layout) | {"source": {"type": "toy", "events": 3000}}
    cli.run(toy, "--threads", 1)
    content = (cli.folder / "out.root").read_bytes()
    if layout == "ttree":  # an RNTuple holds the time
        cli.run(toy, "--threads", 2, "--overwrite")
        assert (cli.folder / "out.root").read_bytes() == content
    for room in [len(content) // 2, len(content) - 20]:

        def limit(room=room):
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

        said = cli.run(toy, "--overwrite", code=6, preexec_fn=limit).stderr
        assert "out.root: cannot write" in said and "File too large" in said
        assert (cli.folder / "out.root").read_bytes() == content
