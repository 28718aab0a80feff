"""Saves events.parquet in the working directory, with random values for the examples."""

import awkward as ak
import numpy as np
from numpy.typing import ArrayLike, NDArray

EVENTS = 100
random = np.random.default_rng(0)


def collection(counts: NDArray[np.int64], **columns: ArrayLike) -> ak.Array:
    arrays = {name: np.asarray(column) for name, column in columns.items()}
    narrow = {
        k: v.astype(np.float32 if v.dtype.kind == "f" else np.int32) for k, v in arrays.items()
    }
    return ak.unflatten(ak.zip(narrow, depth_limit=1), counts)


def particles(counts: NDArray[np.int64], **more: ArrayLike) -> ak.Array:
    n = counts.sum()
    pt, eta, phi = random.exponential(30, n) + 1, random.normal(0, 2, n), random.uniform(-3, 3, n)
    return collection(counts, pt=pt, eta=eta, phi=phi, mass=random.uniform(0, 9, n), **more)


def links(counts: NDArray[np.int64], targets: NDArray[np.int64]) -> NDArray[np.int64]:
    return random.integers(np.repeat(targets, counts))


def make() -> ak.Array:
    jets, muons, tracks, hits, clusters = random.poisson([5, 0.4, 30, 20, 2], (EVENTS, 5)).T
    cands, edges = random.poisson(jets * 12), random.poisson(hits * 2)
    n_cands, n_tracks, n_hits = cands.sum(), tracks.sum(), hits.sum()
    x, y, z = random.normal(size=(3, n_hits))
    fields = {
        "run": np.ones(EVENTS, np.uint32),
        "event": np.arange(EVENTS, dtype=np.uint64),
        "genWeight": random.normal(1, 0.1, EVENTS).astype(np.float32),
        "MET_pt": random.exponential(40, EVENTS).astype(np.float32),
        "Jet": particles(jets),
        "Muon": particles(muons),
        "PFCands": particles(cands, charge=random.integers(-1, 2, n_cands)),
        "JetPFCands": collection(
            cands,
            pt=random.exponential(3, n_cands),
            jetIdx=links(cands, jets),
            pFCandsIdx=ak.flatten(ak.local_index(ak.unflatten(np.zeros(n_cands), cands))),
        ),
        "Track": particles(
            tracks, chi2=random.chisquare(8, n_tracks), n_hits=random.integers(3, 9, n_tracks)
        ),
        "Hit": collection(hits, x=x, y=y, z=z, charge=random.random(n_hits)),
        "Edge": collection(edges, inner=links(edges, hits), outer=links(edges, hits)),
        "Cluster": collection(clusters, image=random.exponential(1, (clusters.sum(), 3, 9, 9))),
    }
    return ak.zip(fields, depth_limit=1)


if __name__ == "__main__":
    ak.to_parquet(make(), "events.parquet")
