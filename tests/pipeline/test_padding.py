"""Padded tensors, against plain Python."""

import numpy as np
import pytest

from events import linked_job, output, physics


def padded(rows, slots, pad):
    if pad == "wrap":
        return [rows[i % len(rows)] if rows else 0 for i in range(slots)]
    return rows + [pad] * (slots - len(rows))


@pytest.mark.parametrize("pad", [0, -1.5, "wrap"])
def test_padding(cli, backend, pad):
    events = physics(cli, 30)
    features = ["Track.pt", "Track.q"]

    def copy(shape, name):
        return {
            "type": "tensor",
            "of": {"shape": shape, "features": features, "pad": pad},
            "to": name,
        }

    modules = {
        "hard": {"type": "select", "from": "Jet", "to": "Hard", "sort": "-Jet.pt", "limit": 3},
        "a": copy([1, {"Track": 50}, "features"], "a"),
        "b": copy(["Jet", "features", {"Track": 20}], "Jet.b"),
        "c": copy([1, {"Hard": 3}, "features", {"Track": 20}], "c"),
    }
    cli.run(linked_job(modules, ["a", "Jet.b", "c", "Hard.index"]), "--batch-events", 7)
    for event, found in zip(events.to_list(), output(cli).to_list(), strict=True):
        whole = [padded([t[k] for t in event["Track"]], 50, pad) for k in ("pt", "q")]
        assert found["a"] == np.transpose(whole).tolist()
        jets = [
            [padded([t[k] for t in event["Track"] if t["jet"] == j], 20, pad) for k in ("pt", "q")]
            for j in range(len(event["Jet"]))
        ]
        assert [jet["b"] for jet in found["Jet"]] == jets
        for k in 0, 1:
            rows = padded([jets[hard["index"]][k] for hard in found["Hard"]], 3, pad)
            expected = [row if isinstance(row, list) else [row] * 20 for row in rows]
            assert [jet[k] for jet in found["c"]] == expected
