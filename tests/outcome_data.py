"""Cohorts with known fractions, for the outcome analyses and their plots."""

import numpy as np
import pandas as pd
from anndata import AnnData

import backdecon as bd


def compositions(n_samples, n_types, rng, concentration=5):
    values = rng.dirichlet(np.full(n_types, concentration), n_samples)
    return pd.DataFrame(values, index=[f"s{j}" for j in range(n_samples)], columns=[f"t{k}" for k in range(n_types)])


def follow_up(log_hazard, rng, censoring=2):
    """Draw times and events; `censoring` is the mean time to censoring."""
    event, censored = rng.exponential(np.exp(-np.asarray(log_hazard))), rng.exponential(censoring, len(log_hazard))
    return pd.Series(np.minimum(event, censored), name="time"), pd.Series(event < censored, name="event")


def cohort(fractions, **obs):
    """Return a MuData whose latest result is these fractions, by deconvolving exact mixtures of distinct profiles."""
    genes = [f"g{i}" for i in range(4 * fractions.shape[1])]
    signature = pd.DataFrame(np.eye(fractions.shape[1]).repeat(4, axis=0) * 1e5 + 10, genes, fractions.columns)
    bulk = AnnData(fractions @ signature.T)
    for name, values in obs.items():
        bulk.obs[name] = values.array if isinstance(values, pd.Series) else values
    mdata = bd.pp.combine(AnnData(signature.T.reset_index(drop=True).rename(index=str)), bulk)
    bd.tl.deconvolve(mdata, signature=signature, method="lsfit")
    return mdata
