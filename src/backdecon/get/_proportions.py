"""Fractions per sample."""

import pandas as pd
from mudata import MuData

from backdecon._data.inputs import modality
from backdecon._data.results import load_samples_table
from backdecon._docs import documented


@documented
def proportions(mdata: MuData, key: str | None = None, *, bulk_mod: str = "bulk") -> pd.DataFrame:
    """Return the fraction of each cell type in each bulk sample."""
    return load_samples_table(modality(mdata, bulk_mod, "bulk_mod"), key)
