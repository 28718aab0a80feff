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
