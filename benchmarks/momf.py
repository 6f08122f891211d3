"""Measure the accuracy of MOMF's two solvers.

Usage: BACKDECON_REFERENCE_DATA=FOLDER python benchmarks/momf.py [SECTION ...]
"""

from pathlib import Path
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from sections import DISTINCT_TYPES, main, read

import backdecon as bd

SYNTHETIC = Path(__file__).parents[1] / "tests" / "data" / "synthetic" / "input"
UNBALANCED = [20, 75, 40, 75, 10]
ADMM_ROUNDS = 500
"""A tenth of the paper's, on the larger cases."""


def momf(cells: ad.AnnData, bulk: ad.AnnData, **options: Any) -> pd.DataFrame:
    """Return the fractions."""
    mdata = bd.pp.combine(cells.copy(), bulk.copy())
    bd.tl.deconvolve(mdata, "cell_type", method="momf", **options)
    return bd.get.proportions(mdata)


def rmse(estimate: pd.DataFrame, truth: pd.DataFrame) -> float:
    """Return the error over all samples and types."""
    return float(np.sqrt(((estimate - truth) ** 2).mean(axis=None)))


def doubling() -> pd.DataFrame:
    """Error on the tests' simulated data, and the largest move of a fraction when one type's cells are doubled."""

    def table(name: str) -> pd.DataFrame:
        return pd.read_csv(SYNTHETIC / f"{name}.csv", index_col=0)

    cells, bulk = ad.AnnData(table("sc_counts").T, table("sc_meta")), ad.AnnData(table("bulk").T)
    rows = {}
    for solver in ("em", "admm"):
        result = momf(cells, bulk, solver=solver)
        doubled = (ad.concat([cells, cells[cells.obs["cell_type"] == name]], index_unique="-") for name in result)
        moves = [(momf(other, bulk, solver=solver) - result).abs().max(axis=None) for other in doubled]
        rows[solver] = {"rmse": rmse(result, table("truth_cell_fraction")), "largest move": max(moves)}
    return pd.DataFrame(rows).T


def simulation() -> pd.DataFrame:
    """Pooled correlation with the truth in the paper's simulation."""
    rows = {}
    for n_types in (2, 3, 5):
        cells, bulk = bd.datasets.poisson(n_types).mod.values()
        results = {"em": momf(cells, bulk), "admm": momf(cells, bulk, solver="admm", rounds=ADMM_ROUNDS)}
        rows[n_types] = {name: result.stack().corr(bulk.obsm["truth"].stack()) for name, result in results.items()}
    return pd.DataFrame(rows).T


def unbalanced() -> pd.DataFrame:
    """RMSE on mixtures of held-out PBMCs, with each type in turn the rarest in a reference of 10 to 75 cells a type."""
    adata = read("pbmc3k")
    adata = adata[adata.obs["cell_type"].isin(DISTINCT_TYPES)].copy()
    rows = {}
    for platform in (0, 0.5):
        for turn in range(len(DISTINCT_TYPES)):
            cells, bulk = bd.datasets.pseudobulk(adata, "cell_type", platform=platform, rng=turn).mod.values()
            labels = cells.obs["cell_type"].astype(str)
            sizes = pd.Series(np.roll(UNBALANCED, turn), DISTINCT_TYPES)
            cells = cells[labels.groupby(labels).cumcount() < labels.map(sizes)]
            results = {"em": momf(cells, bulk), "admm": momf(cells, bulk, solver="admm", rounds=ADMM_ROUNDS)}
            rows[platform, sizes.idxmin()] = {name: rmse(fit, bulk.obsm["truth"]) for name, fit in results.items()}
    table = pd.DataFrame(rows).T.rename_axis(["platform", "rarest"])
    return pd.concat([table, table.groupby("platform").mean().assign(rarest="mean").set_index("rarest", append=True)])


if __name__ == "__main__":
    main(__doc__, [doubling, simulation, unbalanced])
