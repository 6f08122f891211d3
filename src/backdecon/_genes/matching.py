"""Match the genes of a reference with those of a bulk."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from mudata import MuData

from backdecon._core.messages import listed, logger, warn
from backdecon._core.types import Ints

from .names import INDEX, LENGTH, as_names, dates, system
from .pairing import Pairing, best_pairing

SETTINGS = "gene_matching"
"""The key in the MuData's ``.uns`` through which `pp.combine` hands its options to later calls."""

# Shares of the genes of the side that has fewer.
DOUBTFUL_OVERLAP = 0.5
LOW_OVERLAP = 0.25
LEAST_OVERLAP = 0.05

PANEL_GENES = 1000


class GeneMatch(NamedTuple):
    """The genes that both sides have. Columns that share a position are summed."""

    names: pd.Index
    """Unique, as the reference spells them."""
    reference_columns: Ints
    """For each gene of the reference its position in `names`, or -1."""
    bulk_columns: Ints
    """For each gene of the bulk its position in `names`, or -1."""

    @property
    def sizes(self) -> list[int]:
        """The numbers of genes in the reference, in the bulk and in both."""
        return [len(self.reference_columns), len(self.bulk_columns), len(self.names)]

    @property
    def is_whole(self) -> bool:
        """Whether no gene was lost or summed."""
        return len(set(self.sizes)) == 1


def match_genes(mdata: MuData, reference_var: pd.DataFrame, bulk_var: pd.DataFrame) -> GeneMatch:
    """Match the cells' or a signature's genes with the bulk's, by the rules that `mdata` was combined with."""
    settings = mdata.uns.get(SETTINGS, {})
    pairing = best_pairing(reference_var, bulk_var, settings)
    if pairing.overlap < DOUBTFUL_OVERLAP:
        for name, modality in mdata.mod.items():
            rows = pd.DataFrame(index=modality.obs_names)
            if modality.var_names.equals(bulk_var.index) and is_transposed(reference_var, rows, pairing, settings):
                raise ValueError(
                    f"The bulk is transposed: its rows are genes ({listed(modality.obs_names, 3)}). "
                    f"Pass `mdata[{name!r}].T` to `bd.pp.combine`."
                )
    match = checked_match(pairing, reference_var, bulk_var, settings)
    # What `pp.combine` has said is not said again in each call.
    if reference_var is not bulk_var and not match.is_whole and list(settings.get("sizes", ())) != match.sizes:
        report(pairing, match, reference_var, bulk_var)
    return match


def is_transposed(
    reference_var: pd.DataFrame, bulk_rows: pd.DataFrame, pairing: Pairing, settings: dict[str, Any]
) -> bool:
    """Whether the bulk's rows match the reference better than its columns do, if need be in another letter case."""
    if len(bulk_rows) <= pairing.n_shared:
        return False
    across = best_pairing(reference_var, bulk_rows, {**settings, "ignore_case": True})
    return across.n_shared > pairing.n_shared and across.overlap >= LEAST_OVERLAP


def checked_match(
    pairing: Pairing, reference_var: pd.DataFrame, bulk_var: pd.DataFrame, settings: dict[str, Any]
) -> GeneMatch:
    """Name the shared genes, unless they are so few that the two sides must be naming genes differently."""
    if pairing.overlap < DOUBTFUL_OVERLAP:
        _check_overlap(pairing, reference_var, bulk_var, settings)
    codes = pairing.reference_codes
    rows = np.flatnonzero(codes >= 0)
    first_row = np.zeros(len(codes), int)
    first_row[codes[rows[::-1]]] = rows[::-1]
    rows = rows[first_row[codes[rows]] == rows]
    names = reference_var.index[rows]
    # Two ids with one name in the reference are one gene to everything that reads results by name.
    positions, names = (np.arange(len(rows)), names) if reference_var.index.is_unique else names.factorize()
    by_code = np.full(len(codes) + 1, -1)  # the extra item maps -1 to itself
    by_code[codes[rows]] = positions
    return GeneMatch(names, by_code[codes], by_code[pairing.bulk_codes])


def report(pairing: Pairing, match: GeneMatch, reference_var: pd.DataFrame, bulk_var: pd.DataFrame) -> None:
    """Say what matched and what was lost."""
    n_reference, n_bulk, n_shared = match.sizes
    line = f"{n_shared:,} genes are shared, of {n_reference:,} in the reference and {n_bulk:,} in the bulk"
    if (pairing.reference.source, pairing.bulk.source) != (INDEX, INDEX):
        line += f", matching the reference's {pairing.reference.source} with the bulk's {pairing.bulk.source}"
    if pairing.n_through_table:
        line += f", {pairing.n_through_table:,} of them through `gene_table`"
    sides = {"reference": (reference_var, match.reference_columns), "bulk": (bulk_var, match.bulk_columns)}
    for side, (var, columns) in sides.items():
        lost = var.index[columns < 0]
        if len(lost):
            line += f". Only in the {side}: {listed(lost, 3)}"
        if len(columns) - len(lost) > n_shared:
            repeated = match.names[np.bincount(columns[columns >= 0]) > 1]
            line += f". Summed, as the {side} has them more than once: {listed(repeated, 3)}"
        if len(lost) and (mangled := [date for date in dates(var.index) if date in lost]):
            warn(
                f"Left out {len(mangled)} gene(s) of the {side} whose symbols a spreadsheet turned into dates: "
                f"{listed(mangled)}. To keep them, use the original file, or one with gene ids."
            )
    # A signature is meant to cover few of the bulk's genes, but a bulk that covers few of the reference's is a panel.
    if pairing.overlap < LOW_OVERLAP or n_shared < min(PANEL_GENES, 0.1 * n_reference):
        warn(f"Few genes match, so markers may be missing. {line}.")
    else:
        logger.info(line)


def _check_overlap(
    pairing: Pairing, reference_var: pd.DataFrame, bulk_var: pd.DataFrame, settings: dict[str, Any]
) -> None:
    ours, theirs = system(as_names(reference_var.index)), system(as_names(bulk_var.index))
    found = (
        f"The reference and the bulk share {pairing.n_shared:,} genes, of {len(reference_var):,} and "
        f"{len(bulk_var):,}. The reference has {ours} ({listed(reference_var.index)}); "
        f"the bulk has {theirs} ({listed(bulk_var.index)})."
    )
    if "gene_table" in settings:
        names = settings["gene_table"].drop(columns=LENGTH, errors="ignore")
        kinds = [f"{system(as_names(column))} ({listed(column, 2)})" for _, column in names.items()]
        found += f" `gene_table` does not bridge them: it has {' and '.join(kinds)}."
    any_case = best_pairing(reference_var, bulk_var, {**settings, "ignore_case": True})
    if any_case.n_shared > 2 * pairing.n_shared and any_case.overlap >= LEAST_OVERLAP:
        raise ValueError(
            f"{found} In another letter case {any_case.n_shared:,} would match, so these may be two species. Give "
            "`bd.pp.combine` a table of orthologues as `gene_table=`, or `ignore_case=True` to match them as they are. "
            "Ensembl's BioMart (ensembl.org/biomart) exports orthologues."
        )
    # Annotations name a gene that lacks a symbol by its id, so that two systems share some obscure genes.
    is_bridged = 2 * pairing.n_through_table > pairing.n_shared or system(pairing.reference.keys) == system(
        pairing.bulk.keys
    )
    if pairing.overlap < LEAST_OVERLAP or not is_bridged:
        raise ValueError(
            f"{found} Put the other side's identifiers in a column of either `.var`, such as `.var['symbol']`, or "
            "give `bd.pp.combine` a table with both kinds as `gene_table=`. These serve as downloaded: the GTF that "
            "the reads were counted against (gencodegenes.org, ensembl.org), HGNC's complete set (genenames.org), "
            "or an export of BioMart (ensembl.org/biomart), which also has orthologues and probes."
            + (" If the two name genes alike, one was cut down too far: use all of its genes." * (ours == theirs))
        )
