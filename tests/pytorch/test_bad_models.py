"""A model that cannot be used gives one message, the right exit code, and no output."""

import json
import random
import zipfile

import awkward as ak
import pytest
import torch

from events import COUNTS, collection, job, save
from models import Model, Unruly, model_file, module, rows, scores

FEATURES = ["Jet.a", "Jet.b", "Jet.c", "Jet.d"]
SCORES = [["Jet.p", "Jet.q"]]


@pytest.fixture(autouse=True)
def events(cli):
    save(cli, Jet=collection(COUNTS), Muon=collection(COUNTS))


def run(cli, *args, name="tagger", code=4, **changes):
    return cli.run(job({"net": module(name, [FEATURES], SCORES) | changes}), *args, code=code)


def edited(cli, name, ending, edit):
    """A copy of a model, with the entries of that ending changed, or left out for None."""
    path = cli.folder / "edited.pt2"
    with zipfile.ZipFile(model_file(name)) as old, zipfile.ZipFile(path, "w") as new:
        for entry in old.namelist():
            content = edit(old.read(entry)) if entry.endswith(ending) else old.read(entry)
            if content is not None:
                new.writestr(entry, content)
    return path.name


@pytest.mark.parametrize(
    ("changes", "code", "message"),
    [
        ({"inputs": [FEATURES[:3]]}, 4, "input x has 3 columns, but"),
        ({"inputs": ["Jet.a"]}, 4, "input x has shape [n], but"),
        (
            {"inputs": FEATURES},
            4,
            "has 1 input (x), but the job gives 4; the columns of one tensor",
        ),
        ({"inputs": {"X": FEATURES}}, 2, "has no input 'X'; did you mean 'x'?"),
        ({"inputs": [[*FEATURES[:3], "Jet_d"]]}, 2, "did you mean 'Jet.d'?"),
        ({"inputs": [[*FEATURES[:3], "Muon.d"]]}, 2, "has rows of Muon, but rows of Jet"),
        ({"inputs": [[]]}, 2, "takes a column, or a list of columns"),
        ({"outputs": [["Jet.p", "Jet.q", "Jet.r"]]}, 4, "has shape [n, 2], which is not 3 columns"),
        ({"outputs": [["Jet.p", "Jet.p"]]}, 2, "Jet.p is defined twice"),
        ({"outputs": [["p", "q"]]}, 4, "event 0 of in.parquet"),
        ({"modle": "a.pt2"}, 2, "did you mean 'model'?"),
        ({"model": "absent.pt2"}, 4, "absent.pt2: No such file"),
        ({"model": "in.parquet"}, 4, "is not a .pt2 file"),
        ({"model": "."}, 4, "Is a directory"),
        ({"name": "centred", "rowwise": True}, 4, "cannot be taken as row-wise: mean mixes rows"),
    ],
)
def test_a_model_that_does_not_fit(cli, changes, code, message):
    assert message in run(cli, code=code, **changes).stderr


def test_values_that_do_not_fit(cli):
    rows = ak.zip({"a": [[1.0], [2.0, None]], "n": ak.values_astype([[1], [2, 2**62]], "uint64")})
    save(cli, Jet=ak.with_field(rows, rows.n * 2, "n"))
    said = run(cli, inputs=[["Jet.a"] * 4]).stderr
    assert "net: event 1 of in.parquet: a value of Jet.a is missing" in said
    said = run(cli, name="big", inputs=["Jet.n"], outputs=["Jet.p"]).stderr
    assert f"event 1 of in.parquet: Jet.n is {2**63}, which does not fit in int64" in said
    said = run(cli, name="big", inputs=["Jet.a"], outputs=["Jet.p"]).stderr
    assert "Jet.a is float64, which cannot be converted to int64" in said


def test_files_of_another_kind(cli):
    model = Model(scores)
    path = cli.folder / "other.pt2"
    for write, message in [
        (lambda: torch.save(model.state_dict(), path), "a pickle from torch.save"),
        (lambda: torch.save({}, path, _use_new_zipfile_serialization=False), "it is a pickle"),
        (lambda: path.write_bytes(b"\x08\x08\x12\x07pytorch\x1a\x062.10.0"), "an ONNX file; write"),
        (lambda: path.write_bytes(b"\x02" + bytes(7) + b"{}"), "a safetensors file"),
        (lambda: path.write_bytes(model_file("tagger").read_bytes()[:9000]), "it is truncated"),
        (lambda: torch.export.save(torch.export.export(model, (rows(),)), path), "beamlet compile"),
        (
            lambda: torch.export.save(torch.export.export(Unruly(), (rows(),)), path),
            "training mode",
        ),
    ]:
        write()
        assert message in run(cli, model=path.name).stderr


def in_manifest(change):
    def edit(content):
        manifest = json.loads(content)
        change(manifest)
        return json.dumps(manifest)

    return "manifest.json", edit


def in_code(**changes):
    return in_manifest(lambda manifest: manifest["code"][0].update(changes))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (in_code(cpu_flags=["avx2048"]), "needs avx2048, which this processor lacks"),
        (in_code(torch_version="2.3"), "is for PyTorch 2.3"),
        (in_code(machine="vax"), "is for vax"),
        (in_code(device="cuda"), "it has no code for cpu"),
        (in_manifest(lambda m: m.update(format_version=2)), "format version 2"),
        (in_manifest(lambda m: m.update(guards=["f(L['args'][0].size()[0])"])), "cannot check"),
        # The code then reads the wrong elements, which only the references can show.
        (in_code(layouts=["dense"]), "is not what it was in Python"),
        ((".so", lambda _: None), "lacks the library"),
        ((".so", lambda _: b"text"), "cannot load its code"),
        (("model.json", lambda text: text.replace(b'"major": 8', b'"major": 9')), "version 9"),
    ],
)
def test_code_for_something_else_is_refused(cli, edit, message):
    assert message in run(cli, model=edited(cli, "tagger", *edit)).stderr


def test_a_stock_package_for_another_processor_is_refused(cli):
    def edit(content):
        return json.dumps(json.loads(content) | {"AOTI_CPU_ISA": "AVX2 AVX2048"})

    said = run(cli, model=edited(cli, "stock_centred", "metadata.json", edit)).stderr
    assert "needs AVX2048, which this processor lacks" in said


def test_a_flipped_bit_in_the_code_is_caught(cli):
    content = bytearray(model_file("tagger").read_bytes())
    content[content.index(b"\x7fELF") + 20000] ^= 1
    (cli.folder / "flipped.pt2").write_bytes(content)
    assert "is damaged" in run(cli, model="flipped.pt2").stderr


def test_auto_leaves_a_device_that_the_file_has_no_code_for(cli):
    cli.use("test")
    cli.env["CUDA_VISIBLE_DEVICES"] = ""
    model = edited(cli, "tagger", *in_code(architecture="x86_64"))
    assert "is for x86_64, and this device is" in run(cli, model=model).stderr
    result = run(cli, "--backend", "auto", model=model, code=0)
    assert result.report["modules"]["net"]["backend"] == "cpu"
    assert "net ran on the CPU: " in result.stdout


def mangled(value, chance):
    """JSON with some values replaced by others of the wrong kind."""
    if chance.random() < 0.004:
        return chance.choice([None, -1, 2**62, "x", [], {}, [[]], {"name": "x"}])
    if isinstance(value, dict):
        return {key: mangled(item, chance) for key, item in value.items()}
    return [mangled(item, chance) for item in value] if isinstance(value, list) else value


def test_a_malformed_graph_never_crashes_the_reader(cli):
    chance = random.Random(0)
    codes = set()
    for _ in range(150):
        name = edited(
            cli, "event", ".json", lambda text: json.dumps(mangled(json.loads(text), chance))
        )
        codes.add(cli("inspect", name, code=None).returncode)
    assert codes == {0, 4}
