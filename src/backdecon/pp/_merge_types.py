"""Join fine cell types into coarse ones."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from mudata import MuData

from backdecon._core.docs import documented
from backdecon._core.messages import logger
from backdecon._store.slots import check_writable, modality, write
from backdecon._tables.labels import read_labels, read_name_map, renamed


@documented
def merge_types(
    mdata: MuData, groupby: str, type_map: Mapping[Any, Any], *, key_added: str = "merged_type", sc_mod: str = "sc"
) -> None:
    """Join fine cell types into coarse ones, as for those that :func:`backdecon.tl.similar_types` finds too alike.

    Parameters
    ----------
    %(mdata)s
    groupby
        The column of the cells' ``.obs`` that holds the fine types.
    type_map
        The coarse type of each fine type. Others keep their names, and those mapped to `None` lose their label.
    key_added
        The column to store the coarse types in.
    sc_mod
        The modality that holds the cells.

    Returns
    -------
    Nothing. The coarse types are stored in ``sc.obs[key_added]``; pass that name as `groupby`.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.pp.merge_types(mdata, "cell_type", {"Cytotoxic": "T and NK", "Resting T": "T and NK"})
    >>> mdata["sc"].obs["merged_type"].nunique()
    4
    """
    sc = modality(mdata, sc_mod, "sc_mod")
    fine = read_labels(sc.obs, groupby, argument="groupby")
    coarse = renamed(fine, read_name_map(type_map, fine.names, "type_map"))
    # Its own name in the ledger keeps a result that is stored under the same key from replacing the column.
    owner, slots = f"types {key_added}", {f"obs/{key_added}": pd.Categorical.from_codes(coarse.codes, coarse.names)}
    check_writable(owner, sc, slots)
    write(owner, sc, slots)
    logger.info(f"Merged {len(fine.names)} types into {len(coarse.names)}. Added sc.obs[{key_added}]")
