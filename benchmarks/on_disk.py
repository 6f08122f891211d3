"""Compare methods on a job's files without loading the cells, and print the times and this process's peak memory."""

import json
import resource
import sys
import time
from io import BytesIO
from pathlib import Path

import anndata as ad
import dask
import h5py
from calls import PAPER_METHODS
from jobs import CELLS_PER_BLOCK

import backdecon as bd

dask.config.set(scheduler="synchronous")
folder, clock, figures = Path(sys.argv[1]), time.process_time, {}

start = clock()
with h5py.File(folder / "cells.h5ad") as file:
    counts = ad.io.sparse_dataset(file["layers/counts"])
    for first in range(0, counts.shape[0], CELLS_PER_BLOCK):
        counts[first : first + CELLS_PER_BLOCK].sum(axis=0)
figures["one pass that sums each gene, s"] = clock() - start

start = clock()
mdata = bd.pp.combine(ad.experimental.read_lazy(folder / "cells.h5ad"), ad.read_h5ad(folder / "bulk.h5ad"))
figures["combine, s"] = clock() - start

start = clock()
bd.tl.backward(mdata, "cell_type", subtype_key="subtype", methods=PAPER_METHODS)
figures["backward, s"] = clock() - start
figures["peak MB"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6

for plot in (bd.pl.assignments, bd.pl.cells):
    start = clock()
    plot(mdata, save=BytesIO())
    figures[f"pl.{plot.__name__}, s"] = clock() - start
print(json.dumps(figures))
