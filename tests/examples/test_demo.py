"""The example jobs, run as scripts/demo runs them."""

import os
import subprocess
import sys

import awkward as ak
import numpy as np
import torch

from conftest import ROOT

CONFIG = ROOT / "config"


def script(cli, name):
    env = os.environ | {"PYTHONPATH": str(ROOT / "plugins" / "pytorch" / "python")}
    command = [sys.executable, CONFIG / name]
    return subprocess.run(command, cwd=cli.folder, env=env, check=True, capture_output=True).stdout


def test_the_demo_tags_b_jets(cli):
    cli("run", CONFIG / "toy.yaml")
    script(cli, "train_tagger.py")
    cli("run", CONFIG / "jets.yaml", "--max-events", 5000, "--set", "sinks.scores.keep=Jet")
    area = script(cli, "show_scores.py").split(b"ROC curve:")[1].split()[0]
    assert float(area) > 0.9

    jets = ak.flatten(ak.from_parquet(cli.folder / "scores.parquet").Jet)
    x = np.stack([jets[name].to_numpy() for name in ("pt", "mass", "ip_sig", "sv_mass")], 1)
    expected = torch.export.load(cli.folder / "tagger.pt2").module()(torch.tensor(x))
    np.testing.assert_allclose(jets.p_b, expected[:, 1].detach(), atol=1e-5)
