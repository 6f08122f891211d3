"""The mean profile of each cell type."""

import numpy as np
import pandas as pd
from mudata import MuData

from backdecon._core.docs import documented
from backdecon._core.messages import logger
from backdecon._inputs.inputs import modality, read_all_cells, read_types
from backdecon._reference.sums import summarise
from backdecon._store.slots import check_writable, storable_frame, write


@documented
def signature(
    mdata: MuData,
    groupby: str,
    *,
    layer: str | None = None,
    bulk_layer: str | None = None,
    sc_mod: str = "sc",
    bulk_mod: str = "bulk",
) -> None:
    """Compute each cell type's mean counts per million, for all of the cells' genes.

    This is for looking at and exporting. The other tools compute their own, so that none can be out of date.
    The bulk is not read; its options are accepted so that one set of options serves every call.

    Parameters
    ----------
    %(mdata)s
    groupby
        The column of the cells' ``.obs`` that holds their types or clusters.
    %(sources)s

    Returns
    -------
    Nothing. Genes x types are stored in ``sc.varm["signature"]``.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.tl.signature(mdata, "cell_type")
    >>> mdata["sc"].varm["signature"].loc["MS4A1"].idxmax()
    'B'
    """
    sc = modality(mdata, sc_mod, "sc_mod")
    types = read_types(sc, groupby)
    check_writable("_signature", sc, ["varm/signature"])
    cells, var = read_all_cells(sc, layer)
    means = summarise(cells, types).reference().mean
    if not var.index.equals(sc.var_names):  # `.raw` has genes of its own
        means = pd.DataFrame(means, var.index).groupby(level=0).sum().reindex(sc.var_names).to_numpy()
    record = {"groupby": groupby, "types": np.array(types.names, dtype=object)}
    write("_signature", sc, {"varm/signature": storable_frame(means, sc.var_names, types.names)}, record)
    logger.info(f"Mean counts per million of {len(types.names)} types. Added sc.varm[signature]")
