"""The jobs of config/examples against awkward and eager PyTorch, and all jobs on devices."""

import contextlib
import runpy
import sys

import awkward as ak
import numpy as np
import pytest
import torch
import uproot
import yaml

from conftest import ROOT
from events import assert_same
from faults import sweep

EXAMPLES = ROOT / "config" / "examples"
sys.path.append(str(EXAMPLES))
import toy_events  # noqa: E402

import networks  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
torch.set_grad_enabled(False)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    with contextlib.chdir(folder):
        ak.to_parquet(toy_events.make(), "events.parquet")
        for name in networks.MODELS:
            networks.save(name)
        runpy.run_path(ROOT / "config" / "make_tables.py", run_name="__main__")
    return folder


def link(cli, made):
    for path in made.iterdir():
        (cli.folder / path.name).symlink_to(path)


@pytest.fixture
def run(cli, made):
    """Runs an example on its toy events or another file, and gives the input and the output."""

    def run_example(name, file=made / "events.parquet", events=None):
        link(cli, made)
        text = (EXAMPLES / f"{name}.yaml").read_text()
        result = cli.run(
            text, "--set", f"source.files={file}", "--batch-events", 16, "--threads", 2
        )
        run_example.modules = result.report["modules"]
        found = ak.from_parquet(cli.folder / "scores.parquet")
        return ak.from_parquet(file) if events is None else events, found

    return run_example


@pytest.fixture(params=["toy", "ttbar"])
def source(request):
    return [request.getfixturevalue("data") / "ttbar.parquet"] if request.param == "ttbar" else []


def stack(*features):
    return torch.tensor(np.stack([np.asarray(f, np.float32) for f in features], -1))


def by_rows(name, *features):
    """A row-wise model's results for jagged features."""
    results = networks.build(name)(stack(*map(ak.flatten, features)))
    counts = ak.num(features[0])
    if isinstance(results, dict):
        return {key: ak.unflatten(value.numpy(), counts) for key, value in results.items()}
    return ak.unflatten(results.numpy(), counts)


def wrapped(angle):
    return (angle + np.pi) % (2 * np.pi) - np.pi


def test_the_first_job(run, source):
    events, found = run("first_job", *source)
    jets = events.Jet[(events.Jet.pt > 25) & (abs(events.Jet.eta) < 2.4)]
    p_b = by_rows("tagger.pt2", np.log(jets.pt), jets.eta, jets.phi, jets.mass)[..., 1]
    n_b = ak.sum(p_b > 0.8, axis=1)
    kept = (ak.num(jets) >= 2) & (n_b >= 1)
    assert 0 < len(found) < ak.sum(ak.num(jets) >= 2)
    assert found.event.to_list() == events.event[kept].to_list()
    assert_same(found.n_b, n_b[kept])
    assert_same(found.GoodJet.p_b, p_b[kept])
    assert run.modules["tagger"]["input_bytes_copied"] == 0


def test_two_folds(run, source):
    events, found = run("two_folds", *source)
    events = events[ak.num(events.Jet) >= 2]
    jets = ak.values_astype(events.Jet[ak.argsort(-events.Jet.pt, stable=True)][:, :2], float)
    a, b, muon = jets[:, 0], jets[:, 1], ak.firsts(events.Muon.pt)
    p = [jets.pt * np.cos(jets.phi), jets.pt * np.sin(jets.phi), jets.pt * np.sinh(jets.eta)]
    energy = ak.sum(np.sqrt(sum(c**2 for c in p) + jets.mass**2), axis=1)
    x = stack(
        np.log(a.pt),
        np.log(b.pt),
        np.hypot(a.eta - b.eta, wrapped(a.phi - b.phi)),
        np.sqrt(energy**2 - sum(ak.sum(c, axis=1) ** 2 for c in p)) / 100,
        ~ak.is_none(muon),
        ak.fill_none(muon / 50, 0),
        np.log1p(events.MET_pt),
    )
    folds = [networks.build(f"fold_{i}.pt2")(x)[:, 0].numpy() for i in (0, 1)]
    assert_same(found.score, np.where(events.event % 2 == 0, *folds))


def read_pfnano(path):
    tree = uproot.open(path)["Events"]
    wanted = {
        "Jet": "pt eta phi",
        "PFCands": "eta phi charge",
        "JetPFCands": "pt jetIdx pFCandsIdx",
    }
    fields = {
        c: ak.zip({k: tree[f"{c}_{k}"].array() for k in keys.split()}) for c, keys in wanted.items()
    }
    return ak.zip(fields | {"event": tree["event"].array()}, depth_limit=1)


@pytest.mark.parametrize("real", [False, True])
def test_particlenet(run, request, real):
    path = request.getfixturevalue("root_data") / "pfnano.root" if real else None
    events, found = run("particlenet", *([path, read_pfnano(path)] if real else []))
    model, sizes = networks.build("particlenet.pt"), []
    for event, ours in zip(events.to_list()[:20], found.Jet.to_list(), strict=False):
        for number, (jet, scores) in enumerate(zip(event["Jet"], ours, strict=True)):
            own = [c for c in event["JetPFCands"] if c["jetIdx"] == number]
            sizes.append(len(own))
            x = np.zeros((6, 16), np.float32)
            for slot, link in enumerate(sorted(own, key=lambda c: -c["pt"])[:16]):
                cand = event["PFCands"][link["pFCandsIdx"]]
                eta, phi = cand["eta"] - jet["eta"], wrapped(cand["phi"] - jet["phi"])
                x[:, slot] = (
                    eta,
                    phi,
                    np.log(link["pt"] / jet["pt"]),
                    np.hypot(eta, phi),
                    cand["charge"],
                    1,
                )
            expected = model(*torch.tensor(x)[None].split([2, 3, 1], 1))[0]
            np.testing.assert_allclose(list(scores.values()), expected, atol=1e-5)
    assert min(sizes) < 16 < max(sizes)


def test_tracks(run):
    events, found = run("tracks")
    t = events.Track
    score = by_rows("selector.pt2", np.log(t.pt), abs(t.eta), t.chi2 / t.n_hits, t.n_hits)[..., 0]
    assert 0 < ak.count(found.PureTrack.pt) < ak.count(t.pt)
    assert_same(found.PureTrack.score, score[score > 0.5])
    assert found.PureTrack.pt.to_list() == t.pt[score > 0.5].to_list()
    assert found.PureTrack.index.to_list() == ak.local_index(t)[score > 0.5].to_list()


def test_hits(run):
    events, found = run("hits")
    model = networks.build("edges.pt2")
    for hits, edges, ours in zip(events.Hit, events.Edge, found.GoodEdge.score, strict=True):
        good = np.asarray(hits.charge > 0.2)
        x, y, z = (np.asarray(hits[k])[good] for k in "xyz")
        pairs = np.stack([np.asarray(edges.inner), np.asarray(edges.outer)])
        index = torch.tensor((np.cumsum(good) - 1)[pairs[:, good[pairs].all(0)]])
        expected = model(stack(np.hypot(x, y), np.arctan2(y, x), z), index)[:, 0]
        np.testing.assert_allclose(ours.to_numpy(), expected, atol=1e-5)


def test_images_masks_and_heads(run):
    events, found = run("tensors")
    pictures = torch.tensor(ak.flatten(events.Cluster.image).to_numpy()).log1p()
    classes = networks.build("images.pt2")(pictures)
    np.testing.assert_allclose(ak.flatten(found.Cluster.classes).to_numpy(), classes, atol=1e-5)

    jets = events.Jet
    lead = jets[ak.argsort(-jets.pt, stable=True)][:, :6]
    padded = [
        ak.fill_none(ak.pad_none(v, 6, clip=True), 0)
        for v in (np.log(lead.pt), lead.eta, lead.pt > 0)
    ]
    mask = torch.tensor(padded[2].to_numpy()).to(torch.uint8)
    shares = networks.build("masked.pt2")(stack(*padded[:2]), mask, torch.tensor(2.5))
    assert_same(found.Lead.share, ak.unflatten(shares[mask > 0].numpy(), ak.num(lead)))

    heads = by_rows("heads.pt2", np.log(jets.pt), jets.eta, jets.mass / jets.pt)
    assert_same(found.Jet.correction, heads["correction"][..., 0])
    assert_same(found.Jet.p_c, heads["flavour"][..., 1])
    assert {module["engine"] for module in run.modules.values() if "engine" in module} == {"graph"}


def assert_agree(found, expected, what):
    if not expected.fields:
        assert found.type == expected.type, what
        while found.ndim > 2:
            found, expected = ak.flatten(found), ak.flatten(expected)
        assert_same(found, expected, what, rtol=1e-4)
    assert found.fields == expected.fields, what
    for name in expected.fields:
        assert_agree(found[name], expected[name], f"{what}.{name}")


def results(cli, path, backend, threads):
    cli.use(backend)
    options = ["--max-events", 300, "--batch-events", 12, "--threads", threads, "--overwrite"]
    report = cli.run(path.read_text(), *options).report
    return report, [ak.from_parquet(cli.folder / sink["file"]) for sink in report["sinks"].values()]


def assert_same_results(ours, theirs):
    for found, expected in zip(ours[1], theirs[1], strict=True):
        assert len(expected) > 0
        assert_agree(found, expected, "")
    assert (ours[0]["cutflow"], ours[0]["totals"]) == (theirs[0]["cutflow"], theirs[0]["totals"])


JOBS = sorted((ROOT / "config").rglob("*.yaml"))


@pytest.mark.parametrize("device", ["test", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("path", JOBS, ids=lambda path: path.stem)
def test_every_job_gives_on_a_device_what_it_gives_on_the_cpu(cli, made, path, device):
    link(cli, made)
    cli.env["BEAMLET_TEST_DEVICES"] = "2"
    report, _ = found = results(cli, path, device, threads=3)
    assert_same_results(found, results(cli, path, "cpu", threads=1))
    assert list(report["modules"]) == list(yaml.safe_load(path.read_text()).get("modules", {}))
    for name, module in report["modules"].items():
        assert module["backend"] == ("cpu" if module["type"] == "histogram" else device), name


@pytest.mark.parametrize("name", ["first_job", "two_folds", "hits", "lookup"])
def test_batches_that_start_over_for_lack_of_memory_give_the_same(cli, made, name):
    link(cli, made)
    (path,) = (path for path in JOBS if path.stem == name)
    report, _ = expected = results(cli, path, "test", threads=1)
    cli.env["BEAMLET_TEST_MEMORY"] = str(report["devices"][0]["peak_memory_bytes"] * 2 // 3)
    report, _ = found = results(cli, path, "test", threads=1)
    assert_same_results(found, expected)
    assert report["devices"][0]["out_of_memory"] > 0


def test_any_failure_of_the_device_ends_the_first_job_cleanly(cli, made):
    link(cli, made)
    path = EXAMPLES / "first_job.yaml"
    _, (expected,) = results(cli, path, "test", threads=1)
    messages, found = sweep(cli, yaml.safe_load(path.read_text()) | {"threads": 1})
    assert_agree(found, expected, "")
    assert any(message.startswith("tagger: events 0 to 99") for message in messages)
