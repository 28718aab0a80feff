"""What a careful analyst would write to score jets, file to file, on two threads.

script.py MODEL OUTPUT INPUT...
"""

import sys
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnxruntime

FEATURES = [f"x{i}" for i in range(16)]
CLASSES = [f"y{i}" for i in range(5)]
EVENTS, ROWS = 50_000, 2048  # of a piece of work, and of a call

model, output, *inputs = map(Path, sys.argv[1:])
if inputs[0].suffix == ".root":
    import awkward as ak
    import uproot
if output.suffix != ".root":
    import pyarrow as pa
    import pyarrow.parquet as pq


def root_pieces(path):
    tree = uproot.open(path, array_cache=None)["Events"]
    branches = [tree[f"Jet_{name}"] for name in FEATURES]
    starts = [0]
    for start in branches[0].entry_offsets[1:]:
        if start - starts[-1] >= EVENTS or start == tree.num_entries:
            starts.append(start)

    def read(**entries):
        lists = [branch.array(**entries).layout for branch in branches]
        event = tree["event"].array(library="np", **entries)
        return event, lists[0].offsets.data, [one.content.data for one in lists]

    for start, stop in pairwise(starts):
        yield lambda start=start, stop=stop: read(entry_start=start, entry_stop=stop)


def unpack(event, jets):
    columns = [jets.values.field(name).to_numpy() for name in FEATURES]
    return event.to_numpy(), jets.offsets.to_numpy(), columns


def parquet_pieces(path):
    metadata = pq.read_metadata(path)
    columns = ["event", *(f"Jet.list.element.{name}" for name in FEATURES)]

    def read(group):
        table = pq.ParquetFile(path, metadata=metadata).read_row_group(
            group, columns, use_threads=metadata.num_row_groups == 1
        )
        return unpack(table["event"].chunk(0), table["Jet"].chunk(0))

    for group in range(metadata.num_row_groups):
        yield lambda group=group: read(group)


def feather_pieces(path):
    whole = pa.ipc.open_file(pa.memory_map(str(path)))
    fields = [whole.schema.get_field_index(name) for name in ("event", "Jet")]
    options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False)

    def read(index):
        batch = pa.ipc.open_file(pa.memory_map(str(path)), options=options).get_batch(index)
        return unpack(batch["event"], batch["Jet"])

    for index in range(whole.num_record_batches):
        yield lambda index=index: read(index)


def score(read):
    event, offsets, columns = read()
    scores = np.empty((len(CLASSES), len(columns[0])), np.float32)
    for first in range(0, len(columns[0]), ROWS):
        rows = np.stack([column[first : first + ROWS] for column in columns], 1)
        scores[:, first : first + ROWS] = session.run(None, {input_name: rows})[0].T
    return event, offsets, scores


def results():
    pieces = {".root": root_pieces, ".parquet": parquet_pieces, ".feather": feather_pieces}
    with ThreadPoolExecutor(2) as pool:
        pending = deque()
        for path in inputs:
            for read in pieces[path.suffix](path):
                pending.append(pool.submit(score, read))
                if len(pending) > 2:
                    yield pending.popleft().result()
        yield from (future.result() for future in pending)


def write_root():
    with uproot.recreate(output, compression=uproot.ZSTD(1)) as file:
        for event, offsets, scores in results():
            rows = ak.zip(dict(zip(CLASSES, scores, strict=True)))
            events = {"event": event, "Jet": ak.unflatten(rows, np.diff(offsets))}
            if "Events" not in file:
                file.mktree("Events", {"event": event.dtype, "Jet": events["Jet"].type.content})
            file["Events"].extend(events)


def write_arrow():
    writer = None
    for event, offsets, scores in results():
        rows = pa.StructArray.from_arrays(list(scores), CLASSES)
        table = pa.table({"event": event, "Jet": pa.LargeListArray.from_arrays(offsets, rows)})
        if not writer and output.suffix == ".parquet":
            split = [f"Jet.list.element.{name}" for name in CLASSES]
            options = {"use_dictionary": False, "write_statistics": False, "compression": "zstd"}
            writer = pq.ParquetWriter(output, table.schema, use_byte_stream_split=split, **options)
        writer = writer or pa.ipc.new_file(output, table.schema)
        writer.write_table(table)
    writer.close()


begun = time.perf_counter()
settings = onnxruntime.SessionOptions()
settings.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(model, settings)
input_name = session.get_inputs()[0].name
(write_root if output.suffix == ".root" else write_arrow)()
print(time.perf_counter() - begun)
