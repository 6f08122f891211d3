"""Everything that a call reads from a MuData, checked before any fitting."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from backdecon._core.messages import listed, logger, warn
from backdecon._core.types import Floats, Labels
from backdecon._genes.matching import GeneMatch, match_genes
from backdecon._matrix.bulk import Bulk, Unit, read_bulk_units
from backdecon._matrix.cells import Cells, Storage, find_cells
from backdecon._tables.labels import read_labels

MAX_TYPES = 250
FEW_CELLS = 5


@dataclass(frozen=True)
class Inputs:
    """A bulk and its reference, on the genes that they share."""

    sc: AnnData | None
    bulk: AnnData
    reference_var: pd.DataFrame
    match: GeneMatch
    units: dict[Unit, Bulk]
    _cells: Cells | None = None
    signature: pd.DataFrame | None = None
    """A ready signature, on the shared genes."""

    @property
    def genes(self) -> pd.Index:
        """The shared genes."""
        return self.match.names

    @property
    def cells(self) -> Cells:
        """The cells, on the shared genes."""
        if self._cells is None:
            raise ValueError("This needs single cells, and none were read.")
        return self._cells


def modality(mdata: MuData, name: str, argument: str) -> AnnData:
    """Return a modality, for the argument of that name."""
    if not isinstance(mdata, MuData):
        raise TypeError(f"Expected a MuData, found {type(mdata).__name__}. Make one with `bd.pp.combine(adata, bulk)`.")
    if name not in mdata.mod:
        raise KeyError(f"The MuData has no modality {name!r}, only {listed(mdata.mod)}. Name one with `{argument}=`.")
    return mdata.mod[name]


def read_inputs(mdata: MuData, *, layer: str | None, bulk_layer: str | None, sc_mod: str, bulk_mod: str) -> Inputs:
    """Read the cells and the bulk."""
    sc, bulk = modality(mdata, sc_mod, "sc_mod"), modality(mdata, bulk_mod, "bulk_mod")
    storage = find_cells(sc, layer)
    match = match_genes(mdata, storage.var, bulk.var)
    cells = Cells(storage, match.reference_columns, len(match.names), _recorded_sizes(sc, storage))
    return Inputs(sc, bulk, storage.var, match, read_bulk_units(bulk, bulk_layer, match.bulk_columns), cells)


def reread_inputs(mdata: MuData, parameters: Mapping[str, Any], sc_mod: str, bulk_mod: str) -> Inputs:
    """Read the cells and the bulk from the layers that a stored call used."""
    layer, bulk_layer = parameters.get("layer"), parameters.get("bulk_layer")
    return read_inputs(mdata, layer=layer, bulk_layer=bulk_layer, sc_mod=sc_mod, bulk_mod=bulk_mod)


def read_bulk_inputs(
    mdata: MuData, signature: pd.DataFrame | None = None, *, bulk_layer: str | None, sc_mod: str, bulk_mod: str
) -> Inputs:
    """Read the bulk, alone or with a ready signature."""
    bulk = modality(mdata, bulk_mod, "bulk_mod")
    var = bulk.var if signature is None else pd.DataFrame(index=checked_signature(signature).index.astype(str))
    match = match_genes(mdata, var, bulk.var)
    if signature is not None:
        signature = signature.groupby(match.reference_columns).sum().drop(index=-1, errors="ignore").astype(float)
        signature = signature.set_axis(match.names).rename(columns=str)
    units = read_bulk_units(bulk, bulk_layer, match.bulk_columns)
    return Inputs(mdata.mod.get(sc_mod), bulk, var, match, units, signature=signature)


def read_all_cells(adata: AnnData, layer: str | None) -> tuple[Cells, pd.DataFrame]:
    """Read the cells on all of their own genes, and return those."""
    storage = find_cells(adata, layer)
    n_genes = len(storage.var)
    return Cells(storage, np.arange(n_genes), n_genes, _recorded_sizes(adata, storage)), storage.var


def read_types(adata: AnnData, groupby: str) -> Labels:
    """Read the cell types."""
    types = read_labels(adata.obs, groupby, argument="groupby")
    if not 2 <= len(types.names) <= MAX_TYPES:
        raise ValueError(
            f"`.obs[{groupby!r}]` has {len(types.names):,} cell type(s): {listed(types.names)}. "
            f"Deconvolution needs from 2 to {MAX_TYPES}; name a column of clusters or annotations."
        )
    if n_unlabelled := np.count_nonzero(types.codes < 0):
        logger.info(f"Leaving {n_unlabelled:,} cells without a label in {groupby!r} out of the reference")
    sizes = np.bincount(types.codes[types.codes >= 0])
    if tiny := [name for name, size in zip(types.names, sizes, strict=True) if size < FEW_CELLS]:
        warn(f"The types {listed(tiny)} have under {FEW_CELLS} cells, so their profiles are noisy. Consider merging.")
    return types


def read_states(adata: AnnData, state_key: str, types: Labels) -> Labels:
    """Read the cell states, each of which must lie within one type."""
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


def checked_signature(signature: pd.DataFrame) -> pd.DataFrame:
    """Refuse what is not a linear table of genes x types."""
    if not isinstance(signature, pd.DataFrame):
        raise TypeError(f"`signature` must be a DataFrame of genes x types, found {type(signature).__name__}.")
    if text := [name for name, dtype in signature.dtypes.items() if not pd.api.types.is_numeric_dtype(dtype)]:
        raise ValueError(f"The signature's columns {listed(text)} are not numbers. Put the genes in its index.")
    if not 2 <= signature.shape[1] <= MAX_TYPES or not signature.columns.astype(str).is_unique:
        raise ValueError(
            f"The signature needs from 2 to {MAX_TYPES} distinct types as columns, and genes as rows. "
            f"Its columns are {listed(signature.columns)}."
        )
    values = signature.to_numpy(float)
    if (faulty := ~(np.isfinite(values) & (values >= 0)).all(axis=1)).any():
        raise ValueError(
            f"The signature has negative, missing or infinite values for {listed(signature.index[faulty])}. "
            "Give linear mean expression, and remove genes that were not measured."
        )
    return signature


def _recorded_sizes(adata: AnnData, storage: Storage) -> Floats | None:
    """Return the totals that normalised cells had, unless they were recorded after normalising."""
    if storage.scale.kind == "counts" or "total_counts" not in adata.obs:
        return None
    sizes = pd.to_numeric(adata.obs["total_counts"], errors="coerce").to_numpy(float)
    are_original = np.all(np.isfinite(sizes)) and sizes.std() > 0.01 * sizes.mean() and np.mean(sizes % 1 == 0) > 0.5
    return sizes if are_original else None
