"""Gene groups as the user gives them, as they are selected, and as they are stored in ``.var``."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from backdecon._core.messages import listed, logger, warn
from backdecon._core.types import GeneGroups, Ints
from backdecon._reference.markers import select_markers
from backdecon._reference.reference import Reference
from backdecon._store.slots import check_writable, ledger, write
from backdecon._tables.labels import as_text, read_labels

from .inputs import Inputs

COLUMN = "gene_group"
OWNER = "_gene_group"
VARIABLE_GENES = 2000

Markers = Mapping[Any, Iterable[str]] | str


def given_groups(inputs: Inputs, markers: Markers | None, *, labelled: bool) -> GeneGroups | None:
    """Return the groups that are to be used as given, or None if markers are to be selected."""
    if isinstance(markers, Mapping):
        return groups_of_names(inputs, markers)
    if markers is not None and not isinstance(markers, str):
        raise TypeError(f"`markers` must be a dict of group to genes or a column name, found {type(markers).__name__}.")
    sides = [inputs.sc, inputs.bulk] if labelled else [inputs.bulk, inputs.sc]
    having = [side for side in sides if side is not None and (markers or COLUMN) in side.var]
    if markers is None:
        # Groups that we selected on all cells would use the scored cells twice, or belong to other labels.
        having = [side for side in having if stored_rule(side) is None or (not labelled and side is inputs.bulk)]
    elif not having:
        raise KeyError(f"markers={markers!r} is a column of neither the cells' nor the bulk's `.var`.")
    if not having:
        return None
    var = having[0].var
    if pd.api.types.is_bool_dtype(var[markers or COLUMN]):
        return groups_of_names(inputs, {markers or COLUMN: var.index[var[markers or COLUMN].fillna(False)]})
    groups = read_labels(var, markers or COLUMN, argument="markers")
    return groups_of_names(inputs, {name: var.index[groups.codes == k] for k, name in enumerate(groups.names)})


def find_markers(inputs: Inputs, reference: Reference) -> GeneGroups:
    """Select markers among the reference's genes, by the rule that the user last chose."""
    genes, rule = inputs.positions(reference), (inputs.sc is not None and stored_rule(inputs.sc)) or {}
    markers = select_markers(reference, inputs.units["counts"].expressed[genes], **rule)
    if unmarked := [name for name in reference.types if name not in markers.names]:
        warn(f"No shared gene is highest in the types {listed(unmarked)}, so they have no markers. Consider merging.")
    return markers._replace(genes=genes[markers.genes])


def default_markers(inputs: Inputs, reference: Reference | None) -> Ints:
    """Choose the genes for a method that takes markers: the types' own, all of a signature, or those that vary most."""
    if reference is not None:
        return inputs.positions(reference) if reference.kind == "signature" else find_markers(inputs, reference).genes
    expressed = np.flatnonzero(inputs.units["tpm"].expressed)
    # The offset keeps the counting noise of faint genes from passing for variation.
    spread = np.log(inputs.view(expressed).per_million() + 10).var(axis=1)
    return np.sort(expressed[np.argsort(-spread, kind="stable")[:VARIABLE_GENES]])


def groups_of_names(inputs: Inputs, groups: Mapping[Any, Iterable[str]]) -> GeneGroups:
    """Find named genes among the shared ones. Genes that several groups list form a group of their own."""
    memberships: dict[int, list[str]] = {}
    n_missing = 0
    for group, listing in groups.items():
        names = [listing] if isinstance(listing, str) else [str(gene) for gene in listing]
        positions = find_genes(inputs, names)
        if not np.any(positions >= 0):
            raise ValueError(
                f"No gene of the group {as_text(group)!r} is in both data sets. It lists {listed(names)}; "
                f"the shared genes are named like {listed(inputs.genes, 3)}. Correct or remove the group."
            )
        n_missing += int(np.sum(positions < 0))
        for position in dict.fromkeys(positions[positions >= 0].tolist()):
            memberships.setdefault(position, []).append(as_text(group))
    if not memberships:
        raise ValueError("The gene groups are empty. Give a dict of group to genes, or leave `markers` out.")
    if n_missing:
        logger.info(f"{n_missing:,} of the given genes are not in both data sets; using {len(memberships):,}")
    codes, distinct = pd.factorize(np.array([" & ".join(names) for names in memberships.values()], dtype=object))
    return GeneGroups.of(np.array(list(memberships)), codes, list(distinct))


def find_genes(inputs: Inputs, names: Iterable[str]) -> Ints:
    """Return positions among the shared genes, or -1, for names as either data set spells them."""
    wanted = pd.Index(list(names), dtype=object)
    positions = inputs.genes.get_indexer(wanted)
    spellings = [(inputs.reference_var, inputs.match.reference_columns), (inputs.bulk.var, inputs.match.bulk_columns)]
    for var, columns in spellings:
        for known in (var.index, *([var["symbol"]] if "symbol" in var else [])):
            if np.any(positions < 0):
                shared = pd.Series(columns, index=pd.Index(known, dtype=object))[columns >= 0]
                found = shared[~shared.index.duplicated()].reindex(wanted, fill_value=-1).to_numpy()
                positions = np.where(positions < 0, found, positions)
    return positions


def check_storable(adata: AnnData) -> None:
    """Refuse to overwrite groups that the user wrote."""
    check_writable(OWNER, adata, [f"var/{COLUMN}"])


def store_groups(adata: AnnData, columns: Ints, groups: GeneGroups, rule: Mapping[str, Any]) -> None:
    """Write the column, and what tells it later from one that the user wrote or edited."""
    codes = np.full(max(columns.max(), groups.genes.max()) + 2, -1)  # the extra item is for unmatched genes
    codes[groups.genes] = groups.codes
    column = pd.Categorical.from_codes(codes[columns], groups.names)
    record = {"rule": dict(rule), "entries": _entries(pd.Series(column, adata.var_names))}
    write(OWNER, adata, {f"var/{COLUMN}": column}, record)


def stored_rule(adata: AnnData) -> dict[str, Any] | None:
    """Return the rule that wrote the column, if it stands as written; genes may have been removed since."""
    record = ledger(adata).get("records", {}).get(OWNER)
    if record is None or COLUMN not in adata.var:
        return None
    genes_then, _ = record["entries"]
    expected = record["entries"][:, pd.Index(genes_then).isin(adata.var_names)]
    unchanged = set(map(tuple, expected.T)) == set(map(tuple, _entries(adata.var[COLUMN]).T))
    return dict(record["rule"]) if unchanged else None


def copy_rule(cells: AnnData, reference: AnnData) -> None:
    """Keep the markers that we selected on the cells from passing for the user's own in a reference made of them."""
    if COLUMN in reference.var and stored_rule(cells) is not None:
        write(OWNER, reference, {f"var/{COLUMN}": reference.var[COLUMN]}, ledger(cells)["records"][OWNER])


def _entries(column: pd.Series) -> np.ndarray:
    grouped = column.dropna()
    return np.array([list(grouped.index), list(grouped.astype(str))], dtype=object)
