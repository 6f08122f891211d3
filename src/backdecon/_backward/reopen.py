"""Take up a stored comparison again, with the cells and samples that it saw."""

from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from backdecon._core.types import GeneGroups, Ints, Labels
from backdecon._inputs.cell_labels import read_donors
from backdecon._inputs.gene_groups import find_genes, given_groups
from backdecon._inputs.inputs import Inputs
from backdecon._inputs.reopen import changed_since, reopen_inputs
from backdecon._store.reading import recorded_rows
from backdecon._store.record import arguments_of, label_digest
from backdecon._store.slots import ROWS

from .binned import BinnedCells, bin_cells
from .comparison import Comparison
from .linking import read_link
from .ranks import count_at_or_below
from .storage import order_of


def reopen_cells(
    mdata: MuData, key: str, comparison: Comparison, sc_mod: str | None, bulk_mod: str
) -> tuple[Inputs, GeneGroups]:
    """Return a comparison's inputs and markers, unless its cells, their labels or its genes have changed."""
    record = comparison.record
    inputs = reopen_inputs(mdata, key, record, sc_mod, bulk_mod)
    genes, groups = find_genes(inputs, comparison.markers.index), comparison.markers.cat
    if genes.min() < 0 or order_of(inputs.single_cells.obs_names) != comparison.cell_order:
        raise changed_since(key, record, "The cells or genes")
    groupby = arguments_of(record).get("groupby")
    if comparison.split.types is not None and inputs.label_digest(groupby) != label_digest(comparison.split.types):
        raise changed_since(key, record, f"The labels in {groupby!r}")
    return inputs, GeneGroups(genes, groups.codes.to_numpy(int), list(groups.categories))


def check_same_subtypes(inputs: Inputs, key: str, comparison: Comparison) -> None:
    """Refuse if the subtypes, the donors or the user's gene groups are no longer those that were scored."""
    arguments, split, markers = arguments_of(comparison.record), comparison.split, comparison.markers
    link = read_link(inputs, arguments.get("subtype_key"), arguments.get("subtype_map"))
    donors = read_donors(inputs.single_cells, arguments.get("donor_key"))
    pairs = [(link.cells, split.subtypes), *([(donors, split.donors)] if donors and split.donors else [])]
    if link.samples is not None:
        pairs.append((Labels(link.samples, link.cells.names), Labels(split.sample_subtypes, split.subtypes.names)))
    if any(label_digest(now) != label_digest(then) for now, then in pairs):
        raise changed_since(key, comparison.record, "The subtypes or donors")
    if isinstance(column := arguments.get("markers"), str):
        groups = given_groups(inputs, column, labelled=split.types is not None)
        if groups is None or set(inputs.genes[groups.genes]) != set(markers.index):
            raise changed_since(key, comparison.record, f"The markers in {column!r}")


def rebin(
    inputs: Inputs, markers: GeneGroups, key: str, comparison: Comparison, zeros: Literal["include"] | None = None
) -> BinnedCells:
    """Bin the cells again, and make sure that they and the bulk are what the comparison scored."""
    split = comparison.split
    if np.array_equal(sample_rows(comparison, inputs.bulk), np.arange(len(comparison.samples))):
        cells = inputs.cells.select(markers.genes)
        binned = bin_cells(inputs, markers, cells, split.types or split.subtypes, zeros or comparison.zeros)
        if binned.fingerprint == comparison.fingerprint:
            return binned
    raise changed_since(key, comparison.record, "The cells, genes or samples")


def marker_ranks(inputs: Inputs, markers: GeneGroups, rows: Ints) -> pd.DataFrame:
    """Return each marker's rank among the cells at these ascending positions; 0 for a zero."""
    counts, totals = inputs.cells.select(markers.genes).take(rows)
    shares = counts.toarray().T / np.maximum(totals, np.finfo(float).tiny)
    return pd.DataFrame(count_at_or_below(shares, shares) / len(rows), inputs.genes[markers.genes], rows)


def sample_rows(comparison: Comparison, bulk: AnnData) -> Ints:
    """Follow the rows. Where they carry no mark, as in format 1, follow the names."""
    if "samples" in comparison.record and ROWS in bulk.obsm:
        return recorded_rows(bulk, comparison.record)
    return pd.Index(list(comparison.samples)).get_indexer(list(bulk.obs_names))
