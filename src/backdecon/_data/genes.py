"""Match the genes of a reference with those of a bulk."""

from typing import NamedTuple

import pandas as pd
from mudata import MuData

from backdecon._messages import listed
from backdecon._types import Ints


class GeneMatch(NamedTuple):
    """The genes that both sides have. Columns that share a position are summed."""

    names: pd.Index
    """Unique, as the reference spells them."""
    reference_columns: Ints
    """For each gene of the reference its position in `names`, or -1."""
    bulk_columns: Ints
    """For each gene of the bulk its position in `names`, or -1."""


def match_genes(mdata: MuData, reference_var: pd.DataFrame, bulk_var: pd.DataFrame) -> GeneMatch:
    """Match the cells' or a signature's genes with the bulk's, by the rules that `mdata` was combined with."""
    names = reference_var.index.unique()
    names = names[names.isin(bulk_var.index)]
    if names.empty:
        raise ValueError(
            f"The reference and the bulk share no gene. The reference has {listed(reference_var.index)}; "
            f"the bulk has {listed(bulk_var.index)}. Give both the same kind of identifier."
        )
    return GeneMatch(names, names.get_indexer(reference_var.index), names.get_indexer(bulk_var.index))
