"""The lookup module against NumPy's searchsorted and take, on one thread and a million events.

Each side is timed with its queries in memory and its table loaded and indexed or sorted. NumPy gets
the better of whole arrays and chunks that stay in the cache.
"""

import time

import numpy as np
import pyarrow as pa
import pyarrow.feather

from cases import FOLDER, run_job

EVENTS = 10**6
ROUNDS = 3


def by_key(random, n, n_rows, spread, width=1, ordered=False):
    keys = (
        np.unique(random.integers(0, spread * n_rows, n_rows)) if spread > 1 else np.arange(n_rows)
    )
    values = random.random((len(keys), width), np.float32).squeeze()
    asked = random.choice(keys, n) + (random.random(n) < 0.01)

    def numpy(key):
        rows = np.minimum(np.searchsorted(keys, key), len(keys) - 1)
        return values.take(rows, 0), keys.take(rows) == key

    column = pa.FixedSizeListArray.from_arrays(values.ravel(), width) if width > 1 else values
    queries = {"key": np.sort(asked) if ordered else asked}
    return {"key": keys, "v": column}, queries, {"key": "Hit.key"}, numpy


def by_bins(random, n, *counts):
    edges = [np.sort(random.normal(size=count + 1)) for count in counts]
    cells = np.indices(counts).reshape(len(counts), -1)
    table = {"v": random.random(cells.shape[1], np.float32)}
    for d, cell in enumerate(cells):
        table |= {f"x{d}_low": edges[d][cell], f"x{d}_high": edges[d][cell + 1]}
    queries = {f"x{d}": random.normal(size=n).astype(np.float32) for d in range(len(counts))}

    def numpy(*coordinates):
        rows = np.searchsorted(edges[0][1:-1], coordinates[0], "right")
        for own, x in zip(edges[1:], coordinates[1:], strict=True):
            rows = rows * (len(own) - 1) + np.searchsorted(own[1:-1], x, "right")
        return table["v"].take(rows), None

    return table, queries, {"bins": [f"Hit.{name}" for name in queries], "outside": "clamp"}, numpy


CASES = {
    "100 sparse keys": (by_key, 100, 10**4),
    "100 sparse keys, asked in order": (by_key, 100, 10**4, 1, True),
    "100,000 consecutive keys": (by_key, 10**5, 1),
    "5 million sparse keys": (by_key, 5 * 10**6, 10**4),
    "100,000 embeddings of 32": (by_key, 10**5, 10**4, 32),
    "5 bins": (by_bins, 5),
    "30 bins": (by_bins, 30),
    "10,000 bins": (by_bins, 10**4),
    "40 x 30 bins": (by_bins, 40, 30),
}


def time_numpy(numpy, arrays, chunk):
    start = time.perf_counter()
    for first in range(0, len(arrays[0]), chunk):
        numpy(*(array[first : first + chunk] for array in arrays))
    return time.perf_counter() - start


def check(job, numpy, arrays):
    run_job(
        job | {"sinks": {"out": {"file": "out.arrow", "keep": ["Hit.v"]}}}, "--max-events", 2000
    )
    found = pyarrow.feather.read_table(FOLDER / "out.arrow")["Hit"].combine_chunks().flatten()
    found = found.field("v").to_pylist()
    values, valid = numpy(*(array[: len(found)] for array in arrays))
    assert found == [
        v if valid is None or valid[i] else None for i, v in enumerate(values.tolist())
    ]


def measure(make, *arguments):
    """Seconds for NumPy and for the module, and the number of queries."""
    random = np.random.default_rng(0)
    offsets = np.concatenate([[0], np.cumsum(random.poisson(4, EVENTS))])
    table, queries, parameters, numpy = make(random, offsets[-1], *arguments)
    hits = pa.LargeListArray.from_arrays(offsets, pa.table(queries).to_struct_array().chunk(0))
    FOLDER.mkdir(exist_ok=True)
    for name, columns in {"table": table, "hits": {"Hit": hits}}.items():
        pyarrow.feather.write_feather(pa.table(columns), FOLDER / f"{name}.arrow", "uncompressed")
    module = {"type": "lookup", "table": "table.arrow", "columns": ["Hit.v"]} | parameters
    job = {"source": {"files": ["hits.arrow"]}, "modules": {"lookup": module}}
    arrays = list(queries.values())
    check(job, numpy, arrays)
    job["sinks"] = {"out": {"file": "out.none", "keep": ["Hit.v"]}}
    ours = min(run_job(job, "--threads", 1)["modules"]["lookup"]["seconds"] for _ in range(ROUNDS))
    chunks = [2**14, len(arrays[0])] * (ROUNDS if ours < 0.05 else 1)
    return min(time_numpy(numpy, arrays, chunk) for chunk in chunks), ours, offsets[-1]


def lookups():
    """The header and the rows of a table."""
    rows = []
    for name, case in CASES.items():
        theirs, ours, n = measure(*case)
        cells = [f"{seconds / n * 1e9:.1f}" for seconds in (theirs, ours)]
        rows.append([name, *cells, f"{theirs / ours:.2f}x"])
    return ["lookup, 4 queries an event", "NumPy, ns a query", "Beamlet, ns", "speed-up"], rows
