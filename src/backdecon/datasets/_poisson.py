"""The simulation of the MOMF paper."""

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from scipy import sparse

from backdecon._core.docs import documented
from backdecon._core.types import Seed
from backdecon.pp import combine

PAPER_CELLS = (272, 34, 19, 17)
"""Cells per type in the paper's colorectal reference. Any further type is as rare as the last."""
VALUES_PER_DRAW = 500_000


@documented
def poisson(
    n_types: int = 3, *, n_genes: int = 10_000, n_samples: int = 590, n_cells: int = 359, rng: Seed = 0
) -> MuData:
    """Draw cells and bulk samples from MOMF's own model, as its paper does.

    Profiles are gamma distributed with shape 2 and rate 2. A cell is a Poisson draw from its type's profile, and a
    sample from a mixture of the profiles. The paper took the mixtures from its fit to tumours; here they come from a
    flat Dirichlet distribution. The defaults are the paper's sizes, and the types are as unbalanced as its reference.

    Parameters
    ----------
    n_types
        The number of cell types. The paper uses 2, 3 and 5.
    n_genes
        The number of genes.
    n_samples
        The number of bulk samples.
    n_cells
        The number of cells.
    %(rng)s

    Returns
    -------
    A new MuData, with the types in ``sc.obs["cell_type"]``, the true fractions in ``bulk.obsm["truth"]`` and the true
    profiles in ``sc.varm["truth"]``.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.poisson(5, n_genes=200, n_samples=10)
    >>> mdata["sc"].obs["cell_type"].value_counts().tolist()
    [269, 35, 19, 18, 18]
    """
    if not (2 <= n_types <= n_cells and n_genes >= 1 and n_samples >= 1):
        raise ValueError(
            f"Found {n_types} types, {n_cells} cells, {n_genes} genes and {n_samples} samples. "
            "Ask for at least two types, a cell of each, one gene and one sample."
        )
    rng = np.random.default_rng(rng)
    profiles = rng.gamma(2, 1 / 2, (n_types, n_genes))
    fractions = rng.dirichlet(np.ones(n_types), n_samples)
    abundance = np.take(PAPER_CELLS, np.arange(n_types), mode="clip").cumsum()
    # Every type has one cell, and the rest are dealt in proportion.
    sizes = 1 + np.diff(np.rint(abundance / abundance[-1] * (n_cells - n_types)).astype(int), prepend=0)
    labels = np.repeat(np.arange(n_types), sizes)

    types = [f"type {k + 1}" for k in range(n_types)]
    genes, cells, samples = (
        pd.Index([f"{name} {i + 1}" for i in range(n)])
        for name, n in {"gene": n_genes, "cell": n_cells, "sample": n_samples}.items()
    )
    blocks = np.array_split(labels, min(n_cells, 1 + n_cells * n_genes // VALUES_PER_DRAW))
    sc = AnnData(
        sparse.vstack([sparse.csr_matrix(rng.poisson(profiles[own]), dtype=np.float32) for own in blocks], "csr"),
        obs=pd.DataFrame({"cell_type": pd.Categorical.from_codes(labels, types)}, index=cells),
        var=pd.DataFrame(index=genes),
        varm={"truth": pd.DataFrame(profiles.T, genes, types)},
    )
    bulk = AnnData(
        rng.poisson(fractions @ profiles).astype(np.float32),
        obs=pd.DataFrame(index=samples),
        var=pd.DataFrame(index=genes),
        obsm={"truth": pd.DataFrame(fractions, samples, types)},
    )
    return combine(sc, bulk)
