"""Which cell types a bulk can hardly tell apart."""

import numpy as np
import pandas as pd
from mudata import MuData

from backdecon._core.docs import documented
from backdecon._inputs.inputs import read_inputs
from backdecon._methods.robust.genes import count_twofold_genes
from backdecon._methods.robust.profiles import Molecules

LEAST_GENES = 20


@documented
def similar_types(
    mdata: MuData,
    groupby: str | None = None,
    *,
    donor_key: str | None = None,
    layer: str | None = None,
    bulk_layer: str | None = None,
    sc_mod: str = "sc",
    bulk_mod: str = "bulk",
) -> pd.DataFrame:
    """Report the pairs of types that are too alike to separate in a bulk.

    Any method will trade such types against each other. Trust their sum, or join them with
    :func:`backdecon.pp.merge_types`.

    Parameters
    ----------
    %(mdata)s
    groupby
        The column of the cells' ``.obs`` that holds their types or clusters.
    donor_key
        The column of the cells' ``.obs`` that holds their donors. With it, a difference must hold across donors.
    %(sources)s

    Returns
    -------
    A row per pair of ``type`` and ``other``, the most alike first. Nothing is stored.

    ``n_genes``
        The number of shared genes that differ at least twofold, after taking off two standard errors.
    ``too_alike``
        Whether there are under 20 such genes.
    ``n_cells``
        The cells of the rarer type. A type with few cells looks like many others: it needs more cells, not merging.

    Examples
    --------
    >>> import backdecon as bd
    >>> pairs = bd.tl.similar_types(bd.datasets.pbmc_mixtures(), "cell_type")
    >>> sorted(pairs.loc[0, ["type", "other"]])
    ['Cytotoxic', 'Resting T']
    """
    inputs = read_inputs(mdata, layer=layer, bulk_layer=bulk_layer, sc_mod=sc_mod, bulk_mod=bulk_mod)
    reference = inputs.reference(groupby, donor_key=donor_key)
    profiles = Molecules.of(reference).profiles()
    first, second = np.triu_indices(len(reference.types), 1)
    n_genes = count_twofold_genes(profiles)[first, second]
    names, n_cells = np.array(reference.types, dtype=object), reference.n_cells
    pairs = pd.DataFrame({"type": names[first], "other": names[second], "n_genes": n_genes})
    pairs["too_alike"] = n_genes < LEAST_GENES
    pairs["n_cells"] = np.minimum(n_cells[first], n_cells[second])
    return pairs.sort_values("n_genes", kind="stable", ignore_index=True)
