"""Small inputs for the model's array functions, and the paper's definitions written as plain loops."""

from fractions import Fraction
from math import ceil

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

from backdecon._inputs.inputs import read_all_cells


def as_cells(counts):
    """Wrap cells x genes as a source of row blocks."""
    return read_all_cells(ad.AnnData(sparse.csr_matrix(counts, dtype=np.float32)), None)[0]


def random_counts(seed, n_cells=60, n_genes=12):
    """Draw counts with many ties and zeros, in which no cell is empty."""
    rng = np.random.default_rng(seed)
    counts = rng.poisson(rng.lognormal(-0.5, 1.5, n_genes), (n_cells, n_genes))
    counts[:, 0] += 1
    return counts


def naive_bins(counts, among_non_zeros=False):
    """Bin each entry from 1 to 10, in exact arithmetic."""
    bins = np.ones(counts.shape, int)
    for gene in range(counts.shape[1]):
        shares = [Fraction(int(row[gene]), int(row.sum())) for row in counts]
        ranked = [share for share in shares if share or not among_non_zeros]
        for cell, share in enumerate(shares):
            if share:
                bins[cell, gene] = ceil(Fraction(sum(other <= share for other in ranked), len(ranked)) * 10)
    return bins


def snapshot(mdata):
    """List all that a MuData stores, to tell whether a call changed it."""
    parts = {"mdata": sorted(mdata.uns)}
    for name, adata in mdata.mod.items():
        parts[name] = [sorted(getattr(adata, slot).keys()) for slot in ("obs", "var", "obsm", "varm", "uns")]
        parts[name, "values"] = sparse.csr_array(adata.X).toarray().tobytes()
    return parts


def rmse(fractions, truth):
    return float(np.sqrt(np.mean((np.asarray(fractions) - pd.DataFrame(truth).to_numpy()) ** 2)))
