"""Pair single cells with a bulk cohort."""

import pandas as pd
from anndata import AnnData
from mudata import MuData

from backdecon._data.genes import match_genes
from backdecon._messages import logger


def combine(sc: AnnData | None, bulk: AnnData | pd.DataFrame) -> MuData:
    """Check a single-cell reference and a bulk cohort, match their genes, and hold both in one object.

    No matrix is copied, and results appear on the objects that you pass in.

    Parameters
    ----------
    sc
        Cells x genes, as clustered in scanpy. `None` if you have only a ready signature.
    bulk
        Samples x genes, as counts or TPM.

    Returns
    -------
    A MuData with the modalities ``"sc"`` and ``"bulk"``, which share their genes (``axis=1``).

    Examples
    --------
    >>> import backdecon as bd
    >>> example = bd.datasets.pbmc_mixtures()
    >>> mdata = bd.pp.combine(example["sc"], example["bulk"].to_df())
    >>> list(mdata.mod)
    ['sc', 'bulk']
    """
    if isinstance(bulk, pd.DataFrame):
        bulk = AnnData(bulk.rename(index=str, columns=str))
    for name, data in {"sc": sc, "bulk": bulk}.items():
        if not isinstance(data, AnnData) and (name, data) != ("sc", None):
            raise TypeError(f"`{name}` must be an AnnData, found {type(data).__name__}.")
    if sc is None:
        return MuData({"bulk": bulk}, axis=1)
    mdata = MuData({"sc": sc, "bulk": bulk}, axis=1)
    shared = match_genes(mdata, sc.var, bulk.var).names
    logger.info(f"{len(shared):,} genes are shared, of {sc.n_vars:,} in the cells and {bulk.n_vars:,} in the bulk")
    return mdata
