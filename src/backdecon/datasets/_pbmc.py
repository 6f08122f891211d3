"""Real blood cells that need no download."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from scipy import sparse

from backdecon._core.docs import documented
from backdecon._core.kernels import import_scanpy
from backdecon._core.types import Seed

from ._mixtures import mixtures

COARSE_TYPES = {
    "CD19+ B": "B",
    "CD14+ Monocyte": "Monocyte",
    "Dendritic": "Dendritic",
    "CD4+/CD25 T Reg": "Resting T",
    "CD4+/CD45RO+ Memory": "Resting T",
    "CD4+/CD45RA+/CD25- Naive T": "Resting T",
    "CD8+/CD45RA+ Naive Cytotoxic": "Resting T",
    "CD8+ Cytotoxic T": "Cytotoxic",
    "CD56+ NK": "Cytotoxic",
}


def pbmc68k() -> AnnData:
    """Return the real blood cells that ship inside scanpy, as raw counts.

    They are a sample of the 68,000 cells of Zheng et al. (2017), cut to 765 genes. ``obs["bulk_labels"]`` holds that
    study's labels, and ``obs["cell_type"]`` joins them into five types. The 13 CD34+ cells are left out.

    Returns
    -------
    687 cells x 765 genes, with ``obsm["X_umap"]``.

    Examples
    --------
    >>> import backdecon as bd
    >>> bd.datasets.pbmc68k().shape
    (687, 765)
    """
    return _prepared().copy()


@documented
def pbmc_mixtures(*, eta: float = 50, delta: float = 0, rng: Seed = 0) -> MuData:
    """Return a small example: real cells from :func:`pbmc68k`, and simulated bulks from :func:`mixtures`.

    Parameters
    ----------
    eta
        The concentration of the samples around their subtype's mean composition.
    delta
        The strength of the noise.
    %(rng)s

    Returns
    -------
    425 cells with ``cell_type`` and ``subtype``, and 80 samples with ``subtype`` and ``obsm["truth"]``.

    Examples
    --------
    >>> import backdecon as bd
    >>> bd.datasets.pbmc_mixtures()["bulk"].shape
    (80, 765)
    """
    return mixtures(_prepared(), "cell_type", eta=eta, delta=delta, n_samples=5, rng=rng)


@cache
def _prepared() -> AnnData:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about scanpy's own file and imports, which the user can do nothing about
        source = import_scanpy().datasets.pbmc68k_reduced()
    # Only some versions of scanpy keep the counts, but in all `.raw` is log1p of the counts per 10,000.
    counts = np.rint(np.expm1(source.raw.X.toarray()) * source.obs[["n_counts"]].to_numpy() / 1e4)
    labels = source.obs["bulk_labels"].astype(str).rename_axis(None)
    kept = labels.isin(COARSE_TYPES).to_numpy()
    return AnnData(
        sparse.csr_matrix(counts[kept], dtype=np.float32),
        obs=pd.DataFrame({"cell_type": labels[kept].map(COARSE_TYPES), "bulk_labels": labels[kept]}, dtype="category"),
        var=pd.DataFrame(index=source.raw.var_names.rename(None)),
        obsm={"X_umap": source.obsm["X_umap"][kept]},
    )
