"""The keys of the source and the sinks that are about files, whatever their format."""

import json
import math
import resource

import numpy as np
import pyarrow as pa
import pytest

from arrow_samples import both_formats, load, save


def write(cli, name, **columns):
    return save(cli.folder / name, pa.table(columns)).name


def job(files, to="out.arrow", keep=None, **source):
    sink = {"file": to} | ({"keep": keep} if keep else {})
    return {"source": {"files": files, **source}, "sinks": {"out": sink}}


def result(cli, *args, **keys):
    cli.run(job(*args, **keys), "--overwrite")
    return load(cli.folder / "out.arrow")


def provenance(path):
    return json.loads(load(path).schema.metadata[b"beamlet"])


def test_files_from(cli):
    for i, name in enumerate(["a b.parquet", "c.arrow", "d1.parquet", "d2.parquet", "e.parquet"]):
        write(cli, name, x=[i])
    listing = cli.folder / "list.txt"
    listing.write_bytes(b"\xef\xbb\xbfc.arrow\r\n\r\n# no.parquet\r\n  a b.parquet \t\nd?.parquet")
    assert result(cli, "e.parquet", files_from="list.txt")["x"].to_pylist() == [4, 1, 0, 2, 3]
    for content, code, message in [
        (b"c.arrow\n./c.arrow\n", 2, "./c.arrow is listed twice"),
        (b"c.arrow\nz*.arrow\n", 3, "list.txt:2: no file matches z*.arrow"),
        ("c.arrow\n".encode("utf-16"), 3, "list.txt:1: this is not text in UTF-8"),
        (b"\n", 3, "list.txt: it lists no file"),
    ]:
        listing.write_bytes(content)
        assert message in cli.run(job(None, files_from="list.txt"), "--overwrite", code=code).stderr
    listing.write_text("c.arrow")
    args = ("--report", "list.txt", "--overwrite")
    assert (
        "is an input"
        in cli("run", cli.write(job(None, files_from="list.txt")), *args, code=6).stderr
    )


def test_rename(cli):
    old = {
        "AnalysisJetsAuxDyn.pt": [[1.0, 2.0]],
        "mu_pt_NOSYS": [[3]],
        "Info.run": [7],
        "tau": [[{"eta": 4}]],
        "weights": [[5, 6]],
    }
    new = {"Jet_pt": [[8.0]], "Muon_pt": [[]], "run": [9], "Tau_eta": [[0]], "Jet_w": [[1]]}
    new["Muon_pt"] = pa.array([[]], pa.list_(pa.int64()))
    files = [write(cli, "old.parquet", **old), write(cli, "new.parquet", **new)]
    rename = {
        "AnalysisJetsAuxDyn.*": "Jet.*",
        "mu_*_NOSYS": "Muon_*",
        "Info.*": "*",
        "tau": "Tau",
        "weights": "Jet.w",
    }
    assert result(cli, files, rename=rename).to_pydict() == {
        "Jet": [[{"pt": 1, "w": 5}, {"pt": 2, "w": 6}], [{"pt": 8, "w": 1}]],
        "Muon": [[{"pt": 3}], []],
        "run": [7, 9],
        "Tau": [[{"eta": 4}], [{"eta": 0}]],
    }
    assert result(cli, files[1], rename={"tau": "Tau", "mu_*": "Muon.*"}).num_rows == 1
    for rule, code, message in [
        (
            {"tua.eta": "Tau.eta"},
            2,
            "'tua.eta' in rename matches no column; did you mean 'tau.eta'",
        ),
        ({"mu_*": "Muon"}, 2, "needs a new name with as many *"),
        ({"weights": "tau.eta"}, 3, "the name of more than one branch"),
    ]:
        assert message in cli.run(job(files[0], rename=rule), "--overwrite", code=code).stderr


def test_defaults(cli):
    small = pa.list_(pa.int8())
    files = [
        write(cli, "data.parquet", x=[1, 2], Jet_pt=[[1.0, 2.0], []], HLT_a=[True, True]),
        write(cli, "empty.parquet", other=pa.array([], "int8")),
        write(
            cli,
            "mc.arrow",
            HLT_b=[True],
            Jet_flavour=pa.array([[5]], small),
            Gen_id=pa.array([[6, 7]], small),
            w=pa.array([0.5], "float32"),
            x=[3],
            Jet_pt=[[3.0]],
        ),
    ]
    defaults = {"HLT_*": False, "Jet.flavour": -1, "Gen.id": 0, "w": None, "nowhere": 2.5}
    table = result(
        cli, files, keep=["HLT_*", "Jet.flavour", "Gen", "w", "nowhere"], defaults=defaults
    )
    assert table.to_pydict() == {
        "HLT_a": [True, True, False],
        "HLT_b": [False, False, True],
        "Jet": [[{"flavour": -1}] * 2, [], [{"flavour": 5}]],
        "Gen": [[], [], [{"id": 6}, {"id": 7}]],
        "w": [None, None, 0.5],
        "nowhere": [2.5] * 3,
    }
    assert table["w"].type == pa.float32() and table["Jet"].type.value_type[0].type == pa.int8()
    done = cli.run(job(files, keep="Gen", defaults=defaults), "--overwrite")
    assert done.report["defaults"] == {"Gen.id": 1} and "Gen.id had its default in 1" in done.stdout
    assert load(cli.folder / "out.arrow")["Gen"].to_pylist() == table["Gen"].to_pylist()
    for wrong, code, message in [
        ({}, 3, "mc.arrow: it has no column HLT_a, which data.parquet has"),
        ({"HLT_a": 2}, 2, "HLT_a is bool, which cannot hold 2"),
        ({"HLT_a": 0, "Jet.flavour": 128}, 2, "Jet.flavour is int8, which cannot hold 128"),
        ({"HLT_a": "x"}, 2, "HLT_a takes a number"),
    ]:
        assert message in cli("check", cli.write(job(files, defaults=wrong)), code=code).stderr


def test_types_that_differ_are_widened(cli):
    def extremes(dtype):
        if dtype == "bool":
            return np.array([False, True])
        limits = np.finfo(dtype) if "float" in dtype else np.iinfo(dtype)
        return np.array([limits.min, limits.max], dtype)

    pairs = ["uint32 int32", "uint8 int32", "int16 float32", "float32 int32", "bool int8"]
    pairs += ["float64 float16", "uint8 int8", "uint64 uint16"]
    sides = [{pair: extremes(pair.split()[i]) for pair in pairs} for i in (0, 1)]
    files = [
        write(cli, "a.arrow", **sides[0]),
        write(cli, "b.arrow", **dict(reversed(sides[1].items()))),
    ]
    table = result(cli, files)
    for pair in pairs:
        assert table[pair].to_numpy().dtype == np.promote_types(*pair.split())
        assert table[pair].to_pylist() == sides[0][pair].tolist() + sides[1][pair].tolist()
    for other in ["uint64", "float64"]:
        files = [write(cli, "a.arrow", x=[1]), write(cli, "b.arrow", x=extremes(other))]
        said = cli("check", cli.write(job(files)), code=3).stderr
        assert f"b.arrow: column x is {other}, but int64 in a.arrow" in said


@both_formats
def test_totals_and_an_output_for_each_input(cli, kind):
    rng = np.random.default_rng(0)
    weights = [
        (rng.normal(size=n) * 10.0 ** rng.integers(-3, 9, n)).astype("f")
        for n in (0, 900, 0, 500, 0)
    ]
    for i, w in enumerate(weights):
        write(cli, f"in.{i}.parquet", w=w)
    totals = {"sumw": "w", "positive": "w > 0", "events": 1}
    both = job("in.?.parquet", f"all.{kind}", totals=totals)
    both["modules"] = {"cut": {"type": "filter", "where": "w > 1"}}
    both["sinks"]["each"] = {"file": f"{{input}}-out.{kind}"}

    def exact(w):
        return {"sumw": math.fsum(w), "positive": np.sum(w > 0), "events": len(w)}

    report = cli.run(both, "--threads", 3, "--batch-events", 70).report
    assert report["totals"] == pytest.approx(exact(np.concatenate(weights)), rel=1e-15)
    assert provenance(cli.folder / f"all.{kind}")["totals"] == report["totals"]
    for i, w in enumerate(weights):
        path = cli.folder / f"in.{i}-out.{kind}"
        assert load(path)["w"].to_pylist() == w[w > 1].tolist()
        assert provenance(path)["totals"] == pytest.approx(exact(w), rel=1e-15)
        assert [one["path"] for one in provenance(path)["inputs"]] == [f"in.{i}.parquet"]
        path.unlink()
    assert (
        cli.run(both, "--threads", 1, "--overwrite", "--skip-events", 0).report["totals"]
        == report["totals"]
    )
    for path in cli.folder.glob("*-out.*"):
        path.unlink()
    cli.run(both, "--overwrite", "--skip-events", 950, "--max-events", 9)
    assert [path.name for path in cli.folder.glob("*-out.*")] == [f"in.3-out.{kind}"]
    assert provenance(cli.folder / f"all.{kind}")["totals"] == pytest.approx(
        exact(weights[3][50:59])
    )


def test_totals_that_are_no_number(cli):
    write(cli, "in.arrow", w=[1.0, None], big=[1.0, -math.inf])
    alone = {"source": {"files": "in.arrow", "totals": {"sum": "big", "w": "fill(w, 2)"}}}
    assert cli.run(alone).report["totals"] == {"sum": "-inf", "w": 3}
    said = cli.run(job("in.arrow", totals={"sumw": "w"}), code=4).stderr
    assert "totals: sumw: event 1 of in.arrow" in said and "missing" in said


def test_more_outputs_than_descriptors(cli):
    for i in range(40):
        write(cli, f"{i:02}.arrow", x=[i])

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (20, 20))

    done = cli.run(job("??.arrow", "{input}.parquet"), preexec_fn=limit)
    assert done.report["sinks"]["out"]["files_written"] == 40
    assert load(cli.folder / "39.parquet")["x"].to_pylist() == [39]


def test_outputs_that_are_refused(cli):
    files = [write(cli, "a.arrow", x=[1]), write(cli, "a.parquet", x=[2])]
    said = cli.run(job(files, "{input}.feather"), code=2).stderr
    assert "both a.arrow and a.parquet would be written to a.feather" in said
    assert "is an input" in cli.run(job(files[0], "{input}.arrow"), "--overwrite", code=6).stderr
    toy = job(None, "{input}.arrow") | {"source": {"type": "toy", "events": 1}}
    assert "needs a source of files" in cli.run(toy, code=2).stderr
    for keys, message in [
        ({"copy": ["Runs"]}, "a .arrow file has none"),
        ({"fill": "none"}, "'fill' takes a number"),
        ({"fill": {"y": 0}}, "'y' in fill matches no column"),
    ]:
        wrong = job(files)
        wrong["sinks"]["out"] |= keys
        assert message in cli.run(wrong, code=2).stderr


def test_hundreds_of_columns_keep_their_values_and_the_order_asked_for(cli):
    """The defined ones share a block, from which the sink takes some, out of order."""
    given = {f"{group}_x{i}": [[i, ord(group)], []] for i in range(150) for group in "AB"}
    given |= {f"e{i}": [i, -i] for i in range(150)}
    new = {"type": "define", "columns": {f"A.y{i}": f"A.x{i} + 1" for i in range(150)}}
    picks = [7, 8, 9, 3, 149, 0, 1]
    keep = [name for i in picks for name in (f"e{i}", f"B.x{i}", f"A.y{i}", f"A.x{i}")]
    sink = {"file": "out.arrow", "keep": [*keep, "e?", "e7"], "drop": "e2"}
    source = {"files": write(cli, "in.arrow", **given)}
    cli.run({"source": source, "modules": {"new": new}, "sinks": {"out": sink}})
    found = pa.ipc.open_file(cli.folder / "out.arrow").read_all().to_pydict()
    assert list(found) == ["e7", "B", "A", *(f"e{i}" for i in [*picks[1:], 4, 5, 6])]
    assert found["e149"] == [149, -149]
    first = [pair for i in picks for pair in ((f"y{i}", i + 1), (f"x{i}", i))]
    assert list(found["A"][0][0].items()) == first
    assert found["B"] == [[{f"x{i}": i for i in picks}, {f"x{i}": ord("B") for i in picks}], []]
