"""The mean profile of each cell type."""

import numpy as np
import pandas as pd
from mudata import MuData

from backdecon._core.docs import documented
from backdecon._core.messages import logger
from backdecon._inputs.inputs import read_reference
from backdecon._store.slots import check_writable, modality, storable_frame, write


@documented
def signature(
    mdata: MuData,
    groupby: str | None = None,
    *,
    layer: str | None = None,
    bulk_layer: str | None = None,
    sc_mod: str = "sc",
    bulk_mod: str = "bulk",
) -> None:
    """Compute each cell type's mean counts per million, for all of the cells' genes.

    This is for looking at and exporting. To reuse cells later, save :func:`backdecon.pp.reference`, which keeps
    their sizes too.
    The bulk is not read; its options are accepted so that one set of options serves every call.

    Parameters
    ----------
    %(mdata)s
    groupby
        The column of the cells' ``.obs`` that holds their types or clusters.
    %(sources)s

    Returns
    -------
    Nothing. Genes x types are stored in ``sc.varm["signature"]``; ``bd.get.signature(mdata, "signature")`` reads them.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.tl.signature(mdata, "cell_type")
    >>> mdata["sc"].varm["signature"].loc["MS4A1"].idxmax()
    'B'
    """
    sc = modality(mdata, sc_mod, "sc_mod")
    check_writable("_signature", sc, ["varm/signature"])
    reference, var = read_reference(sc, groupby, layer=layer)
    means = reference.mean
    if not var.index.equals(sc.var_names):  # `.raw` has genes of its own
        means = pd.DataFrame(means, var.index).groupby(level=0).sum().reindex(sc.var_names).to_numpy()
    record = {"groupby": groupby, "types": np.array(reference.types, dtype=object)}
    write("_signature", sc, {"varm/signature": storable_frame(means, sc.var_names, reference.types)}, record)
    logger.info(f"Mean counts per million of {len(reference.types)} types. Added sc.varm[signature]")
