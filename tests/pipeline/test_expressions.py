"""Expressions, against NumPy, awkward and Python itself."""

import math
import random

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from events import assert_same, define, job, linked_job, output, physics, save

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def check(cli, cases, *args, before=None):
    """Calculates each expression, in a column of the collection that its key starts with."""
    names = {}
    for number, key in enumerate(cases):
        collection, _, text = key.rpartition(": ")
        names[key] = (f"{collection}.x{number}".lstrip("."), text)
    modules = (before or {}) | {"new": {"type": "define", "columns": dict(names.values())}}
    cli.run(linked_job(modules, [name for name, _ in names.values()]), "--overwrite", *args)
    events = output(cli)
    found = {key: events[tuple(name.split("."))] for key, (name, _) in names.items()}
    for key, expected in cases.items():
        assert_same(found[key], expected, key)
    return found


def at(values, index):
    inside = ak.mask(index, (index >= 0) & (index < ak.num(values)))
    return ak.Array(
        [
            [None if i is None else row[i] for i in own]
            for row, own in zip(values.to_list(), inside.to_list(), strict=True)
        ]
    )


def wrapped(angle):
    return (angle + np.pi) % (2 * np.pi) - np.pi


def test_functions(cli, backend):
    jet = physics(cli).Jet
    x, y, q = jet.eta, jet.phi, jet.q
    same = "sqrt exp expm1 log log2 log10 log1p sin cos tan sinh cosh tanh arcsin arccos arctan "
    same += "arcsinh arccosh arctanh abs sign floor ceil trunc isnan isinf isfinite"
    cases = {f"Jet: {name}(Jet.eta)": getattr(np, name)(x) for name in same.split()}
    cases |= {f"Jet: {name}(Jet.q)": getattr(np, name)(q) for name in same.split()}
    for name in ("arctan2", "hypot", "copysign", "minimum", "maximum"):
        cases[f"Jet: {name}(Jet.eta, Jet.phi)"] = getattr(np, name)(x, y)
    erf = ak.unflatten([math.erf(v) for v in ak.flatten(x)], ak.num(x))
    found = check(
        cli,
        cases
        | {
            "Jet: erf(Jet.eta)": erf,
            "Jet: sigmoid(Jet.eta)": 1 / (1 + np.exp(-x)),
            "Jet: round(Jet.pt / 2)": np.rint(jet.pt / 2),
            "Jet: clip(Jet.eta, -1, Jet.mass)": np.minimum(np.maximum(x, -1), jet.mass),
            "Jet: finite(log(Jet.eta), -9)": ak.where(x > 0, np.log(x), -9),
            "Jet: Jet.pt ** 0.5 + Jet.eta ** 2 - 2 ** Jet.q": jet.pt**0.5 + x**2 - 2.0**q,
            "Jet: Jet.eta % 0.7 + Jet.phi // 0.9": x % np.float32(0.7) + y // np.float32(0.9),
            "Jet: delta_phi(Jet.phi, 3)": wrapped(y - 3),
            "Jet: delta_r(Jet.eta, Jet.phi, 1, -2)": np.hypot(x - 1, wrapped(y + 2)),
            "Jet: -1 < Jet.eta <= 1 and not Jet.q in (1, 2)": (abs(x) < 1) & (q != 1) & (q != 2),
            "Jet: Jet.pt if Jet.q else -Jet.pt": ak.where(q != 0, jet.pt, -jet.pt),
            "Jet: int(Jet.eta * 3)": ak.values_astype(x * 3, np.int64),
            "Jet: ~(Jet.q > 0) & (Jet.pt > 9)": (q <= 0) & (jet.pt > 9),
            "Jet: Jet.q / 3": q / 3,
            "Jet: Jet.q\u00a0+\u00a02\u00a0": q + 2,
            "Jet: Jet.q": q,
            "Jet: 2 * pi": x * 0 + 2 * np.pi,
        },
    )
    dtypes = {key: str(ak.flatten(column).type.content) for key, column in found.items()}
    assert dtypes["Jet: delta_phi(Jet.phi, 3)"] == "float32"
    assert dtypes["Jet: Jet.q / 3"] == "float64"
    assert dtypes["Jet: Jet.q"] == "int32"
    assert dtypes["Jet: abs(Jet.q)"] == "int64"


def test_random_integer_expressions_equal_pythons(cli, backend):
    draw = random.Random(1)
    events = physics(cli, 40)
    rows = [{"event": int(e.event), "n": len(e.Jet), "m": len(e.Muon)} for e in events]

    def make(depth):
        if depth == 0:
            return draw.choice(["event", "n", "m", str(draw.randint(0, 9))])
        a, b = make(depth - 1), make(draw.randrange(depth))
        form = draw.choice(
            [
                "{} + {}",
                "{} - {}",
                "{} * {}",
                "{} // 3 - {}",
                "{} % -5 + {}",
                "({}) & ({})",
                "({} ^ {})",
                "(({}) | ({}))",
                "(({}) < ({}))",
                "({} == {})",
                "({} if n > 3 else {})",
                "-{} + {}",
                "(({}) << 2) + {}",
                "(({}) >> 1) * {}",
                "({}) ** 2 - {}",
                "({} > 2 and not {})",
            ]
        )
        return f"({form.format(a, b)})" if "&" in form else form.format(a, b)

    cases = {text: [int(eval(text, row)) for row in rows] for text in (make(3) for _ in range(60))}
    check(cli, cases, before={"counts": define(n="count(Jet)", m="count(Muon)")})


def test_every_dtype_in_every_operator(cli, backend):
    dtypes = [
        "bool",
        "int8",
        "uint8",
        "int16",
        "uint16",
        "int32",
        "uint32",
        "int64",
        "uint64",
        "float16",
        "float32",
        "float64",
    ]
    columns = {f"a_{dtype}": np.array([0, 1, 7, 100, 3]).astype(dtype) for dtype in dtypes}
    columns["b"] = np.array([2, 1, 3, 5, 4], np.int8)
    pq.write_table(pa.table(columns), cli.folder / "in.parquet")
    names = {
        "clip": np.clip,
        "where": np.where,
        "sqrt": np.sqrt,
        "maximum": np.maximum,
        "b": columns["b"],
    }
    names |= {"floor": np.floor, "sign": np.sign, "float64": np.float64}
    forms = [
        "A + b",
        "A - 2",
        "-A * A",
        "A / b",
        "A // b",
        "A % 3",
        "A ** 2",
        "A ** 4",
        "b ** (A % 3)",
        "A < b",
        "A == 7",
        "A >= 1.5",
        "abs(A) * 0.5",
        "clip(A, 2, 9)",
        "where(A, A, b)",
        "where(b > 2, A, 1)",
        "sqrt(A)",
        "floor(A)",
        "sign(A)",
        "maximum(A, A)",
        "float64(A)",
    ]
    cases = {}
    for dtype in dtypes:
        real = dtype.startswith("float")
        wide = columns[f"a_{dtype}"].astype(float if real else int)
        for form in forms + ([] if real else ["A & 5", "A | A", "A ^ b", "A >> b", "A << 2"]):
            cases[form.replace("A", f"a_{dtype}")] = eval(form, names | {"A": wide})
    new = {f"x{i}": text for i, text in enumerate(cases)}
    cli.run(job({"new": {"type": "define", "columns": new}}))
    found = pq.read_table(cli.folder / "out.parquet")
    for name, text in new.items():
        np.testing.assert_allclose(found[name].to_numpy(), cases[text], rtol=1e-6, err_msg=text)


def test_integers_are_exact_and_never_crash(cli, backend):
    big = np.array([0, 1, 2**53 + 1, 2**63 + 5, 2**64 - 1], np.uint64)
    low = np.array([-(2**63), -7, 0, 7, 2**63 - 1])
    zero = np.array([-1, 0, 2, 0, 3])
    save(cli, big=big, low=low, zero=zero)
    wrap = lambda v: (v + 2**63) % 2**64 - 2**63  # noqa: E731
    pairs = list(zip(low.tolist(), zero.tolist(), strict=True))
    cases = {
        "big % 10": big % 10,
        "big // 3": big // 3,
        "big >> 60": big >> 60,
        "big & 0xff == 5": big & 0xFF == 5,
        "big > 9007199254740992": big > 2**53,
        "big == 18446744073709551615": big == 2**64 - 1,
        "low // zero": [wrap(a // b) if b else None for a, b in pairs],
        "low % zero": [a % b if b else None for a, b in pairs],
        "low * 3 + 1": [wrap(a * 3 + 1) for a, _ in pairs],
        "-low": [wrap(-a) for a, _ in pairs],
        "low == -9223372036854775808": low == -(2**63),
        "1 << zero * 70": [0, 1, 0, 1, 0],
        "int(1 / zero)": [-1, None, 0, None, 0],
        "1 // 0": ak.mask(zero, zero > 9),
    }
    columns = {f"x{i}": text for i, text in enumerate(cases)}
    cli.run(job({"new": {"type": "define", "columns": columns}}))
    for name, (text, expected) in zip(columns, cases.items(), strict=True):
        assert output(cli)[name].to_list() == ak.Array(expected).to_list(), text
    failed = cli.run(job({"new": define(x="big - 1")}), "--overwrite", code=4)
    assert "event 3 of in.parquet: big is 9223372036854775813, which does not fit" in failed.stderr


@pytest.mark.parametrize("batch", [1, 7, 1000])
def test_indices_reductions_and_missing_values(cli, backend, batch):
    events = physics(cli)
    jet, muon, track = events.Jet, events.Muon, events.Track
    first = ak.firsts(muon.pt)
    best = ak.argmax(jet.pt, axis=1, keepdims=True)
    whole = ~ak.any(ak.is_none(jet.iso, axis=1), axis=1)
    own = [
        [[t for t in tracks if t["jet"] == j] for j in range(len(jets))]
        for jets, tracks in zip(jet.to_list(), track.to_list(), strict=True)
    ]

    def per_jet(function):
        return [[function(tracks) for tracks in event] for event in own]

    def mass(*objects):
        pt, eta, phi, m = (
            ak.concatenate([ak.values_astype(o[k], float) for o in objects], axis=1)
            for k in ("pt", "eta", "phi", "mass")
        )
        p = [pt * np.cos(phi), pt * np.sin(phi), pt * np.sinh(eta)]
        energy = ak.sum(np.sqrt(sum(c**2 for c in p) + m**2), axis=1)
        return np.sqrt(energy**2 - sum(ak.sum(c, axis=1) ** 2 for c in p))

    two = ", ".join(f"Jet.{k}[{i}]" for i in (0, 1) for k in ("pt", "eta", "phi", "mass"))
    cases = {
        "count(Jet)": ak.num(jet),
        "sum(Jet.pt)": ak.sum(jet.pt, axis=1),
        "sum(Jet.pt > met)": ak.sum(jet.pt > events.met, axis=1),
        "mean(Jet.q)": ak.mean(jet.q, axis=1, mask_identity=True),
        "min(Jet.q)": ak.min(jet.q, axis=1),
        "max(Jet.eta)": ak.max(jet.eta, axis=1),
        "argmin(Jet.pt)": ak.argmin(jet.pt, axis=1),
        "Jet.eta[argmax(Jet.pt)]": ak.firsts(jet.eta[best]),
        "any(Jet.pt > 60)": ak.any(jet.pt > 60, axis=1),
        "all(Jet.pt > 9)": ak.all(jet.pt > 9, axis=1),
        "sum(Jet.iso)": ak.mask(ak.sum(jet.iso, axis=1), whole),
        "max(Jet.iso)": ak.mask(ak.max(jet.iso, axis=1), whole),
        "Muon.pt[0]": first,
        "Muon.pt[-1]": ak.mask(events.met, events.met < 0),
        "Jet.pt[count(Jet) - 1]": ak.firsts(jet.pt[:, -1:]),
        "Muon.pt[0] > 20 or met > 30": (first > 20) | (events.met > 30),
        "not has(Muon.pt[0]) or Muon.pt[0] > 20": ak.fill_none(first > 20, True),
        "has(Muon.pt[0]) and Muon.pt[0] > 20": ak.fill_none(first > 20, False),
        "fill(Muon.pt[0], met)": ak.where(ak.is_none(first), events.met, first),
        "where(met > 30, Muon.pt[0], 0)": ak.where(events.met > 30, first, 0),
        "met if met > 30 else None": ak.mask(events.met, events.met > 30),
        "mass(Jet.pt, Jet.eta, Jet.phi, Jet.mass)": mass(jet),
        f"mass({two})": ak.mask(mass(jet[:, :2]), ak.num(jet) > 1),
        "Jet: Jet.pt / sum(Jet.pt)": jet.pt / ak.sum(jet.pt, axis=1),
        "Jet: fill(Jet.iso, weight)": ak.where(
            ak.is_none(jet.iso, axis=1), events.weight + 0 * jet.pt, jet.iso
        ),
        "Jet: has(Jet.iso)": ~ak.is_none(jet.iso, axis=1),
        "Jet: met": events.met + 0 * jet.pt,
        "Muon: Jet.pt[Muon.jet]": at(jet.pt, muon.jet),
        "Muon: (Jet.iso * 2)[Muon.q]": at(jet.iso * 2, muon.q),
        "Jet: count(Track, per=Track.jet)": per_jet(len),
        "Jet: sum(Track.pt, per=Track.jet)": per_jet(lambda ts: float(sum(t["pt"] for t in ts))),
        "Jet: max(Track.q, per=Track.jet)": per_jet(
            lambda ts: max((t["q"] for t in ts), default=None)
        ),
        "Jet: Track.eta[argmax(Track.pt, per=Track.jet)]": per_jet(
            lambda ts: max(ts, key=lambda t: t["pt"])["eta"] if ts else None
        ),
    }
    check(cli, cases, "--batch-events", batch, "--threads", 2)


def test_arrays_and_odd_names(cli, backend):
    grid = np.arange(5 * 2 * 3, dtype=np.float32).reshape(5, 2, 3)
    cells = ak.unflatten(ak.zip({"grid": grid, "e": np.arange(5.0) + 1}, depth_limit=1), [2, 0, 3])
    save(cli, Cell=cells, pos=grid[:3, 0], **{"odd name": np.arange(3), "a-b": np.ones(3)})
    new = define(Cell__y="log1p(Cell.grid) / Cell.e", Cell__z="Cell.grid[:, 1, 2] + pos[1]",
                 first="Cell.grid[0]", odd="`odd name` + 1", same="a-b")  # fmt: skip
    cli.run(job({"new": new}))
    found = output(cli)
    expected = np.log1p(grid) / (np.arange(5) + 1)[:, None, None]
    np.testing.assert_allclose(ak.flatten(found.Cell.y).to_numpy(), expected, rtol=1e-6)
    assert ak.flatten(found.Cell.z).to_list() == (grid[:, 1, 2] + [1, 1, 13, 13, 13]).tolist()
    assert found.first.to_list() == [grid[0].tolist(), [[None] * 3] * 2, grid[2].tolist()]
    assert found.odd.to_list() == [1, 2, 3]
    assert found.same.to_list() == [1, 1, 1]


def test_a_later_file_may_have_missing_values(cli, backend):
    save(cli, "a.parquet", x=np.arange(2.0))
    save(cli, "b.parquet", x=ak.Array([None, 5.0]))
    cli.run(job({"new": define(y="x + 1", z="fill(x, -1)")}, files="?.parquet"))
    assert output(cli).y.to_list() == [1, 2, None, 6]
    assert output(cli).z.to_list() == [0, 1, -1, 5]


def test_yaml_does_not_split_a_call(cli):
    jet = physics(cli).Jet
    text = """
source: {files: in.parquet}
modules:
  new: {type: define, columns: {Jet.a: atan2(Jet.eta, clip(Jet.phi, 0, 1)), b: 1}}
  best: {type: select, from: Jet, to: Best, sort: [minimum(Jet.q, 0), -Jet.pt]}
sinks: {out: {file: out.parquet}}
"""
    cli.run(text)
    assert_same(output(cli).Jet.a, np.arctan2(jet.eta, np.minimum(np.maximum(jet.phi, 0), 1)))
    failed = cli.run(text.replace("-Jet.pt", "Jet.pt[0]"), "--overwrite", code=2)
    assert "quote any text that has brackets or commas, or use a block list" in failed.stderr
    failed = cli.run(text.replace("sort:", "where: !Jet.q , sort:"), "--overwrite", code=2)
    assert "write `not`" in failed.stderr


BAD = {
    "Jet.pt > 25 and abs(Jet.etaa) < 2": "at character 21 of "
    "`Jet.pt > 25 and abs(>>>Jet.etaa) < 2`: unknown column 'Jet.etaa'; did you mean 'Jet.eta'?",
    "Jet_pt": "did you mean 'Jet.pt'",
    "Jet.pt + Muon.pt": "`Jet.pt >>>+ Muon.pt`: Jet.pt has rows of Jet, but rows of Muon",
    "Jet.pt": "one value per event is needed",
    "sqr(met)": "did you mean 'sqrt'",
    "clip(met, 1)": "clip takes 3 arguments, not 2",
    "(met + 1": "expected ), but found the end",
    "met 1": "expected an operator",
    "met = 1": "equality is ==",
    "met > 1 && met < 2": "write `and`",
    "event > 1 & event < 9": "binds more tightly",
    "met ^ 2": "a power is **",
    "Jet[0].pt": "as in Jet.pt[0]",
    "Jet.pt[:2]": "no slices",
    "Jet.pt[0.5]": "an index is an integer",
    "met[0]": "has no elements",
    "sum(met)": "has one value per event",
    "sum(Jet)": "Jet is a collection",
    "count(Jet.pt > 3)": "count takes a collection",
    "count(Jets)": "did you mean 'Jet'",
    "sum(sum(Track.pt, per=Track.q))": "Track.q is not",
    "sum(Track.pt[Muon.jet])": "Muon.jet holds row numbers of Jet, not of Track",
    "abs(met, per=met)": "no reduction",
    "mass(met, met)": "mass takes pt, eta, phi and mass",
    "1e999": "does not fit",
    "12ab": "12ab is no number",
    "`met": "closing backtick",
    "(" * 100 + "1" + ")" * 100: "may nest 64 deep",
    "+".join(["met"] * 100_000): "may have 2000",
}


def test_errors_point_at_their_place(cli):
    physics(cli, 3)
    for text, message in BAD.items():
        failed = cli.run(linked_job({"new": define(x=text)}), code=2)
        assert "job.yaml:11: new: " in failed.stderr
        assert message in failed.stderr


def test_the_longest_expression_runs(cli, backend):
    events = physics(cli, 3)
    check(cli, {"+".join(["event"] * 1000): events.event * 1000})


def test_real_events(cli, backend, data):
    cli.run(job({"new": define(odd="event % 2", lead="Muon.pt[0]")}, files=data / "ttbar.parquet"))
    assert ak.sum(output(cli).odd) == 97
    assert ak.sum(ak.is_none(output(cli).lead)) == 160
