"""Seeded events for tests, and outputs read back."""

import awkward as ak
import numpy as np

# The first and last events are empty, one has a single row, and one starts at row 33.
COUNTS = [0, 1, 32, 35, 0, 2, 7, 3, 1, 16, 5, 64, 0]


def collection(counts, seed=0, **dtypes):
    """Columns a, b, c and d of float32, and any others of the dtypes given."""
    random = np.random.default_rng(seed)
    rows = int(np.sum(counts))
    columns = {name: random.normal(size=rows).astype(np.float32) for name in "abcd"}
    for name, dtype in dtypes.items():
        limit = 2 if dtype == "bool" else 100
        columns[name] = (random.random(rows) * limit).astype(int if limit == 2 else float)
        columns[name] = columns[name].astype(dtype)
    return ak.unflatten(ak.zip(columns), np.asarray(counts))


def save(cli, name="in.parquet", **fields):
    """Saves events with these fields and an `event` number, and returns them."""
    count = len(next(iter(fields.values())))
    events = ak.zip({"event": np.arange(count), **fields}, depth_limit=1)
    ak.to_parquet(events, cli.folder / name)
    return events


def job(modules=None, keep=None, files="in.parquet"):
    sink = {"file": "out.parquet"} | ({"keep": keep} if keep else {})
    return {"source": {"files": [files]}, "modules": modules or {}, "sinks": {"out": sink}}


def toy_job(events, modules=None, keep=None):
    return job(modules, keep) | {"source": {"type": "toy", "events": events}}


def output(cli):
    return ak.from_parquet(cli.folder / "out.parquet")


def physics(cli, events=120, seed=0):
    """Saves jets, and muons and tracks that link to them, with some values missing."""
    random = np.random.default_rng(seed)

    def objects(mean, **more):
        counts = random.poisson(mean, events) * (random.random(events) > 0.1)
        n = counts.sum()
        columns = {
            "pt": np.round(random.exponential(30, n) + 1).astype(np.float32),  # with ties
            "eta": random.normal(0, 1.5, n).astype(np.float32),
            "phi": random.uniform(-np.pi, np.pi, n).astype(np.float32),
            "mass": random.uniform(0, 10, n).astype(np.float32),
            "q": random.integers(-3, 4, n).astype(np.int32),
            "iso": ak.mask(random.random(n), random.random(n) > 0.1),
        }
        columns |= {
            name: random.integers(-1, most, n).astype(np.int16) for name, most in more.items()
        }
        return ak.unflatten(ak.zip(columns, depth_limit=1), counts)

    return save(
        cli,
        met=random.exponential(40, events).astype(np.float32),
        weight=random.normal(1, 1, events),
        Jet=objects(5),
        Muon=objects(1.2, jet=6),
        Track=objects(25, jet=5),
    )


def linked_job(modules, keep=None):
    """A job on those events."""
    linked = job(modules, keep)
    linked["source"]["links"] = {"Muon.jet": "Jet", "Track.jet": "Jet"}
    return linked


def define(**columns):
    """A module. Two underscores in a name stand for the dot."""
    return {"type": "define", "columns": {k.replace("__", "."): v for k, v in columns.items()}}


def assert_same(found, expected, what="", rtol=2e-5):
    """Equal in their rows and in what is missing, and close in their values."""
    found, expected = ak.Array(found), ak.Array(expected)
    if expected.ndim > 1:
        assert ak.num(found).to_list() == ak.num(expected).to_list(), what
        found, expected = ak.flatten(found), ak.flatten(expected)
    assert ak.is_none(found).to_list() == ak.is_none(expected).to_list(), what
    found, expected = ak.drop_none(found, 0).to_numpy(), ak.drop_none(expected, 0).to_numpy()
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(found, expected, rtol=rtol, atol=rtol / 4, err_msg=what)
    else:
        assert found.tolist() == expected.tolist(), what
