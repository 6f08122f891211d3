"""Time whole processes: on one core and on all, and from a cold start. Run it on a machine that is otherwise idle."""

import os
import resource
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import anndata as ad
import numpy as np
import pandas as pd
from jobs import Job
from sections import main

import backdecon as bd

LARGE = Job(n_cells=50_000, n_genes=20_000, n_types=30, n_samples=1000)
CALLS = {
    "reference": "bd.pp.reference(cells, 'cell_type', donor_key='donor').X",
    "robust": "fractions(bulk, donor_key='donor')",
    "music": "fractions(bulk, method='music', donor_key='donor')",
    "nusvr": "fractions(bulk[:400], method='nusvr')",
    "bayesprism": "fractions(bulk[:200], method='bayesprism')",
    "backward": "fractions(bulk[:100], bd.tl.backward, subtype_key='subtype')",
}
TIMED_CALL = """
import sys, time, anndata, numpy, backdecon as bd

def fractions(samples, tool=bd.tl.deconvolve, **options):
    mdata = bd.pp.combine(cells, samples.copy())
    tool(mdata, "cell_type", **options)
    return bd.get.proportions(mdata)

cells, bulk = anndata.read_h5ad("cells.h5ad"), anndata.read_h5ad("bulk.h5ad")
for _ in range(2):  # the first loads the compiled code
    start = time.perf_counter()
    result = {call}
print(time.perf_counter() - start)
numpy.save("result.npy", result)
"""
COLD_START = """
import anndata, backdecon as bd

mdata = bd.pp.combine(anndata.read_h5ad("reference.h5ad"), anndata.read_h5ad("bulk.h5ad"))
bd.tl.deconvolve(mdata)
bd.get.proportions(mdata)
"""


def run(code: str, folder: str, *, one_core: bool) -> str:
    """Run code in a new process that may cache bytecode, and return what it printed."""
    unset = ("_NUM_THREADS", "PYTHONDONTWRITEBYTECODE")
    variables = {name: value for name, value in os.environ.items() if not name.endswith(unset)}
    variables |= {"OMP_NUM_THREADS": "1"} if one_core else {}
    command = [sys.executable, "-c", code]
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, check=True).stdout


def cores() -> pd.DataFrame:
    """Wall-clock seconds on one core and on all, and the largest difference between the results"""
    rows = {}
    with TemporaryDirectory() as folder:
        LARGE.write(Path(folder))
        for name, call in CALLS.items():
            seconds, results = [], []
            for one_core in (True, False):
                seconds.append(float(run(TIMED_CALL.format(call=call), folder, one_core=one_core)))
                results.append(np.load(Path(folder, "result.npy")))
            rows[name] = *seconds, seconds[0] / seconds[1], f"{np.abs(results[0] - results[1]).max():.0e}"
    return pd.DataFrame.from_dict(rows, "index", columns=["one core", "all cores", "gain", "difference"])


def cold_start() -> pd.Series:
    """CPU seconds of a new process, with 12 samples and a saved reference of 10 types and 20,000 genes; best of 7"""

    def seconds(code: str, folder: str) -> float:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        run(code, folder, one_core=True)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    with TemporaryDirectory() as folder:
        Job(n_genes=20_000, n_samples=12).write(Path(folder))
        cells = ad.read_h5ad(Path(folder, "cells.h5ad"))
        bd.pp.reference(cells, "cell_type", donor_key="donor").write_h5ad(Path(folder, "reference.h5ad"))
        bare, whole = np.min([[seconds(code, folder) for code in ("import mudata", COLD_START)] for _ in range(7)], 0)
    return pd.Series({"import mudata": bare, "load and deconvolve": whole, "ratio": whole / bare})


if __name__ == "__main__":
    main(__doc__, [cores, cold_start])
