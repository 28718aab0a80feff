"""Sample tables and copying jobs for the tests of Parquet and Arrow IPC files."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
NUMBERS = ["bool", *INTEGERS, "float16", "float32", "float64"]
both_formats = pytest.mark.parametrize("kind", ["parquet", "arrow"])


def save(path, table, group=None, stream=False, **options):
    """Writes a table with `group` events in each row group or record batch."""
    if path.suffix == ".parquet":
        pq.write_table(table, path, row_group_size=group, **options)
    else:
        new = pa.ipc.new_stream if stream else pa.ipc.new_file
        with new(path, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
            writer.write_table(table, max_chunksize=group)
    return path


def load(path):
    if path.suffix == ".parquet":
        table = pq.ParquetFile(path, page_checksum_verification=True).read()
    else:
        table = pa.ipc.open_file(pa.py_buffer(path.read_bytes())).read_all()
    table.validate(full=True)
    return table


def copy_job(files, keep=None, to="out.arrow"):
    sink = {"file": to, **({"keep": keep} if keep else {})}
    files = files if isinstance(files, list) else [files]
    return {"source": {"files": files}, "sinks": {"out": sink}}


def copy(cli, files, *args, keep=None, to="out.arrow"):
    cli.run(copy_job(files, keep, to), "--overwrite", *args)
    return load(cli.folder / to)


def is_list(kind):
    return pa.types.is_list(kind) or pa.types.is_large_list(kind)


def all_null(value):
    return all(map(all_null, value)) if isinstance(value, list) else value is None


def columns_of(table):
    """The contract's view of a table: each column's name, type and values, from plain Python."""
    found = {}

    def visit(name, kind, values, jagged, joint="_"):
        def each(function):
            if jagged:
                return [[function(value) for value in event] for event in values]
            return [function(value) for value in values]

        if pa.types.is_struct(kind):
            for field in kind:
                members = each(lambda value, key=field.name: value and value[key])
                of_lists = is_list(field.type) and not pa.types.is_struct(field.type.value_type)
                dot = "." if of_lists else joint
                visit(name + dot + field.name, field.type, members, jagged)
        elif is_list(kind):
            bare = "." not in name and not pa.types.is_struct(kind.value_type)
            visit(name + ".value" * bare, kind.value_type, [v or [] for v in values], True, ".")
        else:
            shape = []
            while pa.types.is_fixed_size_list(kind):
                shape.append(kind.list_size)
                kind = kind.value_type
            kind = kind.value_type if pa.types.is_dictionary(kind) else kind
            found[name] = (kind, shape, each(lambda value: None if all_null(value) else value))

    for field, column in zip(table.schema, table.columns, strict=True):
        visit(field.name, field.type, column.to_pylist(), False)
    return found


def jets(n_events, mean=3, seed=0, nullable=False):
    rng = np.random.default_rng(seed)
    offsets = np.concatenate([[0], np.cumsum(rng.poisson(mean, n_events))])
    members = {
        "pt": rng.exponential(40, offsets[-1]).astype("float32"),
        "id": rng.integers(-100, 100, offsets[-1]).astype("int16"),
        "tag": rng.random(offsets[-1]) < 0.5,
    }
    fields = [pa.field(k, pa.from_numpy_dtype(v.dtype), nullable) for k, v in members.items()]
    rows = pa.StructArray.from_arrays(list(members.values()), fields=fields)
    kind = pa.large_list(pa.field("item", rows.type, nullable))
    schema = pa.schema([pa.field("event", pa.uint64(), nullable), pa.field("Jet", kind, nullable)])
    events = np.arange(n_events, dtype="uint64") + np.uint64(2**63 + seed)
    lists = pa.LargeListArray.from_arrays(offsets, rows, type=kind)
    return pa.table([events, lists], schema=schema)


def random_numbers(rng, dtype, count):
    if dtype == "bool":
        return rng.random(count) < 0.5
    if dtype.startswith("float"):
        return rng.normal(0, 100, count).astype(dtype)
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, count, dtype=dtype, endpoint=True)


def random_table(seed, ipc):
    """Any nesting that can be read. Only in IPC can pyarrow write a null that covers elements."""
    rng = np.random.default_rng(seed)

    def column(name, count, covered, in_list=False, depth=0):
        nullable = bool(rng.random() < 0.5)
        mask = rng.random(count) < rng.choice([0, 0.3, 0.3, 1]) * nullable
        kinds = ["number", "number", "array"] + ["struct"] * 2 * (depth < 3)
        kind = rng.choice(kinds + ["list"] * 3 * (not in_list and depth < 2))
        if kind == "array" and np.any(covered) and not ipc:
            kind = "number"
        if kind == "struct":
            # The lists of one struct would need equal counts, so it gets one at most.
            members = [
                column(f"m{m}", count, covered | mask, in_list or m > 0, depth + 1)
                for m in range(rng.integers(1, 4))
            ]
            fields, arrays = zip(*members, strict=True)
            array = pa.StructArray.from_arrays(arrays, fields=fields, mask=pa.array(mask))
        elif kind == "list":
            counts = rng.poisson(rng.choice([0.3, 4]), count) * (ipc | ~(mask | covered))
            offsets = np.concatenate([[0], np.cumsum(counts)])
            field, rows = column("item", int(offsets[-1]), False, True, depth + 1)
            large = rng.random() < 0.5
            make = pa.LargeListArray if large else pa.ListArray
            list_type = (pa.large_list if large else pa.list_)(field)
            array = make.from_arrays(offsets, rows, type=list_type, mask=pa.array(mask))
        else:
            shape = rng.integers(1, 4, rng.integers(1, 4)) if kind == "array" else []
            size = int(np.prod(shape))
            values = random_numbers(rng, rng.choice(NUMBERS), count * size)
            outer = ipc and len(shape) > 0 and rng.random() < 0.5
            array = pa.array(values, mask=None if outer else np.repeat(mask, size))
            if ipc and values.dtype != "float16" and rng.random() < 0.2:
                array = array.dictionary_encode()
            for d, length in reversed(list(enumerate(shape))):
                array_type = pa.list_(pa.field("item", array.type, nullable), length)
                nulls = pa.array(mask) if outer and d == 0 else None
                array = pa.FixedSizeListArray.from_arrays(array, type=array_type, mask=nulls)
        return pa.field(name, array.type, nullable), array

    n_events = int(rng.choice([1, 9, 200, 1200]))
    fields, arrays = zip(*[column(f"c{c}", n_events, False) for c in range(8)], strict=True)
    return pa.table(list(arrays), schema=pa.schema(fields))


def peak_mib(cli, job):
    if b"san.so" in cli.program.read_bytes():
        pytest.skip("sanitizers hold on to freed memory")
    return cli.run(job, "--overwrite", "--threads", 2).report["peak_memory_bytes"] / 2**20
