"""Objects from `anndata.experimental.read_lazy`, whose annotations are on disk as well as their matrices."""

import warnings
from typing import Any

import pandas as pd
from anndata import AnnData

from backdecon._core.messages import logger


def load_annotations(adata: AnnData) -> None:
    """Load the tables and ``.uns`` in place, as MuData needs them. Every matrix stays where it is."""
    if isinstance(adata.obs, pd.DataFrame) and isinstance(adata.var, pd.DataFrame):
        return
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(Variable|Observation) names are not unique")
        adata.obs, adata.var = _table(adata.obs), _table(adata.var)
        for aligned, names in ((adata.obsm, adata.obs_names), (adata.varm, adata.var_names)):
            for key, value in list(aligned.items()):
                if hasattr(value, "iloc"):
                    aligned[key] = _table(value).set_axis(names)
        if adata.raw is not None:
            adata.raw = AnnData(adata.raw.X, var=_table(adata.raw.var), varm=dict(adata.raw.varm))
    adata.uns = AnnData(uns=adata.uns).to_memory().uns
    logger.info(f"Loaded the annotations of {adata.n_obs:,} x {adata.n_vars:,}; the matrices stay on disk")


def _table(table: Any) -> pd.DataFrame:
    return table if isinstance(table, pd.DataFrame) else table.to_memory()
