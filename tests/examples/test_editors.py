"""The JSON Schema of job files, and shell completion."""

import json
import os
import pty
import re
import subprocess

import jsonschema
import pytest
import yaml

from conftest import BUILD, ROOT, Cli

JOB = """\
source: {type: toy, events: 50}
modules:
  double: {type: scale, from: Jet.pt, to: Jet.twice, factor: 2}
  good: {type: select, from: Jet, to: Good, limit: 2}
sinks:
  out: {file: out.parquet, keep: [event], friend: false}
cluster: {cpus: 2}
threads: 1
"""


@pytest.fixture(scope="module")
def validator(tmp_path_factory):
    schema = json.loads(Cli(tmp_path_factory.mktemp("schema"))("schema").stdout)
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


def faults(validator, job):
    return [f"{e.json_path}: {e.message}" for e in validator.iter_errors(job)]


def examples():
    for path in [*ROOT.glob("config/**/*.yaml"), *ROOT.glob("examples/*/*.yaml")]:
        yield path.name, path.read_text()
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for text in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.S):
            yield page.name, text


def as_job(part):
    """Puts what an example shows in its place."""
    if part.keys() <= {"inputs", "outputs"}:
        part = {"net": {"type": "pytorch", "model": "m.pt2", "inputs": [], "outputs": []} | part}
    if all(isinstance(entry, dict) and "type" in entry for entry in part.values()):
        part = part if "source" in part else {"modules": part}
    return {"source": {}} | part


def test_every_example_is_valid(validator):
    found = [(name, faults(validator, as_job(yaml.safe_load(text)))) for name, text in examples()]
    assert len(found) > 20
    assert [item for item in found if item[1]] == []


@pytest.mark.parametrize(
    ("old", "new", "good"),
    [
        ("50", "1e2", True),
        ("50", "1_00", True),
        ("50", "'50'", True),
        ("50", "'${N}'", True),
        ("factor: 2", "factor: -.inf", True),
        ("factor: 2", "factor: 1e-3", True),
        ("factor: 2", "factor: ", True),
        ("false", "True", True),
        ("false", "'Yes'", True),
        ("[event]", "event", True),
        ("threads: 1", "threads: auto", True),
        ("threads: 1", "threads: ${N}", True),
        ("threads: 1", "checkpoint_seconds: never\non_error: skip_file\ndevices: all", True),
        ("out: {", "out: {<<: {when: event > 3}, ", True),
        ("50", "many", False),
        ("50", "-1", False),
        ("50", "1.5", False),
        ("limit: 2", "limit: 0", False),
        ("false", "maybe", False),
        ("[event]", "{a: b}", False),
        ("threads: 1", "threads: all", False),
        ("threads: 1", "backend: gpu", False),
        ("threads", "thread", False),
        ("events", "evnts", False),
        ("events: 50", "files: a.root", False),
        ("type: toy, events: 50", "file: a.root", False),
        ("type: toy", "type: tyo", False),
        ("type: scale", "type: scael", False),
        ("type: scale, ", "", False),
        ("factor", "facter", False),
        ("to: Good, ", "", False),
        ("keep", "kep", False),
        ("cpus", "cores", False),
    ],
)
def test_the_schema_agrees_with_check(cli, validator, old, new, good):
    text = JOB.replace(old, new)
    cli.env["N"] = "2"
    cli("check", cli.write(text), code=0 if good else 2)
    assert validator.is_valid(yaml.safe_load(text)) == good


def test_a_tensor_has_known_keys(validator):
    job = as_job({"inputs": {"x": {"features": ["Jet.pt"], "shape": [1, {"Jet": 4}], "padd": 0}}})
    assert len(faults(validator, job)) == 1
    del job["modules"]["net"]["inputs"]["x"]["padd"]
    assert faults(validator, job) == []


def test_plugins_bring_their_declarations(cli, validator):
    cases = validator.schema["definitions"]["module"]["allOf"]
    (scale,) = (c["then"] for c in cases if c["if"]["properties"]["type"]["const"] == "scale")
    factor = scale["properties"]["factor"]
    assert factor["default"] == 2
    assert factor["description"] in cli("modules", "scale").stdout
    del cli.env["BEAMLET_PLUGIN_PATH"]
    without = jsonschema.Draft7Validator(json.loads(cli("schema").stdout))
    assert not without.is_valid(yaml.safe_load(JOB))
    assert without.is_valid(yaml.safe_load(JOB + "plugins: mine.so"))


def test_bash_completes(cli):
    """Types into an interactive shell, where a function stands in for the finished command."""
    lines = {
        "ru\t": "run",
        "run my\t": "run|my job.yaml",
        "run a.yaml --max-e\t": "run|a.yaml|--max-events",
        "run a.yaml --d\t": "run|a.yaml|--d",
        "check a.yaml --d\t": "check|a.yaml|--dot",
        "submit a.yaml --to s\t": "submit|a.yaml|--to|slurm",
        "run --backend=cu\t": "run|--backend=cuda",
        "run --threads=\t": "run|--threads=auto",
        "run --set a=b my\t": "run|--set|a=b|my job.yaml",
        "run a.yaml --max-events my\t": "run|a.yaml|--max-events|my",
        "merge out.root my\t": "merge|out.root|my job.yaml",
        "modules pyt\t": "modules|pytorch",
        "modules scal\t": "modules|scale",
        "completion z\t": "completion|zsh",
        "--v\t": "--version",
    }
    (cli.folder / "my job.yaml").touch()
    cli.env |= {"PATH": f"{cli.program.parent}:{cli.env['PATH']}", "INPUTRC": os.devnull}
    typed = f". '{BUILD}/share/bash-completion/completions/beamlet'\n"
    typed += 'said() { local IFS="|"; shift; echo "$*" >>said; }\n'
    typed += "".join(f"beamlet {line}\x01said \n" for line in lines) + "exit\n"
    terminal, shell = pty.openpty()
    os.write(terminal, typed.encode())
    subprocess.run(
        ["bash", "--norc", "+o", "history", "-i"],
        stdin=shell,
        cwd=cli.folder,
        env=cli.env | {"HISTFILE": ""},
        capture_output=True,
        start_new_session=True,
        timeout=60,
        check=True,
    )
    os.close(terminal)
    os.close(shell)
    assert (cli.folder / "said").read_text().splitlines() == list(lines.values())


def test_an_unknown_shell_is_refused(cli):
    assert "bash, zsh or fish" in cli("completion", "csh", code=2).stderr
