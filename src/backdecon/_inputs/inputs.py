"""Everything that a call reads from a MuData, checked before any fitting."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from backdecon._core.types import Bools, Floats, Ints, Labels
from backdecon._genes.matching import GeneMatch, match_genes
from backdecon._matrix.bulk import Bulk, Unit, check_linear, read_bulk_units
from backdecon._matrix.cells import Cells
from backdecon._matrix.storage import find_cells, warn_of_cut_genes
from backdecon._matrix.view import BulkView
from backdecon._reference.merging import merge_types
from backdecon._reference.reference import Reference, check_n_types
from backdecon._reference.saved import from_anndata, is_of_cells, is_saved_reference
from backdecon._reference.sums import summarise
from backdecon._store.record import checksums, label_digest
from backdecon._store.results import sample_ids
from backdecon._store.slots import modality
from backdecon._tables.labels import read_labels, renamed
from backdecon._tables.subtypes import SubtypeKey, read_subtypes

from .cell_labels import read_cell_labels

NEEDS_CELLS = "This needs single cells, and a saved reference holds only their sums. Use the cells in its place."


@dataclass(frozen=True)
class Inputs:
    """A bulk with its cells, with a ready reference or alone, on the genes that they share."""

    sc: AnnData | None
    """The modality of the cells or of a saved reference, whether or not it was read."""
    bulk: AnnData
    reference_var: pd.DataFrame
    match: GeneMatch
    units: dict[Unit, Bulk]
    source: Cells | AnnData | None = None
    """Single cells, or a reference as `pp.reference` makes it."""
    flags: Ints | None = None
    """Why each sample is left out, or zero, once they have been screened."""

    @property
    def genes(self) -> pd.Index:
        """The shared genes."""
        return self.match.names

    @property
    def cells(self) -> Cells:
        """The single cells, on the shared genes."""
        if not isinstance(self.source, Cells):
            raise ValueError(NEEDS_CELLS)
        return self.source

    @property
    def single_cells(self) -> AnnData:
        """The object that holds them."""
        if self.sc is None or not isinstance(self.source, Cells):
            raise ValueError(NEEDS_CELLS)
        return self.sc

    @property
    def has_failed(self) -> Bools:
        """For each sample, whether its library failed."""
        return self.units["counts"].has_failed

    def view(self, genes: Ints, unit: Unit = "tpm") -> BulkView:
        """Return the shared genes at these positions, in the samples that have neither failed nor been flagged."""
        is_used = ~self.has_failed if self.flags is None else self.flags == 0
        return BulkView(self.units[unit], genes, np.flatnonzero(is_used))

    def sample_subtypes(self, key: SubtypeKey) -> Labels:
        """Read the samples' subtypes. A failed library tells nothing of its subtype, so it gets none."""
        subtypes = read_subtypes(self.bulk, key, "bulk")
        return renamed(subtypes._replace(codes=np.where(self.has_failed, -1, subtypes.codes)))

    def positions(self, reference: Reference) -> Ints:
        """Return the positions of a reference's genes among the shared ones."""
        return np.arange(len(self.genes)) if reference.genes is self.genes else self.genes.get_indexer(reference.genes)

    def reference(
        self,
        groupby: str | None = None,
        genes: Ints | None = None,
        *,
        donor_key: str | None = None,
        state_key: str | None = None,
    ) -> Reference:
        """Describe the types on the shared genes at these positions, by default all. Cells are summed to do so."""
        if isinstance(self.source, AnnData):
            reference = _read_saved(self.source, groupby, donor_key, state_key, self.match)
            if reference.kind == "signature":
                check_linear(reference.mean, self.units["tpm"])
            reference = reference if genes is None else reference.select(genes)
            return self.in_bulk_units(reference) if reference.kind == "signature" else reference
        types, donors, states = read_cell_labels(self.single_cells, groupby, donor_key, state_key)
        cells, names = (self.cells, self.genes) if genes is None else (self.cells.select(genes), self.genes[genes])
        return summarise(cells, names, types, donors=donors, states=states)

    def in_bulk_units(self, signature: Reference) -> Reference:
        """Bring a signature from any unit to the bulk's by one factor, since some stopping rules depend on it."""
        level = self.units["tpm"].mean_per_million[self.positions(signature)].mean()
        return replace(signature, mean=signature.mean * (level / max(signature.mean.mean(), np.finfo(float).tiny)))

    def label_digest(self, groupby: str | None) -> str:
        """Digest the cells' types, if there are any."""
        if groupby is None or self.sc is None or not isinstance(self.source, Cells):
            return ""
        return label_digest(read_labels(self.sc.obs, groupby, argument="groupby"))

    def sample_digests(self) -> Floats:
        """Digest each sample's counts and TPM."""
        counts, tpm = self.units["counts"], self.units["tpm"]
        first = checksums(counts.values, self.bulk.var_names)
        return np.hstack([first, first if tpm is counts else checksums(tpm.values, self.bulk.var_names)])

    def completed(self, call: Mapping[str, Any], reference: Reference | None, genes: Ints | None) -> dict[str, Any]:
        """Add to a call's record what it read: the bulk, and the reference on the shared genes at these positions."""
        digests: dict[str, Any] = {"bulk": self.sample_digests()}
        if reference is not None and genes is not None:
            digests["reference"] = self.profile_digests(reference, genes)
        if labels := self.label_digest(call["parameters"].get("groupby")):
            digests["labels"] = labels
        return {
            **call,
            "digests": digests,
            "read": self._what_was_read(reference) | ({} if genes is None else {"used_genes": len(genes)}),
            "samples": sample_ids(self.bulk, digests["bulk"]),
            "from_modality": reference is not None and (isinstance(self.source, Cells) or self.source is self.sc),
        }

    def _what_was_read(self, reference: Reference | None) -> dict[str, Any]:
        """Count the genes, cells and donors, for a report."""
        account: dict[str, Any] = dict(
            zip(("reference_genes", "bulk_genes", "shared_genes"), self.match.sizes, strict=True)
        )
        account |= {"bulk_is_counts": self.units["counts"].depth is not None}
        account |= {"bulk_has_tpm": self.units["tpm"] is not self.units["counts"]}
        if reference is not None:
            account |= {"reference_kind": reference.kind, "n_cells": reference.n_cells}
            account |= {"malignant": np.array(reference.malignant, object)} if reference.malignant else {}
            account |= {} if reference.donors is None else {"n_donors": reference.donors.n_donors}
        return account

    def profile_digests(self, reference: Reference, genes: Ints) -> Floats:
        """Digest each type's profile on the shared genes at these positions, with the types in the order of names."""
        rows = pd.Index(self.positions(reference)).get_indexer(genes)
        return checksums(reference.mean[rows].T, self.genes[genes])[np.argsort(reference.types)]


def read_inputs(
    mdata: MuData,
    *,
    layer: str | None,
    bulk_layer: str | None,
    sc_mod: str,
    bulk_mod: str,
    reference: AnnData | None = None,
) -> Inputs:
    """Read the bulk, with this saved reference or else with the cells or the reference in `sc_mod`."""
    bulk = modality(mdata, bulk_mod, "bulk_mod")
    given = modality(mdata, sc_mod, "sc_mod") if reference is None else reference
    source: Cells | AnnData
    if is_saved_reference(given):
        refuse_layer(layer)
        source, var, match = given, given.var, match_genes(mdata, given.var, bulk.var)
        if is_of_cells(given):
            warn_of_cut_genes(var, bulk.n_vars)
    else:
        storage = find_cells(given, layer)
        var, match = storage.var, match_genes(mdata, storage.var, bulk.var)
        source = Cells(storage, match.reference_columns, len(match.names))
        warn_of_cut_genes(storage, bulk.n_vars)
    units = read_bulk_units(bulk, bulk_layer, match.bulk_columns)
    return Inputs(mdata.mod.get(sc_mod), bulk, var, match, units, source)


def read_bulk_inputs(mdata: MuData, *, bulk_layer: str | None, sc_mod: str, bulk_mod: str) -> Inputs:
    """Read the bulk alone."""
    bulk = modality(mdata, bulk_mod, "bulk_mod")
    match = match_genes(mdata, bulk.var, bulk.var)
    return Inputs(mdata.mod.get(sc_mod), bulk, bulk.var, match, read_bulk_units(bulk, bulk_layer, match.bulk_columns))


def read_all_cells(adata: AnnData, layer: str | None) -> tuple[Cells, pd.DataFrame]:
    """Read the cells on all of their own genes, and return those."""
    if is_saved_reference(adata):
        raise ValueError(NEEDS_CELLS)
    storage = find_cells(adata, layer)
    n_genes = len(storage.var)
    return Cells(storage, np.arange(n_genes), n_genes), storage.var


def read_reference(
    adata: AnnData,
    groupby: str | None,
    *,
    layer: str | None = None,
    donor_key: str | None = None,
    state_key: str | None = None,
    purified: bool | None = None,
) -> tuple[Reference, pd.DataFrame]:
    """Describe cells or a saved reference on all of their own genes, and return the table of those."""
    if is_saved_reference(adata):
        refuse_layer(layer)
        return _read_saved(adata, groupby, donor_key, state_key), adata.var
    types, donors, states = read_cell_labels(adata, groupby, donor_key, state_key)
    cells, var = read_all_cells(adata, layer)
    warn_of_cut_genes(cells.storage)
    return summarise(cells, var.index, types, donors=donors, states=states, purified=purified), var


def _read_saved(
    adata: AnnData,
    groupby: str | None = None,
    donor_key: str | None = None,
    state_key: str | None = None,
    match: GeneMatch | None = None,
) -> Reference:
    """Read a saved reference. Its types are its rows, or the groups of them that a column of ``.obs`` names."""
    reference = from_anndata(adata) if match is None else from_anndata(adata, match.names, match.reference_columns)
    for argument, key, held in (("donor_key", donor_key, reference.donors), ("state_key", state_key, reference.states)):
        if key is not None and held is None:
            raise ValueError(f"This reference was made without `{argument}`. Pass it to `bd.pp.reference`.")
    if groupby is not None:
        reference = merge_types(reference, read_labels(adata.obs, groupby, argument="groupby", of="reference"))
    check_n_types(reference.types, "The reference")
    return reference


def refuse_layer(layer: str | None) -> None:
    """Refuse a layer where no cells are read."""
    if layer is not None:
        raise ValueError(
            f"layer={layer!r} says where the cells' counts are, and this call reads no cells. "
            "Leave it out, or name the bulk's layer with `bulk_layer=`."
        )
