"""Shapes, padding, new collections and max_rows, against eager PyTorch on each event."""

import awkward as ak
import pytest
import torch
from torch import Tensor, nn

from events import assert_same, linked_job, output, physics

pytestmark = pytest.mark.filterwarnings("ignore")  # of tracing, and that TorchScript is deprecated

JET = ["Jet.eta", "Jet.phi"]


class Same(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x + 0


class Running(nn.Module):
    """Each entry of the last dimension adds those before it, so places matter."""

    def forward(self, x: Tensor) -> Tensor:
        return x.cumsum(-1)


class Forward(nn.Module):
    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        kept = x[x[:, 0] > 0]
        return kept * 2, kept.sum(1)


class Halved(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x[1::2]


class Centred(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x - x.mean(0)


class Tiled(nn.Module):
    """Takes 12 rows, and no other number."""

    def forward(self, x: Tensor) -> Tensor:
        return (x.view(12, 2) * 3).sum(1)


def model(cli, module, inputs, outputs, example=None, **more):
    """Scripted, or with an example, exported for those sizes."""
    name = type(module).__name__ + (".pt" if example is None else ".pt2")
    if example is None:
        torch.jit.script(module).save(cli.folder / name)
    else:
        shapes = more.pop("shapes", None)
        torch.export.save(
            torch.export.export(module, (example,), dynamic_shapes=shapes), cli.folder / name
        )
    return {"type": "pytorch", "model": name, "inputs": inputs, "outputs": outputs, **more}


def test_outputs_are_unpadded(cli, backend):
    events = physics(cli, 30)

    def running(shape, outputs):
        return model(
            cli, Running(), [{"shape": shape, "features": ["Track.q", "-Track.q"]}], [outputs]
        )

    nested = [1, "features", {"Jet": 15}, {"Track": 20}]
    modules = {
        "a": running([1, "features", {"Track": 50}], ["Track.a", "Track.minus_a"]),
        "b": running([1, "features", "Track"], ["Track.b", "Track.minus_b"]),
        "c": running(["Jet", "features", {"Track": 20}], ["Track.c", "Track.minus_c"]),
        "d": running(nested, {"shape": nested, "features": ["Track.d", "Track.minus_d"]}),
    }
    cli.run(linked_job(modules, ["Track"]), "--batch-events", 7)
    for event, found in zip(events.to_list(), output(cli).Track.to_list(), strict=True):
        total, totals = 0, [0] * len(event["Jet"])
        for track in found:
            total += track["q"]
            assert [track["a"], -track["minus_a"], track["b"], -track["minus_b"]] == [total] * 4
            if not 0 <= track["jet"] < len(totals):
                assert track["c"] is track["minus_d"] is None
                continue
            totals[track["jet"]] += track["q"]
            assert [track["c"], -track["minus_c"], track["d"]] == [totals[track["jet"]]] * 3


@pytest.mark.parametrize("exported", [False, True])
def test_outputs_make_a_collection(cli, exported):
    events = physics(cli, 40)
    more = (
        {"example": torch.rand(5, 2), "shapes": ({0: torch.export.Dim.AUTO},)} if exported else {}
    )
    outputs = [["Front.x", "Front.y"], "Front.sum"]
    modules = {
        "m": model(cli, Forward(), [JET], outputs, when="event > 9", **more),
        "n": {"type": "define", "columns": {"n": "count(Front)"}},
    }
    cli.run(linked_job(modules, ["Front", "n"]), "--batch-events", 7)
    front = events.Jet[(events.Jet.eta > 0) & (events.event > 9)]
    assert_same(output(cli).Front.y, front.phi * 2)
    assert_same(output(cli).Front.sum, front.eta + front.phi)
    assert_same(output(cli).n, ak.num(front))


def test_a_collection_is_made_on_a_device(cli, backend):
    events = physics(cli, 40)
    entry = model(cli, Halved(), [JET], [["Half.x", "Half.y"]], when="event > 9")
    cli.run(linked_job({"m": entry}, ["Half"]), "--batch-events", 7, "--threads", 2)
    assert_same(
        output(cli).Half.y, events.Jet.phi[(events.Jet.pt > 0) & (events.event > 9)][:, 1::2]
    )


def test_a_selections_index_is_not_renumbered(cli):
    jets = physics(cli, 20).Jet
    modules = {
        "good": {"type": "select", "from": "Jet", "to": "Good", "where": "Jet.pt > 20"},
        "m": model(cli, Same(), ["Good.index"], ["Good.x"], when="event > 3"),
    }
    cli.run(linked_job(modules, ["Good.x"]))
    assert_same(output(cli).Good.x[4:], ak.local_index(jets)[jets.pt > 20][4:])


@pytest.mark.parametrize("rowwise", [None, True])
@pytest.mark.parametrize("exported", [False, True])
def test_a_fixed_number_of_rows(cli, exported, rowwise):
    tracks = physics(cli, 20).Track
    example = torch.rand(12, 2) if exported else None
    entry = model(
        cli,
        Tiled(),
        [["Track.eta", "Track.phi"]],
        ["Track.x"],
        example,
        max_rows=12,
        rowwise=rowwise,
    )
    report = cli.run(linked_job({"m": entry}, ["Track.x"])).report
    assert_same(output(cli).Track.x, (tracks.eta + tracks.phi) * 3)
    counts = [ak.count(tracks.eta)] if rowwise else ak.num(tracks).to_list()
    assert report["modules"]["m"]["calls"] == sum(-(-n // 12) for n in counts) + 3


def test_a_bounded_number_of_rows(cli):
    tracks = physics(cli, 20).Track
    shapes = ({0: torch.export.Dim.AUTO},)
    entry = model(
        cli, Same(), [["Track.eta"]], ["Track.x"], torch.rand(5, 1), shapes=shapes, max_rows=10
    )
    report = cli.run(linked_job({"m": entry}, ["Track.x"])).report
    assert_same(output(cli).Track.x, tracks.eta)
    assert report["modules"]["m"]["calls"] == -(-ak.count(tracks.eta) // 10)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({}, "is not row-wise: beside other rows"),
        ({"example": torch.rand(8, 2)}, "is not row-wise: beside other rows"),
        ({"example": torch.rand(8, 2), "shapes": ({0: torch.export.Dim.AUTO},)}, "in chunks: mean"),
    ],
)
def test_rows_that_mix_are_not_split(cli, more, message):
    physics(cli, 20)
    entry = model(cli, Centred(), [JET], [["Jet.x", "Jet.y"]], max_rows=8, **more)
    assert message in cli.run(linked_job({"m": entry}), code=4).stderr


@pytest.mark.parametrize(
    ("form", "outputs", "code", "message"),
    [
        (
            {"shape": [1, {"Jet": 2}], "features": "Jet.pt"},
            "y",
            4,
            "more rows of Jet than its 2 slots",
        ),
        (
            {"shape": [1, {"Jet": 20}], "features": "Jet.iso"},
            "y",
            4,
            "a value of Jet.iso is missing",
        ),
        (["met", "Muon.pt[0] / 2"], "y", 4, "of in.parquet: a value of Muon.pt[0] / 2 is missing"),
        ("Muon.jet", "Muon.y", 4, ", which leads to no row of Jet"),
        (
            {"shape": ["Muon", {"Track": 9}], "features": [1]},
            "Muon.y",
            2,
            "Track has no link to Muon",
        ),
        ({"shape": ["Jet", "Muon"], "features": [1]}, "y", 2, "only one collection"),
        ({"shape": ["Jet"], "features": JET}, "y", 2, "must have `features` once"),
        ({"shape": ["Jet"], "features": "Muon.pt"}, "y", 2, "rows of Jet are needed"),
        ({"shape": [{"Jet": 9}], "features": "Jet.q", "pad": 0.5}, "y", 2, "that int64 can hold"),
        ({"shape": "Jet", "features": JET}, "y", 2, "'shape' is a list"),
        ({"featurs": JET}, "y", 2, "did you mean 'features'"),
        ("Jet.pt", "Jets.y", 2, "did you mean 'Jet'"),
        ("Jet.pt", {"shape": [1, {"Jet": 9}], "features": "Jet.y"}, 4, "which is not its `shape`"),
    ],
)
def test_bad_forms(cli, form, outputs, code, message):
    physics(cli, 20)
    assert (
        message
        in cli.run(linked_job({"m": model(cli, Same(), [form], [outputs])}), code=code).stderr
    )
