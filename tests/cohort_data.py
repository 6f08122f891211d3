"""A simulated cohort in which known genes change in known types."""

import anndata as ad
import numpy as np
import pandas as pd
from tissue_data import Tissue

import backdecon as bd

N_CHANGED, LOG2_CHANGE = 40, 1.5


def cohort(changing=("T0",), *, x=None, seed=0, expands=1, missing=None, sample_effects=0.0, **options):
    """Return a deconvolved cohort with the column "x", and the true log2 changes per unit of it, genes x types.

    The type at the position `expands` doubles with x. `sample_effects` are log factors, samples x genes.
    """
    tissue = Tissue(seed)
    rng, x = tissue.rng, np.arange(40) % 2 if x is None else np.asarray(x)
    truth = 0 * tissue.signature
    shares = tissue.signature.div(tissue.signature.sum(axis=1), axis=0)
    if changing:
        genes = rng.choice(truth.index[(shares[list(changing)] > 0.15).all(axis=1)], N_CHANGED, replace=False)
        truth.loc[genes, list(changing)] = np.resize([LOG2_CHANGE, -LOG2_CHANGE], (len(changing), N_CHANGED)).T
    fractions = np.array([rng.dirichlet(5 * np.where(np.arange(4) == expands, 2.0**value, 1)) for value in x])
    within = tissue.profiles.T * 2 ** (truth.to_numpy() * x[:, None, None] + rng.normal(0, 0.2, (len(x), *truth.shape)))
    mixed = np.einsum("sgk,sk->sg", within, fractions) * np.exp(rng.normal(0, 0.3, len(truth)) + sample_effects)
    obs = pd.DataFrame({"x": x}, [f"s{j}" for j in range(len(x))])
    cells = tissue.cells()
    mdata = bd.pp.combine(
        cells[cells.obs["cell_type"] != missing].copy(),
        ad.AnnData(rng.poisson(1e6 * mixed).astype(float), obs, truth[[]]),
    )
    bd.tl.deconvolve(mdata, "cell_type", **options)
    return mdata, truth
