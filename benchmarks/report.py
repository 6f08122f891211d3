"""Time the report, and the command from its start to its end.

Usage: python benchmarks/report.py
"""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time
from timeit import timeit

import anndata as ad
import mudata
import pandas as pd
from jobs import MID_SIZE, Job
from sections import main

import backdecon as bd

JOBS = [Job(n_cells=1000, n_types=3, n_samples=4), MID_SIZE, Job(n_cells=20_000, n_types=60, n_samples=2000)]


def command_seconds(folder: Path, line: str) -> float:
    """Run the command in a process of its own."""
    start = os.times()
    program = [sys.executable, "-c", "from backdecon._cli import main; raise SystemExit(main())"]
    subprocess.run([*program, *line.split(), "--threads", "1"], cwd=folder, check=True)
    end = os.times()
    return end.children_user + end.children_system - start.children_user - start.children_system


def measured(job: Job, folder: Path) -> dict[str, float]:
    """Go from files to both reports."""
    job.write(folder)
    bulk = ad.read_h5ad(folder / "bulk.h5ad")
    bulk.to_df().T.astype(int).to_csv(folder / "counts.tsv", sep="\t")
    bulk.obs.to_csv(folder / "samples.csv")
    lines = {
        "reference": "reference cells.h5ad --groupby cell_type -o reference.h5ad",
        "deconvolve": "deconvolve reference.h5ad counts.tsv --metadata samples.csv -o .",
    }
    figures = {name: command_seconds(folder, line) for name, line in lines.items()}
    mdata = mudata.read_h5mu(folder / "results.h5mu")
    for name in ("report.html", "report.xlsx"):
        figures[name] = timeit(partial(bd.io.write_report, mdata, folder / name), timer=process_time, number=1)
    return figures | {"MB of HTML": (folder / "report.html").stat().st_size / 1e6}


def seconds() -> pd.DataFrame:
    """CPU seconds with 10,000 genes."""
    rows = {}
    for job in JOBS:
        with TemporaryDirectory() as folder:
            rows[f"{job.n_cells:,} cells, {job.n_types} types, {job.n_samples:,} samples"] = measured(job, Path(folder))
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    main(__doc__, [seconds])
