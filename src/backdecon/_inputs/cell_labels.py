"""The cells' types, donors and states."""

import numpy as np
import pandas as pd
from anndata import AnnData

from backdecon._core.messages import listed, logger
from backdecon._core.types import Labels
from backdecon._reference.reference import check_n_types
from backdecon._tables.labels import read_labels


def read_cell_labels(
    adata: AnnData, groupby: str | None, donor_key: str | None, state_key: str | None
) -> tuple[Labels, Labels | None, Labels | None]:
    """Read the types, the donors and the states."""
    if groupby is None:
        raise ValueError(f"Pass the column of cell types as `groupby`. `.obs` has {listed(adata.obs.columns, 15)}.")
    types = read_types(adata, groupby)
    return types, read_donors(adata, donor_key), read_states(adata, state_key, types)


def read_types(adata: AnnData, groupby: str) -> Labels:
    """Read the cell types."""
    types = read_labels(adata.obs, groupby, argument="groupby")
    check_n_types(types.names, f"`.obs[{groupby!r}]`")
    if n_unlabelled := np.count_nonzero(types.codes < 0):
        logger.info(f"Leaving {n_unlabelled:,} cells without a label in {groupby!r} out of the reference")
    return types


def read_donors(adata: AnnData, donor_key: str | None) -> Labels | None:
    """Read the cells' donors."""
    return None if donor_key is None else read_labels(adata.obs, donor_key, argument="donor_key")


def read_states(adata: AnnData, state_key: str | None, types: Labels) -> Labels | None:
    """Read the cell states, each of which must lie within one type."""
    if state_key is None:
        return None
    states = read_labels(adata.obs, state_key, argument="state_key")
    labelled = types.codes >= 0
    if n_missing := np.count_nonzero(labelled & (states.codes < 0)):
        raise ValueError(f"{n_missing:,} labelled cells have no state in {state_key!r}. Give them their type's name.")
    n_types = pd.Series(types.codes[labelled]).groupby(states.codes[labelled]).nunique()
    if spanning := [states.names[code] for code in n_types.index[n_types > 1]]:
        raise ValueError(
            f"The states {listed(spanning)} of {state_key!r} span several cell types. "
            "A state must lie within one type: join the two labels to make it so."
        )
    return states
