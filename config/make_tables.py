"""Writes the made-up tables that lookup.yaml reads."""

from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet

PT_EDGES = {(0.0, 1.3): [20.0, 30.0, 50.0, 100.0, 500.0], (1.3, 2.5): [20.0, 40.0, 200.0]}


def main() -> None:
    random = np.random.default_rng(1)
    bins = [
        {
            "abs_eta_low": eta[0],
            "abs_eta_high": eta[1],
            "pt_low": low,
            "pt_high": high,
            "scale": random.normal(1, 0.05),
            "scale_error": random.uniform(0.01, 0.03),
        }
        for eta, edges in PT_EDGES.items()
        for low, high in pairwise(edges)
    ]
    pyarrow.parquet.write_table(pa.Table.from_pylist(bins), "jet_scale.parquet")

    vectors = list(random.normal(size=(12, 8)).astype(np.float32))
    table = pa.table({"n_tracks": range(len(vectors)), "vector": vectors})
    pyarrow.feather.write_feather(table, "track_embedding.arrow")


if __name__ == "__main__":
    main()
