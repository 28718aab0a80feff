"""Reading Parquet and Arrow IPC files, compared with what pyarrow and awkward read."""

import base64
import json
import os
import random
import struct
import subprocess
from itertools import pairwise

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from arrow_samples import (
    both_formats,
    columns_of,
    copy,
    copy_job,
    is_list,
    jets,
    peak_mib,
    random_table,
    save,
)

PARQUET_CODECS = ["none", "snappy", "gzip", "brotli", "lz4", "zstd"]


def refusal(cli, files, *args, keep=None):
    return cli.run(copy_job(files, keep, "refused.arrow"), *args, code=3).stderr


def described(cli, path):
    """What `beamlet inspect` says of each column."""
    lines = cli("inspect", path, "--all").stdout.split("\nprovenance\n")[0].splitlines()
    return dict(line.split(None, 1) for line in lines if line.startswith("  "))


def with_arrow_schema(path, table, schema):
    """A Parquet file whose Arrow schema pyarrow would not write for these values."""
    with pq.ParquetWriter(path, table.schema, store_schema=False) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({"ARROW:schema": base64.b64encode(schema.serialize())})
    return path


def test_inspect(cli):
    table = jets(50, nullable=True)
    for name in [f"HLT_{i}" for i in range(90)] + [f"met_{i}" for i in range(20)]:
        table = table.append_column(name, [np.zeros(50, bool)])
    path = save(cli.folder / "in.parquet", table.append_column("text", [["a"] * 50]))
    rows = sum(map(len, table["Jet"].to_pylist()))
    text = cli("inspect", path).stdout
    assert f"Jet: {rows} rows" in text and "HLT_* (90 columns)" in text and " met_19" in text
    assert len(text.splitlines()) < 25 and len(described(cli, path)) == 115
    said = json.loads(cli("inspect", path, "--json").stdout)
    assert (said["events"], said["collections"]) == (50, {"Jet": {"rows": rows}})
    assert len(said["columns"]) == 115 and said["provenance"] is None
    pt = {"name": "Jet.pt", "collection": "Jet", "dtype": "float32", "shape": [], "nullable": True}
    assert said["columns"][1] == pt and "string" in said["columns"][-1]["unreadable"]
    assert "for inspect only" in cli("run", "job.yaml", "--all", code=2).stderr
    assert "does not take --threads" in cli("inspect", path, "--threads", 1, code=2).stderr


@pytest.mark.parametrize("name", ["ttbar.parquet", "ttbar.feather"])
def test_real_collections(cli, data, name):
    events = (ak.from_parquet if name.endswith("parquet") else ak.from_feather)(data / name)
    expected = columns_of(ak.to_arrow_table(events, extensionarray=False))
    assert len(expected) == 156
    # As text, NaN equals itself.
    assert repr(columns_of(copy(cli, data / name))) == repr(expected)
    some = columns_of(copy(cli, data / name, keep=["Muon.eta", "run", "Jet.pt"]))
    assert some == {key: expected[key] for key in ["Muon.eta", "run", "Jet.pt"]}


@pytest.mark.parametrize("name", ["nano_dy.parquet", "nano_dy.extensionarray.parquet"])
def test_real_list_per_branch(cli, data, name):
    expected = pq.ParquetFile(data / name).read()
    got = copy(cli, data / name)
    assert got.num_rows == 40
    flat = {}
    for key, (kind, _, values) in columns_of(got).items():
        flat[key.removesuffix(".value").replace(".", "_")] = (kind, values)
    assert sorted(flat) == sorted(expected.column_names)
    for key, (kind, values) in flat.items():
        stored = getattr(expected[key].type, "storage_type", expected[key].type)
        stored = stored.value_type if is_list(stored) else stored
        assert kind == getattr(stored, "storage_type", stored)
        assert repr(values) == repr(expected[key].to_pylist())
    assert {"Jet", "PSWeight", "MET_pt"} <= set(got.column_names)


@both_formats
@pytest.mark.parametrize("seed", range(12))
def test_random_schemas(cli, kind, seed):
    table = random_table(seed, kind == "arrow")
    choose = random.Random(seed).choice
    if kind == "parquet":
        options = {
            "use_dictionary": choose([False, True]),
            "data_page_version": choose(["1.0", "2.0"]),
            "data_page_size": choose([100, 1 << 20]),
            "write_batch_size": 50,
            "use_compliant_nested_type": choose([False, True]),
        }
    else:
        options = {"stream": choose([False, True]), "compression": choose([None, "lz4", "zstd"])}
    path = save(cli.folder / f"in.{kind}", table, choose([None, 7, 150]), **options)
    skip = choose([0, table.num_rows // 3])
    expected = columns_of(table.slice(skip))
    for to in ["out.parquet", "out.arrow"]:
        flags = ["--skip-events", skip, "--batch-events", choose([1, 13, 5000])]
        assert columns_of(copy(cli, path, *flags, to=to)) == expected


@both_formats
def test_layouts(cli, kind):
    events = [
        {
            "MET": {"pt": 1.5, "cov": {"xx": 2}},
            "Jet": [{"p4": {"x": 1.0}, "id": 3}, {"p4": None, "id": 4}, None],
            "Muon": {"pt": [5.0, 6.0], "eta": [7.0, None], "n": 2},
            "nTau_gen": 1,
            "Tau_gen_pt": [8.0],
            "Photon_pt": [9.0, 10.0],
            "PSWeight": [0.5],
        },
        {},
    ]
    path = save(cli.folder / f"in.{kind}", pa.Table.from_pylist(events))
    assert {key: found[2] for key, found in columns_of(copy(cli, path)).items()} == {
        "MET_pt": [1.5, None],
        "MET_cov_xx": [2, None],
        "Jet.p4_x": [[1.0, None, None], []],
        "Jet.id": [[3, 4, None], []],
        "Muon.pt": [[5.0, 6.0], []],
        "Muon.eta": [[7.0, None], []],
        "Muon_n": [2, None],
        "nTau_gen": [1, None],
        "Tau_gen.pt": [[8.0], []],
        "Photon.pt": [[9.0, 10.0], []],
        "PSWeight.value": [[0.5], []],
    }


@both_formats
def test_only_what_can_be_missing_is_nullable(cli, kind):
    strict = pa.field("x", pa.float32(), False)
    rows = pa.field("item", pa.struct([strict, ("y", pa.int8())]), False)
    schema = pa.schema(
        [strict, ("s", pa.struct([strict])), ("A", pa.list_(rows)), ("B", pa.list_(rows.type))]
    )
    assert described(cli, save(cli.folder / f"in.{kind}", schema.empty_table())) == {
        "x": "float32",
        "s_x": "float32, may be missing",
        "A.x": "float32",
        "A.y": "int8, may be missing",
        "B.x": "float32, may be missing",
        "B.y": "int8, may be missing",
    }


@both_formats
def test_lists_of_one_collection_must_agree(cli, kind):
    table = pa.Table.from_pylist([{"Jet": {"pt": [1.0, 2.0], "eta": [1.0]}}])
    assert "rows of Jet." in refusal(cli, save(cli.folder / f"in.{kind}", table))


@both_formats
def test_awkward_extension_types(cli, kind):
    events = ak.Array(
        [
            {"run": 1, "MET": {"pt": None}, "Jet": [{"pt": 1.5, "ok": True}, None]},
            {"run": 2, "MET": {"pt": 2.5}, "Jet": None},
            {"run": 3, "MET": None, "Jet": [{"pt": None, "ok": False}]},
        ]
    )
    events["grid"] = np.arange(18, dtype="float32").reshape(3, 2, 3)
    path = cli.folder / f"in.{kind}"
    (ak.to_parquet if kind == "parquet" else ak.to_feather)(events, path, extensionarray=True)
    expected = columns_of(ak.to_arrow_table(events, extensionarray=False))
    assert columns_of(copy(cli, path)) == expected


@both_formats
def test_tensors(cli, kind):
    images = np.random.default_rng(0).normal(size=(50, 3, 9, 9)).astype("float32")
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(images)
    offsets = np.minimum(np.arange(51) // 2 * 3, 50)
    turned = pa.fixed_shape_tensor(pa.float32(), [3, 9, 9], permutation=[1, 2, 0])
    table = pa.table(
        {
            "image": tensors,
            "Hit": pa.ListArray.from_arrays(offsets, pa.StructArray.from_arrays([tensors], ["x"])),
            "turned": pa.ExtensionArray.from_storage(turned, tensors.storage),
        }
    )
    path = save(cli.folder / f"in.{kind}", table)
    assert "cannot be read: extension<arrow.fixed_shape_tensor" in described(cli, path)["turned"]
    got = columns_of(copy(cli, path, keep=["image", "Hit.x"]))
    assert got["image"] == (pa.float32(), [3, 9, 9], images.tolist())
    assert got["Hit.x"][2] == [images[a:b].tolist() for a, b in pairwise(offsets)]


def save_arrays(path, values):
    fixed = pa.list_(pa.list_(pa.int32(), 2), 2)
    if path.suffix == ".arrow":
        return save(path, pa.table({"x": pa.array(values, fixed)}))
    table = pa.table({"x": pa.array(values, pa.list_(pa.list_(pa.int32())))})
    return with_arrow_schema(path, table, pa.schema([("x", fixed)]))


@both_formats
def test_an_array_is_missing_whole_or_not_at_all(cli, kind):
    path = cli.folder / f"in.{kind}"
    full = [[1, 2], [3, 4]]
    save_arrays(path, [None, full, [None, None], [[None, None], None], full, None])
    assert copy(cli, path)["x"].to_pylist() == [None, full, None, None, full, None]
    for partial in ([[1, None], [3, 4]], [None, [3, 4]], [[1, 2], None], [[None, 2], [3, 4]]):
        message = refusal(cli, save_arrays(path, [full, partial, full]))
        assert "column x: a fixed-size array has both null and present" in message


@pytest.mark.parametrize("wrong", [[], [[1, 2]], [[1, 2, 3], [4]], [[1, 2], [3, 4], [5, 6]]])
def test_parquet_array_of_another_length(cli, wrong):
    full = [[1, 2], [3, 4]]
    for values in ([wrong, full], [full, wrong]):
        assert "another length" in refusal(cli, save_arrays(cli.folder / "in.parquet", values))


def test_null_in_a_field_that_forbids_it(cli):
    table = pa.table([pa.array([1, None])], schema=pa.schema([pa.field("x", pa.int64(), False)]))
    assert "holds a null" in refusal(cli, save(cli.folder / "in.arrow", table))


@pytest.mark.parametrize("stream", [False, True])
def test_changing_dictionaries(cli, stream):
    def batch(indices, entries):
        indices = pa.array(indices, pa.int8())
        words = pa.DictionaryArray.from_arrays(indices, ["a", "b", "c", "d"])
        numbers = pa.DictionaryArray.from_arrays(indices, pa.array(entries, pa.float64()))
        return pa.record_batch({"word": words, "x": numbers})

    batches = [batch([1, 0, None], [0.5, 1.5]), batch([3, 2, 0], [0.5, 1.5, None, 3.5])]
    batches += [batch([0, 0], [9.5])] if stream else []
    table = pa.Table.from_batches(batches)
    path = save(cli.folder / "in.arrow", table, stream=stream, emit_dictionary_deltas=True)
    for skip in (0, 4):
        got = copy(cli, path, "--skip-events", skip, keep=["x"])
        assert got["x"].to_pylist() == table["x"].to_pylist()[skip:]


@both_formats
def test_other_types_are_harmless_unless_used(cli, kind):
    long = "more than twelve bytes"
    others = {
        "text": pa.array(["a", long]),
        "view": pa.array([long, long], pa.string_view()),
        "nested": pa.array([[[1]], [[2, 3]]]),
        "map": pa.array([[("a", 1)], []], pa.map_(pa.string(), pa.int8())),
        "time": pa.array([1, 2], pa.timestamp("ms")),
        "nothing": pa.nulls(2),
        "money": pa.array([1, 2], pa.decimal128(5, 2)),
        "pair": pa.array([b"ab", b"cd"], pa.binary(2)),
        "label": pa.array(["a", "b"]).dictionary_encode(),
        "points": pa.array([[{"x": 1}], [{"x": 2}]], pa.list_(pa.struct([("x", pa.int8())]), 1)),
    }
    if kind == "arrow":
        tags, pair = pa.array([0, 1], pa.int8()), [pa.array([1, 2]), pa.array(["a", "b"])]
        others["sparse"] = pa.UnionArray.from_sparse(tags, pair)
        others["dense"] = pa.UnionArray.from_dense(tags, pa.array([0, 0], pa.int32()), pair)
        others["runs"] = pa.RunEndEncodedArray.from_arrays([2], [7])
        others["windows"] = pa.array([[1], [2]], pa.list_view(pa.int8()))
    jet = pa.array([[{"name": "a", "hits": [1, 2], "pt": 1.5}], []])
    path = save(cli.folder / f"in.{kind}", pa.table({**others, "Jet": jet, "run": [7, 8]}))
    said = described(cli, path)
    assert sum("cannot be read" in text for text in said.values()) == len(others) + 2
    assert said["Jet.name"] == "cannot be read: string"
    assert said["time"] == "cannot be read: timestamp[ms]"
    assert said["nested.value"].count("list<") == 2
    got = copy(cli, path, keep=["run", "Jet.pt"])
    assert got.to_pylist() == [{"run": 7, "Jet": [{"pt": 1.5}]}, {"run": 8, "Jet": []}]
    assert "string" in refusal(cli, path, keep=["text"])


@pytest.mark.parametrize(
    "name, options",
    [("in.parquet", {"compression": c}) for c in PARQUET_CODECS]
    + [("in.feather", {"compression": c}) for c in (None, "lz4", "zstd")]
    + [
        ("in.parquet", {"store_schema": False}),
        ("in.arrow", {"metadata_version": pa.ipc.MetadataVersion.V4, "use_legacy_format": True}),
    ],
)
def test_codecs_and_versions(cli, name, options):
    table = jets(3000)
    assert copy(cli, save(cli.folder / name, table, 2000, **options)).equals(table)


@pytest.mark.parametrize("kind, codec", [("parquet", "snappy"), ("arrow", None), ("arrow", "lz4")])
@pytest.mark.parametrize("n_events, mean", [(400_000, 2), (12, 100_000)])
def test_groups_larger_than_one_read(cli, kind, codec, n_events, mean):
    table = jets(n_events, mean)
    path = save(cli.folder / f"in.{kind}", table, compression=codec)
    assert copy(cli, path, "--threads", 3).equals(table)
    skip = n_events * 3 // 4 + 1
    assert copy(cli, path, "--skip-events", skip).equals(table.slice(skip))


def test_parquet_with_an_empty_page(cli):
    # With these settings pyarrow closes a page twice before the last event.
    table = pa.table({"x": [[1, 2]] * 50 + [[]]})
    path = save(cli.folder / "in.parquet", table, data_page_size=1, write_batch_size=50)
    assert columns_of(copy(cli, path)) == columns_of(table)


def test_several_files(cli):
    tables = [jets(n, seed=n) for n in (50, 0, 31, 0, 20, 0, 7)]
    names = ["a.parquet", "b.parquet", "c.feather", "d.arrow", "e.arrow", "f.arrow", "g.parquet"]
    files = []
    for name, table in zip(names, tables, strict=True):
        options = {"stream": True} if name[0] in "ef" else {}
        files.append(save(cli.folder / name, table, 10, **options))
    whole = pa.concat_tables(tables)
    assert copy(cli, files).equals(whole)
    for skip in (9, 10, 50, 60, 100):
        got = copy(cli, files, "--skip-events", skip, "--max-events", 35)
        assert got.equals(whole.slice(skip, 35))


def spoil(path, offset, replacement):
    content = bytearray(path.read_bytes())
    content[offset : offset + len(replacement)] = replacement
    path.write_bytes(content)


def test_parquet_checksums_and_what_is_left_unread(cli):
    table = jets(2000)
    options = {"write_page_checksum": True, "compression": "none", "use_dictionary": False}
    path = save(cli.folder / "in.parquet", table, 1000, **options)
    chunk = pq.read_metadata(path).row_group(0).column(1)
    spoil(path, chunk.data_page_offset + chunk.total_compressed_size - 9, b"oops")
    message = refusal(cli, path)
    assert "in.parquet: row group 0: column Jet.pt" in message and "checksum" in message
    assert columns_of(copy(cli, path, keep=["Jet.id"]))["Jet.id"] == columns_of(table)["Jet.id"]
    assert copy(cli, path, "--skip-events", 1000).equals(table.slice(1000))


def test_ipc_fields_and_batches_are_left_unread(cli):
    table = jets(2000)
    path = save(cli.folder / "in.arrow", table, 1000, compression="zstd")
    content, frame = path.read_bytes(), -1
    for _ in ("event", "offsets", "pt"):
        frame = content.index(b"\x28\xb5\x2f\xfd", frame + 1)
    spoil(path, frame, b"oops")
    assert "in.arrow: record batch 0: the file is damaged" in refusal(cli, path)
    assert copy(cli, path, keep=["event"]).equals(table.select(["event"]))
    assert copy(cli, path, "--skip-events", 1000).equals(table.slice(1000))


@pytest.mark.parametrize("offsets", [(0, 3, 2, 6), (0, 2, 3, 7), (-1, 2, 3, 6)])
def test_ipc_offsets_are_checked(cli, offsets):
    path = save(cli.folder / "in.arrow", pa.table({"x": [[1.0, 2.0], [3.0], [4.0, 5.0, 6.0]]}))
    spoil(path, path.read_bytes().index(struct.pack("4i", 0, 2, 3, 6)), struct.pack("4i", *offsets))
    assert "offset" in refusal(cli, path).split("damaged: x: ")[1].lower()


def test_ipc_dictionary_indices_are_checked(cli):
    column = pa.DictionaryArray.from_arrays([0, 2], [1.0, 2.0], safe=False)
    message = refusal(cli, save(cli.folder / "in.arrow", pa.table({"x": column})))
    assert "damaged: x: Dictionary indices" in message


def test_ipc_footer_that_leaves_out_a_batch(cli):
    path = save(cli.folder / "in.arrow", jets(30), 10)
    content = path.read_bytes()
    first_batch = 16 + struct.unpack_from("i", content, 12)[0]
    spoil(path, content.rindex(struct.pack("<iq", 3, first_batch)), b"\x02")
    assert "leaves out" in refusal(cli, path)


def test_ipc_file_whose_messages_form_no_stream(cli):
    table = jets(30)
    path = save(cli.folder / "in.arrow", table, 7, compression="lz4")
    spoil(path, 8, bytes(8))  # as where a writer pads the magic
    assert copy(cli, path, "--skip-events", 15).equals(table.slice(15))


@pytest.mark.parametrize("stream", [False, True])
def test_ipc_empty_batches(cli, stream):
    batch, path = jets(9).to_batches()[0], cli.folder / "in.arrow"
    with (pa.ipc.new_stream if stream else pa.ipc.new_file)(path, batch.schema) as writer:
        for first, count in [(0, 0), (0, 4), (4, 0), (4, 5), (9, 0)]:
            writer.write_batch(batch.slice(first, count))
    assert copy(cli, path, "--skip-events", 1).equals(jets(9).slice(1))


@pytest.mark.parametrize("claimed", [0, 36, 38])
def test_ipc_event_counts_are_checked(cli, claimed):
    path = save(cli.folder / "in.arrow", pa.table({"x": np.ones(37)}))
    spoil(path, path.read_bytes().index(struct.pack("q", 37)), struct.pack("q", claimed))
    assert "record batch" in refusal(cli, path)


@pytest.mark.parametrize("claimed", [36, 38])
@pytest.mark.parametrize("where", ["file", "file and group"])
def test_parquet_event_counts_are_checked(cli, claimed, where):
    path = save(cli.folder / "in.parquet", jets(37).select(["Jet"]), write_statistics=False)
    content = path.read_bytes()
    footer = len(content) - 8 - struct.unpack("i", content[-8:-4])[0]
    # In Thrift: the next field is an int64, 37.
    old, new = bytes([0x16, 2 * 37]), bytes([0x16, 2 * claimed])
    assert content[footer:].count(old) == 2
    path.write_bytes(content[:footer] + content[footer:].replace(old, new, 1 + (where != "file")))
    assert "as many events as the footer says" in refusal(cli, path)


@both_formats
def test_what_is_no_such_file(cli, kind):
    path = cli.folder / f"in.{kind}"
    refusal(cli, path)
    other = save(cli.folder / ("a.arrow" if kind == "parquet" else "a.parquet"), jets(5))
    for content, cause in [
        (b"", "empty"),
        (b"x", "this is not"),
        (b"run,event\n1,2\n", "this is not"),
        (other.read_bytes(), "but this is"),
        (b"FEA1" + bytes(20) + b"FEA1", "Feather version 1"),
    ]:
        path.write_bytes(content)
        assert cause in refusal(cli, path)
    path.unlink()
    path.mkdir()
    assert "folder" in refusal(cli, path)
    path.rmdir()
    os.mkfifo(path)
    refusal(cli, path)


DAMAGE_TARGETS = [
    ("in.parquet", {"compression": "none"}),
    ("in.arrow", {}),
    ("in.arrow", {"stream": True, "compression": "lz4"}),
]


@pytest.mark.parametrize("name, options", DAMAGE_TARGETS)
def test_truncated_second_file(cli, name, options):
    good = save(cli.folder / "good.parquet", jets(100))
    path = save(cli.folder / name, jets(100), 40, **options)
    content = path.read_bytes()
    for size in (6, 100, len(content) // 2, len(content) - 8, len(content) - 1):
        path.write_bytes(content[:size])
        message = refusal(cli, [good, path])
        assert name in message and "truncated" in message


@pytest.mark.parametrize("name, options", DAMAGE_TARGETS)
def test_random_damage_never_crashes_or_drops_events(cli, name, options):
    table = jets(12, nullable=True).append_column(
        "grid", pa.array([[[1, 2], [3, 4]]] * 12, pa.list_(pa.list_(pa.int8(), 2), 2))
    )
    path = save(cli.folder / name, table, 7, **options)
    content, rng = path.read_bytes(), random.Random(0)
    # A damaged size can make Arrow ask for petabytes, and it copes with being refused.
    cli.env["ASAN_OPTIONS"] = cli.env.get("ASAN_OPTIONS", "") + ":allocator_may_return_null=1"
    for _ in range(int(os.environ.get("BEAMLET_TEST_DAMAGE", "15"))):
        path.write_bytes(content)
        for _ in range(2):
            spoil(path, rng.randrange(len(content)), bytes([rng.choice([0, 1, 3, 127, 128, 255])]))
        job = cli.start(copy_job(path), "--overwrite", stderr=subprocess.PIPE)
        message = job.communicate(timeout=60)[1]
        assert job.returncode in (0, 3), message
        if job.returncode == 0:
            assert pa.ipc.open_file(cli.folder / "out.arrow").read_all().num_rows == 12


@both_formats
def test_memory_does_not_grow_with_a_group(cli, kind):
    path, peaks = cli.folder / f"in.{kind}", []
    options = {"compression": "none", "use_dictionary": False} if kind == "parquet" else {}
    for n_events in (2_000, 12_000):
        values = pa.array(np.ones(n_events * 1000))
        hits = pa.ListArray.from_arrays(np.arange(n_events + 1) * 1000, values)
        peaks.append(peak_mib(cli, copy_job(save(path, pa.table({"x": hits}), **options))))
    assert peaks[1] < peaks[0] + 16  # the file grows by 76 MiB


def test_memory_does_not_grow_with_unused_ipc_members(cli):
    path, peaks = cli.folder / "in.arrow", []
    for size in (1, 1000):
        unused = pa.FixedSizeListArray.from_arrays(np.ones(6000 * size), size)
        members = pa.StructArray.from_arrays([np.ones(6000), unused], ["x", "unused"])
        save(path, pa.table({"other": np.ones(6000), "s": members}))
        peaks.append(peak_mib(cli, copy_job(path, keep=["s_x"])))
    assert peaks[1] < peaks[0] + 16  # the file grows by 46 MiB
