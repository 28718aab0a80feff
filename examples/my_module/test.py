"""Runs job.yaml, and compares its output with NumPy. `ctest --test-dir build` runs this."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

beamlet, plugin = sys.argv[1:]
job = Path(__file__).resolve().with_name("job.yaml")

with tempfile.TemporaryDirectory() as folder:
    plugins = "plugins=" + json.dumps([plugin], ensure_ascii=False)
    subprocess.run([beamlet, "run", job, "--set", plugins], cwd=folder, check=True)
    jets = pq.read_table(Path(folder, "out.parquet"))["Jet"].combine_chunks().flatten()

pt = jets.field("pt").to_numpy()
assert len(pt) > 0
np.testing.assert_allclose(jets.field("pt_calibrated").to_numpy(), 1.05 * pt - 0.5, rtol=1e-5)
