"""Writing Parquet and Arrow IPC files, read back with pyarrow, awkward and Beamlet itself."""

import json
import resource
import signal
import time
from pathlib import Path

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from arrow_samples import (
    NUMBERS,
    both_formats,
    columns_of,
    copy,
    copy_job,
    jets,
    load,
    peak_mib,
    random_numbers,
    random_table,
    save,
)


def awkward_load(path):
    return (ak.from_parquet if path.suffix == ".parquet" else ak.from_feather)(path)


def toy_job(n_events, to):
    return {"source": {"type": "toy", "events": n_events}, "sinks": {"out": {"file": to}}}


@pytest.mark.parametrize("kind", ["parquet", "arrow", "feather"])
def test_every_type_keeps_its_bits(cli, kind):
    rng = np.random.default_rng(0)
    columns = {dtype: random_numbers(rng, dtype, 5000) for dtype in NUMBERS}
    for dtype, values in columns.items():
        if dtype.startswith("float"):
            values[:4] = [np.nan, -0.0, np.inf, np.finfo(dtype).smallest_subnormal]
        elif dtype != "bool":
            values[:3] = [np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(dtype).min]
    schema = pa.schema(pa.field(name, pa.from_numpy_dtype(name), False) for name in NUMBERS)
    path = save(cli.folder / "in.parquet", pa.table(columns, schema=schema))
    for got in (
        copy(cli, path, to=f"out.{kind}"),
        copy(cli, cli.folder / f"out.{kind}", to="again.arrow"),
    ):
        assert got.schema.equals(schema)
        for dtype, values in columns.items():
            assert got[dtype].to_numpy().tobytes() == values.tobytes()


@both_formats
def test_layout(cli, kind):
    rows = pa.struct([pa.field("pt", pa.float32(), False), ("id", pa.int8())])
    schema = pa.schema(
        [pa.field("run", pa.uint32(), False), ("Jet", pa.list_(pa.field("item", rows, False)))]
    )
    events = [{"run": 1, "Jet": [{"pt": 1.5, "id": None}]}, {"run": 2, "Jet": []}]
    path = save(cli.folder / "in.arrow", pa.Table.from_pylist(events, schema))
    got = copy(cli, path, to=f"out.{kind}")
    jet = pa.field("Jet", pa.large_list(pa.field("item", rows, False)), False)
    assert got.schema.equals(schema.set(1, jet))
    assert got.to_pylist() == events
    array = awkward_load(cli.folder / f"out.{kind}")
    assert str(array.type) == "2 * {run: uint32, Jet: var * {pt: float32, id: ?int8}}"
    assert array.to_list() == events


@both_formats
def test_missing_arrays(cli, kind):
    grid, full = pa.list_(pa.list_(pa.float32(), 3), 2), [[1, 2, 3], [4, 5, 6]]

    def events(missing):
        return [
            {"grid": missing, "Jet": [{"grid": full}, {"grid": missing}]},
            {"grid": full, "Jet": []},
        ]

    schema = pa.schema([("grid", grid), ("Jet", pa.list_(pa.struct([("grid", grid)])))])
    path = save(cli.folder / "in.arrow", pa.Table.from_pylist(events(None), schema))
    expected = events([[None] * 3] * 2 if kind == "parquet" else None)
    assert copy(cli, path, to=f"out.{kind}").to_pylist() == expected
    assert awkward_load(cli.folder / f"out.{kind}").to_list() == expected
    assert copy(cli, cli.folder / f"out.{kind}", to="again.arrow").to_pylist() == events(None)


@pytest.mark.parametrize("seed", range(100, 108))
def test_random_round_trip(cli, seed):
    table = random_table(seed, ipc=True)
    path = save(cli.folder / "in.arrow", table)
    for to in ("a.parquet", "b.feather", "c.parquet"):
        got = copy(cli, path, to=to)
        assert columns_of(got) == columns_of(table)
        path = cli.folder / to
        assert awkward_load(path).to_list() == got.to_pylist()


@both_formats
def test_real_file(cli, data, kind):
    copy(cli, data / "ttbar.parquet", to=f"out.{kind}")
    got = awkward_load(cli.folder / f"out.{kind}")
    expected = ak.from_parquet(data / "ttbar.parquet")
    assert got.type == expected.type
    assert repr(got.to_list()) == repr(expected.to_list())


@both_formats
@pytest.mark.parametrize("n_events", [0, 5])
def test_no_events_or_no_rows(cli, kind, n_events):
    table = jets(n_events, mean=0)
    out = cli.folder / f"out.{kind}"
    assert copy(cli, save(cli.folder / "in.parquet", table), to=out.name).equals(table)
    array = awkward_load(out)
    assert len(array) == n_events and array.Jet.fields == ["pt", "id", "tag"]
    assert copy(cli, out, to="again.arrow").equals(table)


@both_formats
def test_provenance(cli, kind):
    cli.run(toy_job(3, f"out.{kind}"))
    path = cli.folder / f"out.{kind}"
    text = load(path).schema.metadata[b"beamlet"]
    assert isinstance(json.loads(text), dict)
    assert text.decode() in cli("inspect", path).stdout
    if kind == "parquet":
        assert pq.read_metadata(path).metadata[b"beamlet"] == text


def test_parquet_encodings_and_checksums(cli):
    cli.run(toy_job(1000, "out.parquet"))
    path = cli.folder / "out.parquet"
    group = pq.read_metadata(path).row_group(0)
    chunks = {group.column(c).path_in_schema: group.column(c) for c in range(group.num_columns)}
    assert all(c.compression == "ZSTD" and not c.has_dictionary_page for c in chunks.values())
    assert "DELTA_BINARY_PACKED" in chunks["event"].encodings
    chunk = chunks["Jet.list.element.pt"]
    assert "BYTE_STREAM_SPLIT" in chunk.encodings
    content = bytearray(path.read_bytes())
    content[chunk.data_page_offset + chunk.total_compressed_size // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(OSError, match="checksum"):
        load(path)


@both_formats
def test_groups_are_cut_from_the_data_alone(cli, kind):
    table = jets(120_000, mean=20, nullable=True)
    path, out = save(cli.folder / "in.arrow", table), cli.folder / f"out.{kind}"
    contents, groups = [], []
    for threads, batch in [(1, 1000), (4, 1000), (2, 37)]:
        got = copy(cli, path, "--threads", threads, "--batch-events", batch, to=out.name)
        contents.append(out.read_bytes())
        if kind == "parquet":
            groups.append([g["num_rows"] for g in pq.read_metadata(out).to_dict()["row_groups"]])
        else:
            groups.append([len(batch) for batch in got.to_batches()])
    assert contents[0] == contents[1]  # the third names its batch size in the provenance
    assert groups[0] == groups[2] and 1 < len(groups[0]) < 10
    assert got.cast(table.schema).equals(table)


@both_formats
def test_one_huge_event(cli, kind):
    values = pa.array(np.arange(5_000_003, dtype="float32"))
    hits = pa.ListArray.from_arrays([0, 1, 1, 5_000_001, 5_000_003], values)
    got = copy(cli, save(cli.folder / "in.arrow", pa.table({"Hit_x": hits})), to=f"out.{kind}")
    for table in (got, copy(cli, cli.folder / f"out.{kind}", to="again.arrow")):
        rows = table["Hit"].combine_chunks()
        assert rows.offsets.to_pylist() == hits.offsets.to_pylist()
        assert rows.values.field("x").equals(values)


def test_long_columns_with_missing_values(cli):
    rng = np.random.default_rng(0)
    count = 400_000
    gaps = np.repeat(rng.random(count // 100) < 0.3, 100) | (np.arange(count) % 5003 == 0)
    table = pa.table(
        {
            dtype: pa.array(random_numbers(rng, dtype, count), mask=gaps)
            for dtype in ("bool", "int8", "uint16", "float32", "int64")
        }
    )
    assert copy(cli, save(cli.folder / "in.arrow", table), to="out.parquet").equals(table)
    assert copy(cli, cli.folder / "out.parquet").equals(table)


def test_columns_that_share_some_levels_over_several_pages(cli):
    rng = np.random.default_rng(0)
    offsets = np.concatenate([[0], np.cumsum(rng.poisson(2, 150_000))])
    rows = offsets[-1]
    gaps = rng.random(rows) < 0.2
    members = {
        "full": pa.array(random_numbers(rng, "float64", rows)),
        "gaps": pa.array(random_numbers(rng, "int8", rows), mask=gaps),
        "pair": pa.FixedSizeListArray.from_arrays(random_numbers(rng, "bool", 2 * rows), 2),
        "same": pa.array(random_numbers(rng, "float16", rows), mask=gaps),
        "as_many": pa.array(random_numbers(rng, "int32", rows), mask=gaps[::-1]),
    }
    hits = pa.StructArray.from_arrays(list(members.values()), list(members))
    table = pa.table({"Hit": pa.LargeListArray.from_arrays(offsets, hits)})
    got = copy(cli, save(cli.folder / "in.arrow", table), "--threads", 3, to="out.parquet")
    assert got.cast(table.schema).equals(table)


@both_formats
def test_a_column_and_a_collection_of_one_name(cli, kind):
    path = save(cli.folder / "in.arrow", pa.table({"Jet": [1], "Jet_pt": [[1.0]]}))
    assert "both named 'Jet'" in cli.run(copy_job(path, to=f"out.{kind}"), code=6).stderr


@both_formats
@pytest.mark.parametrize("n_events, room", [(200, 0), (200, -1), (150_000, 100_000)])
def test_full_disk(cli, kind, n_events, room):
    job = toy_job(n_events, f"out.{kind}")
    if room < 0:  # only the very end does not fit
        cli.run(job)
        room += (cli.folder / f"out.{kind}").stat().st_size
        (cli.folder / f"out.{kind}").unlink()

    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    message = cli.run(job, code=6, preexec_fn=limit).stderr
    assert f"out.{kind}" in message and "File too large" in message


@both_formats
def test_memory_does_not_grow_with_the_events(cli, kind):
    few, many = (peak_mib(cli, toy_job(n, f"out.{kind}")) for n in (200_000, 1_000_000))
    (cli.folder / f"out.{kind}").unlink()
    assert many < few + 10  # the events grow by 140 MiB


def test_arrow_starts_no_threads(cli):
    table = jets(100_000)
    files = [
        save(cli.folder / "a.parquet", table, 30_000),
        save(cli.folder / "b.arrow", table, 30_000, compression="lz4"),
    ]
    job = copy_job(files)
    job["sinks"]["other"] = {"file": "out.parquet"}
    # Arrow's jemalloc starts an idle one as it is loaded, which only the user can forbid.
    cli.env["JE_ARROW_MALLOC_CONF"] = "background_thread:false"
    process, counts = cli.start(job, "--threads", 1), set()
    while process.poll() is None:
        counts.add(len(list(Path(f"/proc/{process.pid}/task").iterdir())))
        time.sleep(0.002)
    assert process.returncode == 0 and counts == {1}
