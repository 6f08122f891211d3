"""A sample of a comparison's scored cells, with their markers' expression."""

import numpy as np
import pandas as pd
from mudata import MuData

from backdecon._data.comparisons import find_comparison, order_of, unpack
from backdecon._data.gene_groups import find_genes
from backdecon._data.inputs import read_inputs
from backdecon._model.ranks import count_at_or_below
from backdecon._types import Ints


def marker_ranks(mdata: MuData, key: str | None, rows: Ints, sc_mod: str, bulk_mod: str) -> pd.DataFrame:
    """Return markers x the cells at these ascending positions: each value's rank among them, and 0 for a zero."""
    comparison = unpack(find_comparison(mdata, key))
    layers = {name: comparison.parameters.get(name) for name in ("layer", "bulk_layer")}
    inputs = read_inputs(mdata, **layers, sc_mod=sc_mod, bulk_mod=bulk_mod)
    genes = find_genes(inputs, comparison.markers.index)
    if genes.min() < 0 or order_of(mdata.mod[sc_mod].obs_names) != comparison.cell_order:
        raise ValueError("The cells or genes have changed since the comparison was made. Run `bd.tl.backward` again.")
    counts, totals = inputs.cells.select(genes).take(rows)
    shares = counts.toarray().T / np.maximum(totals, np.finfo(float).tiny)
    return pd.DataFrame(count_at_or_below(shares, shares) / len(rows), comparison.markers.index, rows)
