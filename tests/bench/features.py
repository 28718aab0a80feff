"""Features, cuts and padded tensors, against awkward and NumPy on the same million events."""

import os
import time

import awkward as ak
import numpy as np
import pyarrow as pa

from cases import FOLDER, TOOLS, run_job

EVENTS = 1_000_000
CHECKED = 2000
SLOTS = 32


def make_events():
    """Uncompressed, so that reading costs Beamlet no more than a copy."""
    path = FOLDER / "features.arrow"
    if not path.exists():
        FOLDER.mkdir(exist_ok=True)
        random = np.random.default_rng(0)

        def particles(counts, **more):
            n = counts.sum()
            columns = {"pt": random.exponential(30, n) + 1, "eta": random.normal(0, 1.8, n)}
            columns |= {"phi": random.uniform(-np.pi, np.pi, n), "mass": random.uniform(0, 9, n)}
            columns = {name: values.astype(np.float32) for name, values in columns.items()}
            return ak.unflatten(ak.zip(columns | more), counts)

        def some(count):
            jets, fat = random.poisson(6, count), random.poisson(2, count)
            sizes = ak.unflatten(np.minimum(random.poisson(18, fat.sum()), SLOTS), fat)
            parents = np.repeat(
                ak.flatten(ak.local_index(sizes)).to_numpy(), ak.flatten(sizes).to_numpy()
            )
            fields = {
                "met": random.exponential(40, count).astype(np.float32),
                "Jet": particles(jets),
                "Muon": particles(random.poisson(1, count)),
                "Fat": particles(fat, size=ak.flatten(sizes)),
                "Cand": particles(ak.sum(sizes, axis=1).to_numpy(), jet=parents.astype(np.int32)),
            }
            return ak.to_arrow_table(ak.zip(fields, depth_limit=1), extensionarray=False)

        table = pa.concat_tables(some(EVENTS // 50) for _ in range(50))
        with pa.ipc.new_file(path, table.schema) as writer:
            writer.write_table(table)
    return path, ak.from_arrow(pa.ipc.open_file(pa.memory_map(str(path))).read_all())


def wrapped(angle):
    return (angle + np.pi) % (2 * np.pi) - np.pi


def cuts(events):
    jets = events.Jet[(events.Jet.pt > 25) & (abs(events.Jet.eta) < 2.4)]
    kept = (ak.num(jets) >= 2) & (events.met > 10)
    jets = jets[kept]
    features = {"a": np.log(jets.pt), "b": abs(jets.eta), "c": jets.pt * np.cos(jets.phi)}
    return {"Good": ak.zip(features | {"d": jets.pt / ak.sum(jets.pt, axis=1)})}


CUTS = {
    "good": {
        "type": "select",
        "from": "Jet",
        "to": "Good",
        "where": "Jet.pt > 25 and abs(Jet.eta) < 2.4",
    },
    "kept": {"type": "filter", "where": "count(Good) >= 2 and met > 10"},
    "new": {
        "type": "define",
        "columns": {
            "Good.a": "log(Good.pt)",
            "Good.b": "abs(Good.eta)",
            "Good.c": "Good.pt * cos(Good.phi)",
            "Good.d": "Good.pt / sum(Good.pt)",
        },
    },
}


def arithmetic(events):
    """On flat arrays, which is NumPy at its best."""
    pt, eta, mass = (ak.flatten(events.Jet[k]).to_numpy() for k in ("pt", "eta", "mass"))
    features = {
        "a": (np.log(pt) - 3) * 0.7,
        "b": np.clip(mass / pt, 0, 1),
        "c": np.sqrt((pt * np.cosh(eta)) ** 2 + mass**2),
        "d": np.where(abs(eta) < 2.4, pt, 0),
    }
    return {"Jet": ak.unflatten(ak.zip(features), ak.num(events.Jet))}


ARITHMETIC = {
    "new": {
        "type": "define",
        "columns": {
            "Jet.a": "(log(Jet.pt) - 3) * 0.7",
            "Jet.b": "clip(Jet.mass / Jet.pt, 0, 1)",
            "Jet.c": "sqrt((Jet.pt * cosh(Jet.eta)) ** 2 + Jet.mass ** 2)",
            "Jet.d": "where(abs(Jet.eta) < 2.4, Jet.pt, 0)",
        },
    }
}


def leading(events):
    events = events[ak.num(events.Jet) >= 2]
    jets = events.Jet[ak.argsort(events.Jet.pt, ascending=False)]
    a, b = jets[:, 0], jets[:, 1]
    return {
        "a": np.hypot(a.eta - b.eta, wrapped(a.phi - b.phi)),
        "b": ak.fill_none(ak.firsts(events.Muon.pt), 0),
        "c": ak.sum(events.Jet.pt, axis=1),
        "d": ak.max(abs(events.Jet.eta), axis=1),
    }


LEADING = {
    "kept": {"type": "filter", "where": "count(Jet) >= 2"},
    "lead": {"type": "select", "from": "Jet", "to": "Lead", "sort": "-Jet.pt", "limit": 2},
    "new": {
        "type": "define",
        "columns": {
            "a": "delta_r(Lead.eta[0], Lead.phi[0], Lead.eta[1], Lead.phi[1])",
            "b": "fill(Muon.pt[0], 0)",
            "c": "sum(Jet.pt)",
            "d": "max(abs(Jet.eta))",
        },
    },
}


def stack_padded(*features):
    return np.stack(
        [ak.fill_none(ak.pad_none(f, SLOTS, clip=True), 0).to_numpy() for f in features], 1
    )


def by_jet(events):
    """The peer is given each jet's number of constituents, while Beamlet follows their links."""
    return ak.unflatten(ak.flatten(events.Cand), ak.flatten(events.Fat["size"]))


def padding(events):
    cands = by_jet(events)
    return {"x": stack_padded(cands.pt, cands.eta, cands.phi, cands.mass)}


def tensor(rows, features):
    return {
        "type": "tensor",
        "of": {"shape": ["Fat", "features", {rows: SLOTS}], "features": features},
    }


PADDING = {"x": tensor("Cand", ["Cand.pt", "Cand.eta", "Cand.phi", "Cand.mass"])}


def constituents(events):
    cands, jets = by_jet(events), ak.flatten(events.Fat)
    cands = cands[ak.argsort(cands.pt, ascending=False)]
    return {
        "x": stack_padded(
            np.log(cands.pt / jets.pt), cands.eta - jets.eta, wrapped(cands.phi - jets.phi)
        )
    }


CONSTITUENTS = {
    "sorted": {"type": "select", "from": "Cand", "to": "C", "per": "Cand.jet", "sort": "-Cand.pt"},
    "x": tensor(
        "C",
        ["log(C.pt / Fat.pt[C.jet])", "C.eta - Fat.eta[C.jet]", "delta_phi(C.phi, Fat.phi[C.jet])"],
    ),
}

CASES = {
    "cuts, then jet features": (cuts, CUTS),
    "arithmetic on flat columns": (arithmetic, ARITHMETIC),
    "sorted jets, event features": (leading, LEADING),
    "padded constituents": (padding, PADDING),
    "the same, sorted and relative to the jet": (constituents, CONSTITUENTS),
}


def job_for(path, modules, file):
    keep = list(modules["new"]["columns"]) if "new" in modules else ["met"]
    if file != "out.none" and "x" in modules:
        modules, keep = modules | {"x": modules["x"] | {"to": "Fat.x"}}, ["Fat.x"]
    source = {"files": [str(path)], "links": {"Cand.jet": "Fat"}}
    return {"source": source, "modules": modules, "sinks": {"out": {"file": file, "keep": keep}}}


def check(path, events, peer, modules):
    run_job(job_for(path, modules, "out.arrow"), "--max-events", CHECKED)
    found = ak.from_feather(FOLDER / "out.arrow")
    for name, expected in peer(events[:CHECKED]).items():
        ours = found.Fat.x if name == "x" else found[name]
        np.testing.assert_allclose(ak.ravel(ours), ak.ravel(expected), rtol=1e-5, atol=1e-5)


def time_peer(peer, chunks):
    start = time.perf_counter()
    for chunk in chunks:
        peer(chunk)
    return time.perf_counter() - start


def features():
    """The table's header and rows. The peer gets the better of two sizes of chunk."""
    os.environ["BEAMLET_PLUGIN_PATH"] = str(TOOLS / "modules")
    path, events = make_events()
    chunkings = [
        [ak.to_packed(events[i : i + n]) for i in range(0, EVENTS, n)] for n in (20_000, 100_000)
    ]
    rows = []
    for name, (peer, modules) in CASES.items():
        check(path, events, peer, modules)
        theirs = min(time_peer(peer, chunks) for chunks in chunkings)
        job = job_for(path, modules, "out.none")
        ours = min(run_job(job, "--threads", 1)["loop_seconds"] for _ in range(3))
        rows.append([name, f"{theirs * 1e3:.0f}", f"{ours * 1e3:.0f}", f"{theirs / ours:.1f}x"])
    return ["a million events, 1 thread", "awkward and NumPy, ms", "Beamlet, ms", "speed-up"], rows
