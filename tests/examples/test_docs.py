"""The examples in the docs work as they stand."""

import json
import re
import subprocess
import sys
from pathlib import Path

import awkward as ak
import numpy as np
import torch
import uproot

from conftest import BUILD, ROOT
from events import output
from models import model_file


def blocks(page, language=r"\w+"):
    return re.findall(rf"```({language})\n(.*?)```", (ROOT / page).read_text(), re.S)


def block(page, language):
    return blocks(page, language)[-1][1]


def test_the_tutorial(cli, root_data):
    events = root_data / "nanoAOD_2015_CMS_Open_Data_ttbar.root"
    (cli.folder / "ttbar.root").symlink_to(events)
    env = cli.env | {
        "PATH": f"{cli.program.parent}:{Path(sys.executable).parent}:{cli.env['PATH']}"
    }
    env["PYTHONPATH"] = str(ROOT / "plugins" / "pytorch" / "python")
    for language, text in blocks("docs/tutorial.md", "python|sh|yaml"):
        if language == "yaml":
            cli.write(text)
        else:
            said = subprocess.check_output(
                [language, "-c", text], cwd=cli.folder, env=env, text=True
            )
    jets = uproot.open(events)["Events"].arrays(["Jet_pt", "Jet_eta", "Jet_phi", "Jet_mass"])
    assert said == f"{ak.sum(jets.Jet_pt > 30)} jets\n"
    x = torch.tensor(np.stack([ak.flatten(column).to_numpy() for column in ak.unzip(jets)], 1))
    x[:, 0].log_()
    expected = torch.export.load(cli.folder / "tagger.pt2").module()(x)[:, 1].detach()
    found = uproot.open(cli.folder / "ttbar_scores.root")["Events"].arrays()
    assert ak.num(found.Jet_p_b).to_list() == ak.num(jets.Jet_pt).to_list()
    np.testing.assert_allclose(ak.flatten(found.Jet_p_b), expected, atol=1e-5)


def test_a_job_from_python_and_from_c(cli, monkeypatch, capsys):
    monkeypatch.chdir(cli.folder)
    names = {}
    exec(block("docs/embedding.md", "python"), names)
    assert capsys.readouterr().out == "500\n"
    passed = output(cli).event.to_list()
    prefix = cli.folder / "installed"
    subprocess.run(
        [Path(sys.executable).with_name("cmake"), "--install", BUILD, "--prefix", prefix],
        check=True,
    )
    cli.write(names["job"])
    Path("main.c").write_text(block("docs/embedding.md", "c"))
    script = block("docs/embedding.md", "sh") + "./main"
    report = subprocess.check_output(["sh", "-ec", script], env=cli.env | {"PREFIX": str(prefix)})
    assert json.loads(report)["events_read"] == 1000
    events = output(cli)
    assert events.event.to_list()[: len(passed)] == passed != []
    assert ak.all(ak.sum(events.Jet.pt > 50, axis=1) >= 2)


def test_links_lead_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        text = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.S)
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = page.parent / (path or page.name)
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_module(cli):
    (cli.folder / "scale.c").write_text(block("docs/modules.md", "c"))
    env = cli.env | {"BEAMLET": str(ROOT)}
    subprocess.run(
        ["sh", "-c", block("docs/modules.md", "sh")], cwd=cli.folder, env=env, check=True
    )
    del cli.env["BEAMLET_PLUGIN_PATH"]
    cli.run(block("docs/modules.md", "yaml"))
    jets = ak.flatten(output(cli).Jet)
    np.testing.assert_allclose(jets.pt_mev, 1000 * jets.pt, rtol=1e-6)


def test_the_readme_job(cli, root_data):
    (cli.folder / "data").mkdir()
    events = root_data / "nanoAOD_2015_CMS_Open_Data_ttbar.root"
    (cli.folder / "data" / "ttbar_1.root").symlink_to(events)
    (cli.folder / "tagger.pt2").symlink_to(model_file("tagger"))
    cli.run(block("README.md", "yaml"))
    jets = uproot.open(events)["Events"].arrays(["Jet_pt", "Jet_eta"])
    found = uproot.open(cli.folder / "scores.root")["Events"].arrays()
    good = (jets.Jet_pt > 25) & (abs(jets.Jet_eta) < 2.4)
    assert found.GoodJet_index.to_list() == ak.local_index(good)[good].to_list()
    np.testing.assert_allclose(ak.flatten(found.GoodJet_p_light + found.GoodJet_p_b), 1, rtol=1e-6)


def test_the_expressions(cli, data):
    (cli.folder / "nano.parquet").symlink_to(data / "nano_dy.parquet")
    cli.run(block("docs/expressions.md", "yaml"))
    events = ak.from_parquet(data / "nano_dy.parquet", columns=["Jet_pt", "Jet_eta"])
    good = events.Jet_pt[(events.Jet_pt > 25) & (abs(events.Jet_eta) < 2.4)]
    np.testing.assert_allclose(output(cli).ht, ak.sum(good, axis=1), rtol=1e-6)
