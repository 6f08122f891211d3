"""A sample of a comparison's scored cells, with their markers' expression."""

import numpy as np
import pandas as pd
from mudata import MuData

from backdecon._backward.ranks import count_at_or_below
from backdecon._backward.storage import find_comparison, order_of, unpack
from backdecon._core.types import Ints
from backdecon._inputs.gene_groups import find_genes
from backdecon._inputs.inputs import reread_inputs


def marker_ranks(
    mdata: MuData, key: str | None, rows: Ints, sc_mod: str, bulk_mod: str
) -> tuple[pd.DataFrame, pd.Series]:
    """Return each marker's rank among the cells at these ascending positions (0 for a zero), and its group."""
    comparison = unpack(find_comparison(mdata, key))
    inputs = reread_inputs(mdata, comparison.parameters, sc_mod, bulk_mod)
    genes = find_genes(inputs, comparison.markers.index)
    if genes.min() < 0 or order_of(mdata.mod[sc_mod].obs_names) != comparison.cell_order:
        raise ValueError("The cells or genes have changed since the comparison was made. Run `bd.tl.backward` again.")
    counts, totals = inputs.cells.select(genes).take(rows)
    shares = counts.toarray().T / np.maximum(totals, np.finfo(float).tiny)
    return pd.DataFrame(
        count_at_or_below(shares, shares) / len(rows), comparison.markers.index, rows
    ), comparison.markers
