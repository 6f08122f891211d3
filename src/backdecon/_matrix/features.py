"""Which columns of the cells' matrix are genes, and what they are called."""

import re

import numpy as np
import pandas as pd
from anndata import AnnData

from backdecon._core.types import Bools

KIND_COLUMNS = re.compile("type|modality|assay|class", re.IGNORECASE)
OTHER_KINDS = re.compile(
    r"(antibody|antigen|crispr|multiplexing)\b.*|ab|adt|hto|prot(ein)?|custom|peaks?|atac|spike.?in", re.IGNORECASE
)
"""What Cell Ranger, Seurat, muon and CELLxGENE call features that are not the cell's own RNA."""
OTHER_STARTS = re.compile(
    r"(ADT|adt|CITE|HTO|AB|prot|anti)[-_:]|Hu(Ms)?(Rt)?\.|(HTO|CMO|Hashtag[-_]?)\d|ERCC-\d{5}|chr\w+[:-]\d+-\d+$"
)
OTHER_ENDS = ("pAbO", *(mark + word for mark in "-_." for word in ("ADT", "adt", "HTO", "PROT", "prot")))


def are_genes(var: pd.DataFrame) -> Bools:
    """Tell genes from antibodies, hashtags, guides, peaks and spike-ins. A matrix of these alone is taken as it is."""
    names = map(str, var.index.tolist())
    is_other = np.array([bool(OTHER_STARTS.match(n)) or n.endswith(OTHER_ENDS) or "TotalSeq" in n for n in names], bool)
    for name, column in var.items():
        if KIND_COLUMNS.search(str(name)):
            is_other |= column.isin([kind for kind in column.unique() if OTHER_KINDS.fullmatch(str(kind))]).to_numpy()
    return is_other if is_other.all() else ~is_other


def raw_var(adata: AnnData) -> pd.DataFrame:
    """Return the genes of ``.raw`` as the user knows them: renaming or annotating ``.var`` leaves ``.raw`` behind."""
    var, raw = adata.var, adata.raw.var
    if raw.index.equals(var.index):
        return var
    spellings = [
        raw.index,
        *(pd.Index(column.astype(str)) for _, column in raw.select_dtypes(exclude="number").items()),
    ]
    n_known = [var.index.isin(names).sum() for names in spellings]
    if max(n_known) < len(var) / 2:
        return var if len(raw) == len(var) else raw
    raw = raw.set_axis(spellings[np.argmax(n_known)].rename(None))
    added = var.loc[~var.index.duplicated(), var.columns.difference(raw.columns)].select_dtypes(
        exclude=["number", bool]
    )
    return raw.assign(**{str(name): column.array for name, column in added.reindex(raw.index).items()})
