"""Time the methods on a simulated atlas, beside another version of the package.

Usage: python benchmarks/atlas.py [JOB ...] [--against OTHER_CHECKOUT/src] [--threads 1 16] [--types 60 120]

The atlas has 30,000 cells x 30,000 genes of 300 donors, and 100 bulk samples. Its types come in lineages of five close
relatives. The shallow job has ten types and 200 samples of 2,000 reads. Each version runs in a process of its own.
"""

import argparse
import json
import logging
import os
import pickle
import subprocess
import sys
import time
import tracemalloc
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

SOURCE = Path(__file__).parents[1] / "src"
RELATIVES = 5
JOBS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "robust": ("deep", "deconvolve", {"donor_key": "donor"}),
    "music": ("deep", "deconvolve", {"method": "music", "donor_key": "donor"}),
    "momf": ("deep", "deconvolve", {"method": "momf"}),
    "momf_shallow": ("shallow", "deconvolve", {"method": "momf"}),
    **{method: ("deep", "deconvolve", {"method": method}) for method in ("dwls", "bayesprism", "nusvr", "rad")},
    "backward": ("deep", "backward", {"subtype_key": "subtype"}),
}
"""Each job's data, tool and options."""


def simulate(
    n_types: int,
    n_cells: int = 30_000,
    n_genes: int = 30_000,
    n_donors: int = 300,
    n_samples: int = 100,
    reads: float = 1e7,
) -> tuple[ad.AnnData, ad.AnnData]:
    """Return the cells, and the bulk with its true fractions in ``.obsm["truth"]``."""
    rng = np.random.default_rng(0)

    def varied(n: int, spread: float, n_markers: int, fold: tuple[float, float]) -> np.ndarray:
        factors = rng.lognormal(0, spread, (n, n_genes))
        for row in factors:
            row[rng.choice(n_genes, n_markers, replace=False)] *= rng.uniform(*fold, n_markers)
        return factors

    lineages = rng.lognormal(0, 1.8, n_genes) * varied(n_types // RELATIVES, 0.4, n_genes // 150, (8, 40))
    profiles = np.repeat(lineages, RELATIVES, axis=0) * varied(n_types, 0.1, n_genes // 500, (3, 10))
    profiles /= profiles.sum(axis=1, keepdims=True)
    types, size = [f"L{k // RELATIVES}.{k % RELATIVES}" for k in range(n_types)], rng.uniform(1500, 4000, n_types)
    usual = rng.lognormal(0, 0.8, n_types)
    usual = np.array([rng.dirichlet(100 * usual / usual.sum() + 0.5) for _ in range(3)])

    subtype = np.arange(n_cells) % 3
    label = (rng.random((n_cells, 1)) > usual.cumsum(axis=1)[subtype, :-1]).sum(axis=1)
    edges = profiles.cumsum(axis=1)
    hits = [np.searchsorted(edges[k, :-1], np.sort(rng.random(int(size[k] * rng.lognormal(0, 0.3))))) for k in label]
    starts = np.cumsum([0, *map(len, hits)])
    counts = sparse.csr_matrix((np.ones(starts[-1], "float32"), np.concatenate(hits), starts), (n_cells, n_genes))
    counts.sum_duplicates()
    donor = 3 * rng.integers(n_donors // 3, size=n_cells) + subtype
    obs = {"cell_type": np.array(types)[label], "donor": donor.astype(str), "subtype": subtype.astype(str)}
    var = pd.DataFrame(index=[f"g{i}" for i in range(n_genes)])
    cells = ad.AnnData(counts, pd.DataFrame(obs, [f"c{i}" for i in range(n_cells)]).astype("category"), var)

    subtype, names = np.arange(n_samples) % 3, [f"s{i}" for i in range(n_samples)]
    truth = np.array([rng.dirichlet(100 * usual[s] + 0.1) for s in subtype])
    mean = (truth * size) @ profiles * rng.lognormal(0, 0.3, n_genes) * rng.lognormal(0, 0.15, (n_samples, n_genes))
    values = rng.poisson(mean / mean.sum(axis=1, keepdims=True) * reads).astype("float32")
    bulk = ad.AnnData(values, pd.DataFrame({"subtype": subtype.astype(str)}, names), var.copy())
    bulk.obsm["truth"] = pd.DataFrame(truth, names, types)
    return cells, bulk


def measure(folder: str, job: str, *, with_memory: bool) -> dict[str, float]:
    """Time one call after a small one that loads the compiled code, and repeat it for its memory."""
    import backdecon as bd

    logging.disable()
    warnings.simplefilter("ignore")
    name, tool, options = JOBS[job]
    small, (cells, bulk) = (pickle.loads(Path(folder, own).read_bytes()) for own in ("small", name))

    def call(cells: ad.AnnData, bulk: ad.AnnData) -> pd.DataFrame:
        mdata = bd.pp.combine(cells, bulk.copy())
        getattr(bd.tl, tool)(mdata, "cell_type", **options)
        return bd.get.proportions(mdata)

    call(*small)
    cpu, wall = time.process_time(), time.perf_counter()
    estimate = call(cells, bulk)
    row = {"CPU s": time.process_time() - cpu, "wall s": time.perf_counter() - wall}
    row["RMSE"] = np.sqrt(((estimate - bulk.obsm["truth"]) ** 2).to_numpy().mean())
    if with_memory:
        tracemalloc.start()
        call(cells, bulk)
        row["MB"] = tracemalloc.get_traced_memory()[1] / 1e6
    return row


def measure_apart(source: Path, threads: int, folder: str, job: str, *, with_memory: bool) -> dict[str, float]:
    """Measure in a new process that imports the package from `source`. A job that fails leaves its row empty."""
    limits = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), str(threads))
    paths = os.pathsep.join([str(source.resolve()), str(Path(__file__).parent.resolve())])
    code = f"import atlas, json; print(json.dumps(atlas.measure({folder!r}, {job!r}, with_memory={with_memory})))"
    environment = os.environ | limits | {"PYTHONPATH": paths}
    done = subprocess.run([sys.executable, "-P", "-c", code], env=environment, capture_output=True, text=True)
    print(job, source, f"{threads} thread(s):", (done.stdout or done.stderr[-500:]).strip(), file=sys.stderr)
    return json.loads(done.stdout) if done.returncode == 0 else {"CPU s": np.nan, "wall s": np.nan}


def compare(n_types: int, jobs: list[str], threads: list[int], other: Path | None) -> pd.DataFrame:
    """Return a row for each job. The other version runs on the first number of threads only."""
    rows = {}
    with TemporaryDirectory() as folder:
        data = {"small": simulate(30, 3000, 10_000, 3, 33), "deep": simulate(n_types)}
        for name, pair in (data | {"shallow": simulate(10, 6000, 10_000, 6, 200, reads=2000)}).items():
            Path(folder, name).write_bytes(pickle.dumps(pair))
        for job in jobs:
            rows[job] = row = measure_apart(SOURCE, threads[0], folder, job, with_memory=True)
            if other is not None:
                theirs = measure_apart(other, threads[0], folder, job, with_memory=False)
                row |= {f"other {name}": value for name, value in theirs.items() if name != "wall s"}
                row["times faster"] = theirs["CPU s"] / row["CPU s"]
            for n in threads[1:]:
                more = measure_apart(SOURCE, n, folder, job, with_memory=False)
                row[f"gain on {n}"] = row["wall s"] / more["wall s"]
                row[f"RMSE change on {n}"] = more.get("RMSE", np.nan) - row.get("RMSE", np.nan)
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", help=", ".join(JOBS))
    parser.add_argument("--against", type=Path, help="the src folder of another checkout")
    parser.add_argument("--threads", type=int, nargs="+", default=[1])
    parser.add_argument("--types", type=int, nargs="+", default=[60], help=f"multiples of {RELATIVES}")
    arguments = parser.parse_args()
    if unknown := set(arguments.jobs) - set(JOBS):
        parser.error(f"there is no job {', '.join(unknown)}")
    if arguments.against and not (arguments.against / "backdecon").is_dir():
        parser.error(f"{arguments.against} holds no folder 'backdecon'")
    for n_types in arguments.types:
        table = compare(n_types, arguments.jobs or list(JOBS), arguments.threads, arguments.against)
        print(f"## {n_types} types\n{table.to_string(float_format='{:.4g}'.format)}\n", flush=True)
