"""What the tests of ROOT files share: uproot's view of a tree, and Beamlet's of an output."""

import awkward as ak
import numpy as np
import pyarrow as pa
import pytest

from arrow_samples import load

uproot = pytest.importorskip("uproot")
ROOT = pytest.importorskip("ROOT")


def job(files, to="out.arrow", modules=None, source=None, **sink):
    files = files if isinstance(files, list) else [files]
    return {
        "source": {"files": files, **(source or {})},
        "modules": modules or {},
        "sinks": {"out": {"file": to, **sink}},
    }


def essence(array):
    """An Arrow array's counts, shape, type and bits."""
    array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    counts, shape = None, []
    if pa.types.is_list(array.type) or pa.types.is_large_list(array.type):
        counts, array = array.value_lengths().to_pylist(), array.flatten()
    while pa.types.is_fixed_size_list(array.type):
        shape.append(array.type.list_size)
        array = array.flatten()
    return counts, shape, str(array.type), array.to_numpy(zero_copy_only=False).tobytes()


def of_awkward(array):
    if array.ndim == 1:
        return essence(pa.array(array.to_numpy()))
    return essence(ak.to_arrow(array, extensionarray=False))


def in_output(path):
    """The columns of a Parquet or Arrow output, by Beamlet's names."""
    columns = {}
    table = load(path)
    for name, column in zip(table.column_names, table.columns, strict=True):
        if not pa.types.is_large_list(column.type):
            columns[name] = essence(column)
            continue
        lists = column.combine_chunks()
        for field, member in zip(lists.type.value_type, lists.values.flatten(), strict=True):
            members = pa.LargeListArray.from_arrays(lists.offsets, member)
            columns[f"{name}.{field.name}"] = essence(members)
    return columns


def flat(columns):
    """The same by NanoAOD's names."""
    return {name.removesuffix(".value").replace(".", "_"): c for name, c in columns.items()}


def in_tree(path, tree="Events", **options):
    with uproot.open(path) as file:
        arrays = file[tree].arrays(**options)
    return {name: of_awkward(arrays[name]) for name in arrays.fields}


def jets(n_events, seed=0, mean=3):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(mean, n_events)
    members = {
        "pt": rng.exponential(40, counts.sum()).astype("float32").round(1),
        "id": rng.integers(-9, 9, counts.sum()).astype("int16"),
    }
    return {
        "event": np.arange(n_events) + 1000 * seed,
        "Jet": ak.unflatten(ak.zip(members), counts),
    }


def save(path, events, basket=None, others=None, tree="Events", **options):
    """A TTree with `basket` events in each basket, and other small ones."""
    with uproot.recreate(path, **options) as file:
        for name, branches in {tree: events, **(others or {})}.items():
            types = {k: ak.type(ak.Array(v)).content for k, v in branches.items()}
            count = len(next(iter(branches.values())))
            file.mktree(name, types)
            for first in range(0, count, basket or count or 1):
                file[name].extend({k: v[first:][: basket or count] for k, v in branches.items()})
    return path
