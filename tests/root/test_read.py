"""Reading TTrees and RNTuples, compared with what uproot and ROOT read."""

import json
import random
import re
import time
from pathlib import Path

import awkward as ak
import numpy as np
import pytest

from arrow_samples import load
from root_files import ROOT, flat, in_output, in_tree, jets, job, of_awkward, save, uproot

N = 700
# Each branch of the tree `all` holds a function of the entry's number.
MAKER = """
struct Plain {
  int n; float x; double array[2][3]; bool flag; std::vector<short> list; std::string text;
  Double32_t narrow;
  Float16_t ranged; //[0,1000,20]
  float *counted; //[n]
};
template <class T>
void add(TTree &t, const char *name, std::vector<std::function<void(int)>> &fills) {
  auto *v = new T;
  t.Branch(name, v);
  fills.push_back([v](int e) {
    v->clear();
    for (int i = 0; i < e % 4; i++) v->push_back((e + i) % 100);
  });
}
void make_tree(const char *path, int events, bool without_offsets) {
  TFile file(path, "RECREATE");
  TTree t("all", "");
  ROOT::TIOFeatures features;
  if (without_offsets) features.Set(ROOT::Experimental::EIOFeatures::kGenerateOffsetMap);
  t.SetIOFeatures(features);
  t.SetAutoFlush(150);
  std::vector<std::function<void(int)>> fills;
  unsigned char count; float grid[4][2][3]; long wide[4]; short fixed[3]; char word[8] = "word";
  Float16_t half; Double32_t ranged[4];
  struct { double a; int b[2]; bool c; } record;
  t.Branch("hits_n", &count, "hits_n/b");
  t.Branch("hits_grid", grid, "hits_grid[hits_n][2][3]/F");
  t.Branch("hits_wide", wide, "hits_wide[hits_n]/G");
  t.Branch("hits_ranged", ranged, "hits_ranged[hits_n]/d[-8,1016,16]");
  t.Branch("fixed", fixed, "fixed[3]/S");
  t.Branch("half", &half, "half/f");
  t.Branch("word", word, "word/C");
  t.Branch("record", &record, "a/D:b[2]/I:c/O");
  add<std::vector<float>>(t, "v_float", fills);
  add<std::vector<bool>>(t, "v_bool", fills);
  add<std::vector<unsigned char>>(t, "v_byte", fills);
  add<std::vector<ULong64_t>>(t, "v_wide", fills);
  add<ROOT::RVec<double>>(t, "v_rvec", fills);
  add<std::vector<int>>(t, "Some_JetsAuxDyn.id", fills);
  std::vector<std::string> nested(2);
  t.Branch("nested", &nested);
  float pointed[4];
  Plain plain{};
  plain.counted = pointed;
  t.Branch("plain", &plain);
  t.Branch("whole", &plain, 32000, 0);
  ROOT::Math::XYVector left, right;
  t.Branch("left", &left);
  t.Branch("right", &right);
  std::vector<std::pair<int, int>> muons;
  t.Branch("muons", &muons);
  TClonesArray points("TParameter<float>");
  t.Branch("points", &points);
  t.SetBasketSize("*", 700);
  for (int e = 0; e < events; e++) {
    plain.n = count = e % 4;
    muons.clear(), points.Clear(), plain.list.clear();
    for (int i = 0; i < count; i++) {
      pointed[i] = ranged[i] = wide[i] = e + i;
      for (int j = 0; j < 6; j++) grid[i][j / 3][j % 3] = e + i + j;
      muons.emplace_back(1, e + i);
      new (points[i]) TParameter<float>("", e + i);
      plain.list.push_back(e + i);
    }
    for (int j = 0; j < 6; j++) plain.array[j / 3][j % 3] = e + j, fixed[j % 3] = e + j % 3;
    plain.x = plain.narrow = plain.ranged = e, half = -e, plain.flag = e % 3;
    record = {0.5 * e, {e, -e}, e % 2 == 1};
    left.SetX(e), right.SetX(-e);
    for (auto &fill : fills) fill(e);
    t.Fill();
  }
  file.WriteTObject(&t); // which leaves the last baskets inside the tree
}
"""


@pytest.fixture(scope="module")
def maker():
    assert ROOT.gInterpreter.Declare(MAKER)
    return ROOT.make_tree


def read(cli, files, *args, **keys):
    cli.run(job(files, **keys), "--overwrite", *args)
    return in_output(cli.folder / "out.arrow")


def refusal(cli, files, *args, **keys):
    return cli.run(job(files, "refused.arrow", **keys), *args, code=3).stderr


@pytest.mark.parametrize(
    "name",
    ["nanoAOD_2015*", "nano_dy.root", "nano_dy_empty.root", "pfnano.root", "*HZZ*", "Run*", "cms*"],
)
def test_real_files(cli, data, name):
    (path,) = data.glob(name)
    with uproot.open(path) as file:
        tree = file["events" if "HZZ" in name else "Events"]
        got = flat(read(cli, path))
        if isinstance(tree, uproot.TTree):
            assert list(map(len, got.values())) and sorted(got) == sorted(tree.keys())
            for key, array in tree.arrays(library="np").items():
                jagged = tree[key].count_branch is not None
                values = (
                    np.concatenate(
                        [*array, []],
                        dtype=tree[key].interpretation.content.to_dtype,
                        casting="unsafe",
                    )
                    if jagged
                    else array
                )
                counts = list(map(len, array)) if jagged else None
                kind = str(values.dtype).replace("float32", "float").replace("float64", "double")
                assert got[key] == (counts, [], kind, values.tobytes()), key
            return
        arrays = tree.arrays()
    expected = {}
    for key, array in zip(arrays.fields, ak.unzip(arrays), strict=True):
        # The members of `_collection0` are there under their own names too. uproot widens counts.
        for member in array.fields or [None]:
            column = array[member] if member else array
            column = of_awkward(ak.values_astype(column, "uint32") if key[0] == "n" else column)
            assert expected.setdefault(member or key, column) == column
    assert got == expected


@pytest.mark.parametrize("without_offsets", [False, True])
def test_kinds_of_branches(cli, maker, without_offsets):
    maker(str(cli.folder / "in.root"), N, without_offsets)
    said = json.loads(cli("inspect", "in.root", "--json").stdout)
    unreadable = {c["name"]: c["unreadable"] for c in said["columns"] if "unreadable" in c}
    assert sorted(unreadable) == ["nested.value", "points.fName", "text", "whole", "word"]
    assert (said["tree"], said["collections"]["muons"]) == ("all", {"rows": N // 4 * 6})
    skip = 333 * without_offsets
    # ROOT cannot work out the offsets of these.
    lost = [("hits", "grid"), ("hits", "ranged")] * without_offsets
    cli.run(
        job("in.root", drop=[*unreadable, *map(".".join, lost)]),
        "--skip-events",
        skip,
        "--threads",
        2,
    )
    got = ak.from_arrow(load(cli.folder / "out.arrow"))
    e = np.arange(skip, N)
    rows = ak.Array([list(range(n, n + n % 4)) for n in e])
    grid = np.arange(6).reshape(2, 3)
    expected = {
        ("hits_n",): (e % 4, "uint8"),
        ("hits", "grid"): ([[(r + grid).tolist() for r in event] for event in rows], "float32"),
        ("hits", "wide"): (rows, "int64"),
        ("hits", "ranged"): (rows, "float64"),
        ("fixed",): (e[:, None] + np.arange(3), "int16"),
        ("half",): (-e, "float32"),
        ("record.a",): (e / 2, "float64"),
        ("record.b",): (np.stack([e, -e], 1), "int32"),
        ("record.c",): (e % 2 == 1, "bool"),
        ("v", "float"): (rows % 100, "float32"),
        ("v", "bool"): (rows % 100 != 0, "bool"),
        ("v", "byte"): (rows % 100, "uint8"),
        ("v", "wide"): (rows % 100, "uint64"),
        ("v", "rvec"): (rows % 100, "float64"),
        ("Some_JetsAuxDyn", "id"): (rows % 100, "int32"),
        ("x",): (e, "float32"),
        ("array",): (e[:, None, None] + grid, "float64"),
        ("flag",): (e % 3 != 0, "bool"),
        ("list", "value"): (rows, "int16"),
        ("narrow",): (e, "float64"),
        ("counted", "value"): (rows, "float32"),
        ("left.fCoordinates.fX",): (e, "float64"),
        ("right.fCoordinates.fX",): (-e, "float64"),
        ("muons", "second"): (rows, "int32"),
        ("points", "fVal"): (rows, "float32"),
    }
    for key in expected.keys() - lost:
        values, dtype = expected[key]
        assert got[key].to_list() == ak.to_list(values), key
        assert str(got[key].type).endswith(dtype), key
    np.testing.assert_allclose(got.ranged, e, atol=1000 / 2**20)
    if not without_offsets:
        said = refusal(cli, "in.root", keep=["nested"])
        assert "nested.value cannot be read: it is vector<string> in in.root" in said


def test_every_compression_in_files_with_odd_names(cli):
    events = jets(3000)
    codecs = [uproot.ZLIB(1), uproot.LZMA(1), uproot.LZ4(1), uproot.ZSTD(1), None]
    names = ["a $HOME.root", "b?x=1#y.ROOT", "c:d.zip.root", "~.pool.root.1", "e.root"]
    for name, codec in zip(names, codecs, strict=True):
        save(cli.folder / "in.root", events, basket=1100, compression=codec).rename(
            cli.folder / name
        )
    got = read(cli, names, "--skip-events", 1500, "--max-events", 13000, keep=["event", "Jet"])
    whole = ak.concatenate([ak.Array(events)] * 5)[1500:14500]
    columns = {"event": whole.event, "Jet.pt": whole.Jet.pt, "Jet.id": whole.Jet.id}
    assert got == {name: of_awkward(column) for name, column in columns.items()}


def test_a_basket_of_several_blocks(cli):
    """Each holds at most 16 MiB."""
    values = ak.unflatten(np.arange(2_300_000) // 1000, [5, 2_299_990, 0, 5])
    save(cli.folder / "in.root", {"x": values}, compression=uproot.LZ4(1))
    cli.run(job("in.root", "out.root"))
    assert read(cli, "out.root")["x.value"] == in_tree(cli.folder / "out.root")["x"]
    assert in_tree(cli.folder / "out.root")["x"] == of_awkward(values)


def test_rntuple_nesting_and_clusters(cli):
    events = ak.Array(jets(90_000))
    jet, e = events.Jet, events.event.to_numpy()
    fields = {
        "MET": ak.zip({"pt": e / 2, "good": e % 3 == 0}),
        "Jet": ak.zip({"pt": jet.pt, "p4": ak.zip({"x": jet.id})}),
        "Muon": ak.zip({"pt": jet.pt[:, :1]}, depth_limit=1),
        "Tau_id": jet.id[:, 1:],
        "grid": ak.to_regular(np.stack([e, -e], 1).astype("int8")),
        "nested": jet.pt[:, :, None][:, :0, [0]],
        "text": ak.Array(["a"])[e * 0],
    }
    with uproot.recreate(cli.folder / "in.root", compression=uproot.ZSTD(1)) as file:
        table = ak.zip(fields, depth_limit=1)
        file.mkrntuple("ntuple", table[:20_000])
        file["ntuple"].extend(table[20_000:])
    got = read(cli, "in.root", "--skip-events", 19_000, "--threads", 2, drop=["nested", "text"])
    columns = {
        "MET_pt": table.MET.pt,
        "MET_good": table.MET.good,
        "Jet.pt": jet.pt,
        "Jet.p4_x": jet.id,
        "Muon.pt": table.Muon.pt,
        "Tau.id": table.Tau_id,
        "grid": table.grid,
    }
    assert got == {name: of_awkward(column[19_000:]) for name, column in columns.items()}
    assert "text cannot be read: it is std::string in in.root" in refusal(
        cli, "in.root", keep="text"
    )


def test_choosing_the_tree(cli):
    runs = {"Runs": {"run": np.arange(2)}}
    save(cli.folder / "two.root", jets(3), tree="one", others={"folder/other": jets(5), **runs})
    save(cli.folder / "only.root", jets(4), tree="folder/deep", others=runs)
    save(cli.folder / "none.root", runs["Runs"], tree="Runs")
    assert "choose one with `tree`: one, folder/other, Runs" in refusal(cli, "two.root")
    assert "none.root: it has no tree Events, only Runs" in refusal(cli, ["only.root", "none.root"])
    assert "only.root: it has no tree one" in refusal(cli, "only.root", source={"tree": "one"})
    assert cli.run(job("two.root", source={"tree": "folder/other"})).report["events_read"] == 5
    assert "two.root: 2 events" in cli("inspect", "two.root", "--tree", "Runs").stdout


def test_truncated_and_unclosed_files(cli):
    whole = save(cli.folder / "good.root", jets(500), basket=100).read_bytes()
    cases = {
        b"root": "truncated",
        whole[:-1]: "truncated",
        b"PAR1" * 30: "this is a Parquet file",
    }
    # Copies of a file that ROOT is still writing, before and after it has saved what it has.
    path = cli.folder / "open.root"
    file = ROOT.TFile(str(path), "RECREATE")
    tree, value = ROOT.TTree("Events", ""), np.zeros(1)
    tree.Branch("event", value, "event/D", 200)
    for save_so_far in [lambda: None, lambda: tree.AutoSave("SaveSelf"), file.Write]:
        save_so_far()
        for _ in range(100):
            tree.Fill()
        file.Flush()
        cases[path.read_bytes()] = "was not closed"
    file.Close()
    for content, cause in cases.items():
        (cli.folder / "bad.root").write_bytes(content)
        said = refusal(cli, ["bad.root"])
        assert "bad.root: " in said and cause in said
    assert (
        "bad.root: "
        in cli("check", cli.write(job(["good.root", "bad.root"])), "--max-events", 1, code=3).stderr
    )


def damaged(path, at):
    content = bytearray(path.read_bytes())
    content[at] ^= 0x55
    path.with_name("bad.root").write_bytes(content)
    return "bad.root"


@pytest.mark.parametrize("codec", [uproot.ZLIB, uproot.LZMA, uproot.LZ4])
def test_a_damaged_basket(cli, codec):
    path = save(cli.folder / "in.root", jets(3000), basket=1000, compression=codec(1))
    with uproot.open(path) as file:
        branch = file["Events/Jet_id"]
        at, size = int(branch.member("fBasketSeek")[1]), int(branch.member("fBasketBytes")[1])
    for place in [at + size // 2] + [at + 3, at + 24] * (codec is uproot.ZLIB):
        said = cli("run", cli.write(job(damaged(path, place))), code=3).stderr
        assert "bad.root: column Jet_id: entry 1000: the file is damaged" in said
        assert not (cli.folder / "out.arrow").exists()


@pytest.mark.parametrize("layout", ["ttree", "rntuple"])
def test_damage_to_an_output_never_changes_a_number(cli, layout):
    cli.run(job(save(cli.folder / "in.root", jets(2000)), "own.root", format=layout))
    expected, path = read(cli, "own.root"), cli.folder / "own.root"
    codes = []
    for at in random.Random(1).sample(range(path.stat().st_size), 2):
        result = cli("run", cli.write(job(damaged(path, at))), "--overwrite", code=None)
        codes.append(result.returncode)
        assert "bad.root" in result.stderr or in_output(cli.folder / "out.arrow") == expected
    assert 3 in codes and set(codes) <= {0, 3}


def test_urls_reach_root_unexpanded(cli):
    events = jets(3000)
    path = save(cli.folder / "in.root", events, basket=700)
    assert read(cli, f"file://{path}?option=[*]")["Jet.pt"] == of_awkward(events["Jet"].pt)
    assert "listed twice" in cli.run(job([f"file://{path}", "in.root"]), code=2).stderr
    said = cli.run(job(f"file://{path}", "in.root"), "--overwrite", code=6).stderr
    assert "is an input of this job" in said


def test_signals_and_threads_are_the_jobs_own(cli):
    """With no environment, ROOT also has nothing to say."""
    save(cli.folder / "in.root", jets(10))
    cli.env = {}
    assert cli.run(job("in.root")).stderr == ""

    def running(to):
        endless = job([], to) | {"source": {"type": "toy", "events": 10**12}}
        process = cli.start(endless, "--threads", 2)
        while sum(f.stat().st_size for f in cli.folder.glob(f".{to}.beamlet/*")) < 10**5:
            assert process.poll() is None
            time.sleep(0.01)
        status = "".join(Path(f"/proc/{process.pid}/status").read_text() for _ in range(10_000))
        process.terminate()
        assert process.wait() == 85 and not (cli.folder / to).exists()
        return set(re.findall(r"^(?:SigCgt|SigIgn|Threads).*", status, re.MULTILINE))

    assert running("out.root") == running("out.parquet")
