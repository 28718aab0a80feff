"""The planner's parts on a device: where they go, and that the side changes no result."""

import random
import re

import awkward as ak
import numpy as np
import pyarrow.parquet as pq
import pytest

from conftest import unsanitized
from events import define, job, linked_job, output, physics, save
from faults import sweep

GOOD = {"type": "select", "from": "Jet", "to": "Good", "where": "Jet.pt > 20"}
TWO = {"type": "filter", "where": "count(Good) >= 2 and met > 10"}


def tensor(of, **more):
    return {"type": "tensor", "of": of, **more}


def crossings(cli, whole, *args):
    """The columns that the plan sends to the device, and those that it brings back."""
    cli.use("test")
    cli.env["CUDA_VISIBLE_DEVICES"] = ""
    plan = cli("check", cli.write(whole), *args).stdout
    lines = [re.search(rf"^  {verb} +(.*)$", plan, re.M) for verb in ("gets", "returns")]
    return [sorted(line[1].split(", ")) if line else [] for line in lines]


def test_auto_opens_no_device_for_cuts_and_expressions(cli):
    physics(cli, 10)
    cli.use("test")
    cli.backend = None
    cli.env["BEAMLET_TEST_FAIL_AT"] = "1"  # which would be noted as `why_cpu`
    report = cli.run(job({"good": GOOD, "two": TWO, "new": define(x="sum(Good.eta)")})).report
    assert [(m["backend"], "why_cpu" in m) for m in report["modules"].values()] == [
        ("cpu", False)
    ] * 3


def test_work_goes_where_its_result_is_used_or_its_data_is(cli):
    physics(cli, 10)
    modules = {
        "good": GOOD,
        "two": TWO,
        "own": define(Good__twice="2 * Good.mass"),
        "net": tensor(["log(Good.pt)", "Good.eta"], to="Good.y"),
        "sums": define(top="max(Good.y)"),
    }
    assert crossings(cli, job(modules, ["event", "top"])) == [["Jet.eta", "Jet.pt"], ["top"]]
    # The host picks what only it needs, along the selection's map.
    assert crossings(cli, job(modules, ["Good.phi", "Good.twice", "top"])) == [
        ["Jet.eta", "Jet.pt"],
        ["Good", "top"],
    ]
    assert crossings(cli, job(modules, ["Good.twice", "top"]), "--backend", "test") == [
        ["Jet.eta", "Jet.mass", "Jet.pt", "met"],
        ["Good.twice", "count(Good) >= 2 and met > 10", "top"],
    ]
    modules["good"] = GOOD | {"backend": "cpu"}
    assert crossings(cli, job(modules, ["top"])) == [["Good.eta", "Good.pt"], ["top"]]


def random_modules(draw):
    """Only exact arithmetic, so that both sides must give the same bits."""
    linked = {"Jet": False, "Muon": True, "Track": True}
    jets, values, modules = ["Jet"], ["met", "event"], {}
    made = {name: [] for name in linked}

    def column(rows):
        return f"{rows}.{draw.choice(['pt', 'eta', 'q', 'iso', *made[rows], *made[rows]])}"

    def of_rows(rows):
        other = draw.choice([name for name in linked if linked[name]])
        forms = [column(rows), f"{column(rows)} - {draw.choice(values)}"]
        if linked[rows]:
            forms += [f"{column(draw.choice(jets))}[{rows}.jet]"] * 2
        elif rows == "Jet":
            forms += [f"{how}({column(other)}, per={other}.jet)" for how in ("sum", "min")]
        return draw.choice(forms)

    def of_event():
        rows = draw.choice(list(linked))
        how = draw.choice(["sum", "max", "argmin", "mean", "[0]", "count"])
        if how == "count":
            return f"count({rows})"
        return f"{column(rows)}[0]" if how == "[0]" else f"{how}({of_rows(rows)})"

    for number in range(8):
        rows, name = draw.choice(list(linked)), f"x{number}"
        kind = draw.choice(["select", "select", "rows", "event", "filter", "host", "device", "pad"])
        when = f"{draw.choice(['event % 3', of_event()])} > 0"
        if kind == "select":
            keys = {"where": f"{of_rows(rows)} > -1", "sort": [of_rows(rows), column(rows)]}
            keys |= {"limit": 3} | ({"per": f"{rows}.jet"} if linked[rows] else {})
            module = {"type": "select", "from": rows, "to": name.upper()}
            module |= {key: value for key, value in keys.items() if draw.random() < 0.6}
            linked[name.upper()], made[name.upper()] = linked[rows], list(made[rows])
            jets += [name.upper()] * (rows in jets)
        elif kind == "event":
            module = define(**{name: of_event()})
            values.append(name)
        elif kind == "filter":
            module = {"type": "filter", "where": f"fill({of_event()}, 1) != 2"}
        elif kind == "pad":
            shape = [draw.choice(jets) if linked[rows] else 1, "features", {rows: 50}]
            features = [f"fill({of_rows(rows)}, 7)" for _ in range(2)]
            form = {"shape": shape, "features": features, "pad": draw.choice([-1, "wrap"])}
            module = tensor(form, to=name if shape[0] == 1 else f"{shape[0]}.{name}")
        else:
            module = {
                "rows": define(**{f"{rows}.{name}": of_rows(rows)}),
                "host": {"type": "scale", "from": f"{rows}.pt", "to": f"{rows}.{name}"},
                "device": tensor(f"fill({of_rows(rows)}, 0)", to=f"{rows}.{name}"),
            }[kind]
            made[rows].append(name)
        if kind != "host" and draw.random() < 0.25:
            module["when"] = when
        modules[f"m{number}"] = module
    return modules


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(n, marks=unsanitized) for n in range(2, 8))])
def test_random_jobs_give_the_same_on_any_mix_of_sides(cli, seed):
    draw = random.Random(seed)
    physics(cli, 40, seed)
    whole = linked_job(random_modules(draw))
    whole["sinks"]["out"]["friend"] = draw.random() < 0.3
    args = "--overwrite", "--batch-events", draw.choice([3, 17, 100]), "--threads", 2
    flow = cli.run(whole, *args).report["cutflow"]
    expected = pq.read_table(cli.folder / "out.parquet").to_pylist()
    cli.use("test")
    cli.env |= {"CUDA_VISIBLE_DEVICES": "", "BEAMLET_TEST_DEVICES": "2"}
    for cli.backend in "test", "auto":
        assert cli.run(whole, *args).report["cutflow"] == flow
        assert pq.read_table(cli.folder / "out.parquet").to_pylist() == expected
        for module in whole["modules"].values():
            if module["type"] != "scale":
                module["backend"] = draw.choice(["cpu", "test", "auto"])


def every_part():
    best = {"type": "select", "from": "Track", "to": "Best", "per": "Track.jet"}
    modules = {
        "best": best | {"where": "Track.iso > 0.1", "sort": "-Track.pt", "limit": 2},
        "some": {"type": "filter", "where": "count(Best) > 1"},
        "new": define(Jet__top="max(Best.eta, per=Best.jet)"),
        "use": tensor({"shape": ["Jet", {"Best": 2}], "features": ["Best.q"]}, to="Jet.q2"),
    }
    return linked_job(modules, ["event", "Jet.top", "Jet.q2"])


def test_a_batch_that_starts_over_for_want_of_memory_gives_the_same(cli):
    physics(cli, 200)
    whole = every_part() | {"batch_events": 20, "threads": 3}
    whole["modules"]["use"] = define(Jet__q2="sum(Best.q, per=Best.jet)")  # with no side effect
    flow, expected = cli.run(whole).report["cutflow"], output(cli).to_list()
    cli.use("test")
    cli.env["BEAMLET_TEST_MEMORY"] = "200000"
    report = cli.run(whole, "--overwrite").report
    assert report["devices"][0]["out_of_memory"] > 0
    assert (report["cutflow"], output(cli).to_list()) == (flow, expected)


@unsanitized
def test_any_failure_of_the_device_ends_the_job_cleanly(cli):
    physics(cli, 3)
    cli.run(every_part())
    cli.use("test")
    messages, found = sweep(cli, every_part() | {"batch_events": 3, "threads": 1})
    assert found.to_list() == output(cli).to_list()
    assert sum("kernel" in message for message in messages) > 20


def test_one_huge_event_among_empty_ones(cli, backend):
    counts = [0, 0, 40_000, 3, 0]
    draw = np.random.default_rng(0)
    key, jet = draw.integers(0, 999, sum(counts)), draw.integers(-1, 3, sum(counts))
    events = save(
        cli,
        Track=ak.unflatten(ak.zip({"key": key, "jet": jet}), counts),
        Jet=ak.unflatten(ak.zip({"pt": np.ones(5)}), [0, 1, 2, 2, 0]),
    )
    best = {"type": "select", "from": "Track", "to": "Best", "where": "Track.key % 3 > 0"}
    best |= {"per": "Track.jet", "sort": "Track.key", "limit": 5000}
    whole = job({"best": best, "new": define(Jet__sum="sum(Track.key, per=Track.jet)")})
    whole["source"]["links"] = {"Track.jet": "Jet"}
    cli.run(whole, "--batch-events", 2)
    key, jet = events.Track.key[2].to_numpy(), events.Track.jet[2].to_numpy()
    order = np.argsort(key, kind="stable")
    kept = [order[(key[order] % 3 > 0) & (jet[order] == j)][:5000] for j in (0, 1)]
    assert output(cli).Best.index[2].to_list() == np.concatenate(kept).tolist()
    assert output(cli).Jet.sum[2].to_list() == [key[jet == j].sum() for j in (0, 1)]


@pytest.mark.parametrize(
    ("form", "message"),
    [
        (["Track.x[2]"], "event 5 of in.parquet: a value of Track.x[2] is missing"),
        (["Track.x + Track.gap"], "event 6 of in.parquet: a value of Track.x + Track.gap is"),
        (
            {"shape": ["Jet", {"Track": 3}], "features": ["2 * Track.gap"]},
            "event 6 of in.parquet: a value of 2 * Track.gap is missing",
        ),
        (
            {"shape": ["Jet", {"Track": 2}], "features": ["Track.x"]},
            "event 4 of in.parquet: a row of Jet has more rows of Track than its 2 slots",
        ),
        (
            {"shape": ["Track"], "features": ["Track.jet"], "dtype": "int64"},
            "event 7 of in.parquet: Track.jet is -4, which leads to no row of Jet",
        ),
        (
            {"shape": ["Track"], "features": ["Track.gap"], "dtype": "int64"},
            "event 6 of in.parquet: a value of Track.gap is missing",
        ),
        (
            {"shape": ["Track"], "features": ["Track.x - 130"], "dtype": "int8"},
            "event 7 of in.parquet: Track.x - 130 is -139, which does not fit in int8",
        ),
    ],
)
def test_a_failed_check_names_its_event(cli, backend, form, message):
    x = [[2, 3, 4]] * 5 + [[2, 3], [2, 3, 4], [2, 3, -9]]
    jet = [[0, 0, 1]] * 4 + [[1, 1, 1], [0, 1], [0, 1, 0], [0, -4, 1]]
    gap = [[0, 1, 0]] * 5 + [[0, 1], [0, None, 1], [0, 1, 0]]
    save(
        cli,
        Track=ak.zip({"x": x, "jet": jet, "gap": gap}),
        Jet=ak.zip({"pt": [[1.0, 2.0]] * 8}),
    )
    modules = {"late": {"type": "filter", "where": "event > 1"}, "net": tensor(form)}
    if isinstance(form, dict) and form["shape"][0] == "Jet":
        form["per"] = "Track.jet"
    whole = job(modules, ["event"])
    whole["source"]["links"] = {"Track.jet": "Jet", "Track.gap": "Jet"}
    assert f"net: {message}" in cli.run(whole, code=4).stderr
