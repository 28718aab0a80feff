"""The job file and the command line."""

import json

import pyarrow.parquet as pq
import pytest

from conftest import BUILD
from events import output

JOB = """\
source:
  type: toy
  events: 50
modules:
  double:
    type: scale
    from: Jet.pt
    to: Jet.twice
sinks:
  out:
    file: out.parquet
    keep: [event, Jet.pt, Jet.tw*]
"""


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("from:", "form:", 7, "unknown key 'form'; did you mean 'from'?"),
        ("from: Jet.pt", "from: Jet_pt", 7, "unknown column 'Jet_pt'; did you mean 'Jet.pt'?"),
        ("type: scale", "type: scael", 6, "did you mean 'scale'?"),
        ("type: toy", "type: tyo", 2, "did you mean 'toy'?"),
        ("sinks:", "sink:", 9, "did you mean 'sinks'?"),
        ("events: 50", "events: many", 3, "'events' takes a whole number, 0 or more, not 'many'"),
        ("events: 50", "events: [50]", 3, "not a list"),
        (
            "events: 50",
            "events: 50\n  events: 60",
            4,
            "duplicate key 'events', first at job.yaml:3",
        ),
        ("to: Jet.twice", "to: Jet.eta", 8, "column Jet.eta is defined twice"),
        ("to: Jet.twice", "to: Jets.twice", 8, "unknown collection 'Jets'"),
        ("to: Jet.twice", "to: twice", 8, "must belong to one collection"),
        ("    to: Jet.twice\n", "", 5, "'to' is required"),
        ("Jet.tw*", "Jet.thrice", 12, "'Jet.thrice' in keep matches no column; did you mean"),
        ("Jet.tw*", "Jet.pt[0]", 12, "quote any text that has brackets"),
        ("Jet.tw*", "*", 12, "quote a pattern that starts with *"),
        ("  events", "\tevents", 3, "invalid YAML"),
        ("  events", "\xa0\xa0events", 3, "indented with no-break spaces"),
        ("type: scale", "type:\xa0scale", 7, "a plain space follows the colon"),
        ("type: toy\n  events: 50", "type:toy", 1, "a plain space must follow each colon"),
        ("events: 50", "events: 1,000", 3, "not '1,000'"),
        ("out.parquet", "out.csv", 11, "this build knows"),
        ("out.parquet", "${BEAMLET_UNSET}.parquet", 11, "BEAMLET_UNSET is not set"),
        ("modules:", "threads: 0\nmodules:", 4, "'threads' takes auto or a whole number"),
    ],
)
def test_mistakes_name_their_line(cli, old, new, line, message):
    result = cli.run(JOB.replace(old, new), code=2)
    assert f"job.yaml:{line}: " in result.stderr
    assert message in result.stderr


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + JOB.replace("\n", "\r\n").encode(),
        JOB.encode("utf-16"),
        JOB.replace("\n", "\r")
        .replace("50", "5_0")
        .replace("Jet.pt\r", "Jet.pt # über\r")
        .encode(),
        JOB.replace("out.parquet", ">\n      out.parquet").encode(),
        ("---\n" + JOB.replace("50", "5e1") + "...\n").encode(),
    ],
)
def test_files_as_editors_save_them(cli, saved):
    cli.run(JOB)
    expected = output(cli).tolist()
    (cli.folder / "other.yaml").write_bytes(saved)
    cli("run", "other.yaml", "--overwrite")
    assert output(cli).tolist() == expected


def test_a_job_as_people_write_it(cli):
    cli.run(JOB)
    expected = output(cli).event.tolist()
    cli.env["HOME"] = str(home := cli.folder / "Zoë [old]")
    home.mkdir()
    for name in ("A 1.PARQUET", "b.Parquet", "ç.parquet"):
        (home / name).write_bytes((cli.folder / "out.parquet").read_bytes())
    (home / "list.txt").write_bytes("~/b.Parquet\rZoë [old]/ç.parquet\r".encode())
    cli.run("""\
source: {files: ~/A 1.PARQUET, files_from: ~/list.txt}
batch_events: 100_000
sinks:
  all: &sink {file: ~/Tout à fait.PARQUET, keep: event, when: event > 1e5, friend: True}
  none: {friend: FALSE, <<: *sink, file: none.parquet}
""")
    found = pq.read_table(home / "Tout à fait.PARQUET").to_pydict()
    assert found == {"event": expected * 3, "passed": [False] * 150}
    assert pq.read_table(cli.folder / "none.parquet").to_pydict() == {"event": []}


def test_set_and_variables_reach_the_job_and_its_provenance(cli):
    cli.env["FACTOR"] = "3"
    sets = ["--set", "modules.double.factor=${FACTOR}", "--set", "source.events=7"]
    cli.run(JOB.replace("50", "${BEAMLET_UNSET}"), *sets)
    events = output(cli)
    assert len(events) == 7
    assert events.Jet.twice.tolist() == (events.Jet.pt * 3).tolist()
    provenance = json.loads(pq.read_schema(cli.folder / "out.parquet").metadata[b"beamlet"])
    assert provenance["format_version"] == 1
    assert provenance["job"]["modules"]["double"]["factor"] == "3"
    assert cli("--version").stdout == f"beamlet {provenance['beamlet_version']}\n"


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["rnu", "job.yaml"], "did you mean 'run'?"),
        (["run"], "run needs a job file"),
        (["run", "absent.yaml"], "absent.yaml: No such file"),
        (["run", "job.yaml", "--treads", "2"], "did you mean '--threads'?"),
        (["run", "job.yaml", "--max-events", "-1"], "--max-events takes a whole number"),
        (["run", "job.yaml", "--backend", "gpu"], "unknown backend 'gpu'"),
        (["run", "job.yaml", "--set", "modules.double.facter=1"], "did you mean 'factor'?"),
        (["run", "job.yaml", "--set", "sinks=null"], "no sinks"),
        (["modules", "scal"], "did you mean 'scale'?"),
    ],
)
def test_wrong_commands(cli, args, message):
    cli.write(JOB)
    assert message in cli(*args, code=2).stderr


def test_modules_are_listed_from_their_declarations(cli):
    assert all(name in cli("modules").stdout for name in ("pytorch", "scale", "toy"))
    assert "(a number; default 2)" in cli("modules", "scale").stdout
    assert "--batch-events" in cli("--help").stdout


def test_check_prints_the_plan_and_writes_nothing(cli):
    name = cli.write(JOB.replace("double:", "'a \"b\"':"))
    plan = cli("check", name).stdout
    assert "reads      event, Jet.pt\n" in plan
    assert "makes      Jet.twice" in plan
    graph = cli("check", name, "--dot").stdout
    assert 'n1 [label="a \\"b\\"\\nscale on cpu\\n"]' in graph
    assert 'n1 -> n2 [label="Jet.twice\\n"]' in graph
    assert [path.name for path in cli.folder.iterdir()] == [name]


def test_plugins_come_only_from_where_they_are_asked_for(cli):
    (cli.folder / "mine.so").symlink_to(BUILD / "tests" / "modules" / "test_modules.so")
    cli.env["BEAMLET_PLUGIN_PATH"] = ":"
    assert "unknown module type 'scale'" in cli.run(JOB, code=2).stderr
    assert cli.run(JOB + "plugins: [mine.so]").report["modules"]["double"]["calls"] == 50


def test_a_plugin_of_another_version_is_refused(cli):
    result = cli.run(JOB + f"plugins: ['{BUILD}/tests/future.so']", code=4)
    assert "interface version 999, but this Beamlet has version" in result.stderr
