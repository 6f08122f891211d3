"""Time whole processes: on one core and on all, and from a cold start. Run it on a machine that is otherwise idle."""

import os
import pickle
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import anndata as ad
import numpy as np
import pandas as pd
from jobs import Job
from sections import main

import backdecon as bd

LARGE = Job(n_cells=60_000, n_genes=20_000, n_types=30, n_samples=1000)
SMALL = Job(n_cells=3000, n_genes=5000, n_types=30, n_samples=40)
CALLS = {
    "reference": "bd.pp.reference(cells, 'cell_type').X",
    "reference, 300 donors": "bd.pp.reference(cells, 'cell_type', donor_key='patient').X",
    "reference from disk": "bd.pp.reference(read_lazy(path / 'cells.h5ad'), 'cell_type', donor_key='donor').X",
    "robust": "fractions(bulk, donor_key='donor')",
    "cross_validate": "fractions(bulk[:100], bd.tl.cross_validate, methods=['robust', 'dwls', 'nusvr'])",
    "backward": "fractions(bulk[:100], bd.tl.backward, subtype_key='subtype')",
}
TIMED_CALLS = """
import logging, pathlib, pickle, time, anndata, numpy, backdecon as bd
from anndata.experimental import read_lazy

def fractions(samples, tool=bd.tl.deconvolve, **options):
    mdata = bd.pp.combine(cells, samples.copy())
    tool(mdata, "cell_type", **options)
    return bd.get.proportions(mdata).to_numpy()

logging.disable()
timed = {{}}
for path in map(pathlib.Path, ["small", "large"]):  # the first loads the compiled code
    cells, bulk = anndata.read_h5ad(path / "cells.h5ad"), anndata.read_h5ad(path / "bulk.h5ad")
    cells.obs["patient"] = (numpy.arange(cells.n_obs) % 300).astype(str)
    for name, call in {calls!r}.items():
        start = time.perf_counter()
        result = eval(call)
        timed[name] = time.perf_counter() - start, result
pathlib.Path("timed").write_bytes(pickle.dumps(timed))
"""
COLD_START = """
import anndata, backdecon as bd

mdata = bd.pp.combine(anndata.read_h5ad("reference.h5ad"), anndata.read_h5ad("bulk.h5ad"))
bd.tl.deconvolve(mdata)
bd.get.proportions(mdata)
"""


def run(code: str, folder: str, threads: int | None) -> None:
    """Run code in a new process that may cache bytecode, on so many threads or else on all cores."""
    unset = ("_NUM_THREADS", "PYTHONDONTWRITEBYTECODE")
    variables = {name: value for name, value in os.environ.items() if not name.endswith(unset)}
    variables |= {} if threads is None else {"OMP_NUM_THREADS": str(threads)}
    variables |= {"PYTHONPATH": str(Path(bd.__file__).parents[1])}
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, env=variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)


def cores() -> pd.DataFrame:
    """Wall-clock seconds on one core, the gain on two and on all, and the largest relative change in a result"""
    runs = []
    with TemporaryDirectory() as folder:
        for name, job in {"small": SMALL, "large": LARGE}.items():
            Path(folder, name).mkdir()
            job.write(Path(folder, name))
        for threads in (1, 2, None):
            run(TIMED_CALLS.format(calls=CALLS), folder, threads)
            runs.append(pickle.loads(Path(folder, "timed").read_bytes()))
    rows = {}
    for name in CALLS:
        (one, two, every), results = zip(*(timed[name] for timed in runs), strict=True)
        rows[name] = one, one / two, one / every, f"{np.ptp(results, axis=0).max() / results[0].max():.0e}"
    return pd.DataFrame.from_dict(rows, "index", columns=["one core", "gain on two", "gain on all", "change"])


def negative_control() -> pd.Series:
    """CPU seconds of a whole comparison of M1 with its negative control, by the number of subtypes"""
    seconds = {}
    for n in (5, 10, 20, 40):
        mdata = Job(n_cells=100 * n, n_types=n, n_samples=3 * n).in_memory()
        cells, bulk = mdata["sc"], mdata["bulk"]
        cells.obs["subtype"] = cells.obs["cell_type"]
        pure = bd.pp.reference(cells, "cell_type")
        bulk.obs["subtype"] = np.tile(pure.obs_names, 3)
        bulk.X += np.tile(pure.X, (3, 1)).round()
        start = time.process_time()
        bd.tl.backward(mdata, subtype_key="subtype", hypotheses=["M1", "M3"], methods=["lsfit"])
        seconds[n] = time.process_time() - start
    return pd.Series(seconds).iloc[1:]  # the first loads the compiled code


def cold_start() -> pd.Series:
    """CPU seconds of a new process, with 12 samples and a saved reference of 10 types and 20,000 genes; best of 7"""

    def seconds(code: str, folder: str) -> float:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        run(code, folder, 1)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    with TemporaryDirectory() as folder:
        Job(n_genes=20_000, n_samples=12).write(Path(folder))
        cells = ad.read_h5ad(Path(folder, "cells.h5ad"))
        bd.pp.reference(cells, "cell_type", donor_key="donor").write_h5ad(Path(folder, "reference.h5ad"))
        bare, whole = np.min([[seconds(code, folder) for code in ("import mudata", COLD_START)] for _ in range(7)], 0)
    return pd.Series({"import mudata": bare, "load and deconvolve": whole, "ratio": whole / bare})


if __name__ == "__main__":
    main(__doc__, [cores, cold_start, negative_control])
