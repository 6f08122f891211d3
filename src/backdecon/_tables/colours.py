"""The colours that scanpy keeps for a column's categories."""

import pandas as pd
from anndata import AnnData

from .labels import as_text


def stored_colours(adata: AnnData, column: str | None) -> dict[str, str]:
    """Return each category's colour, if scanpy has stored any that still fit."""
    if column not in adata.obs or f"{column}_colors" not in adata.uns:
        return {}
    names, colours = pd.Categorical(adata.obs[column]).categories, adata.uns[f"{column}_colors"]
    return dict(zip(map(as_text, names), colours, strict=False)) if len(colours) >= len(names) else {}


def copy_colours(adata: AnnData, source: str | None, target: str) -> None:
    """Give a new column the colours of the same names in another, and never those of an earlier run."""
    colours = stored_colours(adata, source)
    if target in adata.obs and set(names := adata.obs[target].cat.categories) <= set(colours):
        adata.uns[f"{target}_colors"] = [colours[name] for name in names]
    elif f"{target}_colors" in adata.uns:
        del adata.uns[f"{target}_colors"]
