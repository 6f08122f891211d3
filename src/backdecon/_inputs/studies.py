"""Bring the references of several studies to common genes and types."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from backdecon._core.messages import listed
from backdecon._core.types import Bools, Ints, Labels
from backdecon._genes.matching import checked_match
from backdecon._genes.names import as_names, system
from backdecon._genes.pairing import best_pairing
from backdecon._reference.merging import merge_types
from backdecon._reference.pooling import Study
from backdecon._reference.reference import check_n_types
from backdecon._reference.saved import from_anndata
from backdecon._tables.labels import TypeMap, read_name_map, renamed

from .gene_groups import COLUMN as GENE_GROUP


def read_studies(
    references: Mapping[Any, AnnData], type_map: TypeMap | None
) -> tuple[list[Study], pd.DataFrame, list[str]]:
    """Return the studies, the table of the genes that every type has in some study, and the types."""
    labels = _common_names(references, {} if type_map is None else type_map)
    types = list(dict.fromkeys(name for own in labels.values() for name in own.names))
    check_n_types(types, "The pool")
    has_type = np.array([np.isin(types, own.names) for own in labels.values()])
    _check_connected(has_type, list(references), labels)

    var, columns = _all_genes(references)
    measured = np.array([np.isin(np.arange(len(var)), own) for own in columns])
    is_known = (measured.T.astype(int) @ has_type).all(axis=1)
    position, var = np.append(np.where(is_known, is_known.cumsum() - 1, -1), -1), var[is_known]
    studies = []
    for (name, adata), own, has_gene in zip(references.items(), columns, measured, strict=True):
        reference = merge_types(from_anndata(adata, var.index, position[own]), labels[name])
        if len(silent := np.compress(~reference.mean.any(axis=0), reference.types)):
            raise ValueError(f"The types {listed(silent)} of the study {name!r} express none of the pool's genes.")
        studies.append(Study(reference, has_gene[is_known], pd.Index(types).get_indexer(reference.types)))
    return studies, var, types


def _common_names(references: Mapping[Any, AnnData], type_map: TypeMap) -> dict[Any, Labels]:
    """Rename each study's types. An entry that is itself a dict holds for the study of that name alone."""
    for_one = {study: own for study, own in type_map.items() if isinstance(own, Mapping)}
    if unknown := [study for study in for_one if study not in references]:
        raise ValueError(f"`type_map` has a dict for {listed(unknown)}, and the studies are {listed(references, 20)}.")
    known = dict.fromkeys(name for adata in references.values() for name in adata.obs_names)
    for_all = read_name_map({old: new for old, new in type_map.items() if old not in for_one}, known, "type_map")
    return {
        study: renamed(
            Labels(np.arange(adata.n_obs), list(adata.obs_names)),
            for_all | read_name_map(for_one.get(study), adata.obs_names, f"type_map[{study!r}]"),
        )
        for study, adata in references.items()
    }


def _check_connected(has_type: Bools, studies: list[Any], labels: Mapping[Any, Labels]) -> None:
    reached = np.arange(len(studies)) == 0
    for _ in studies:
        reached = has_type[:, has_type[reached].any(axis=0)].any(axis=1)
    if not reached.all():
        apart = studies[reached.argmin()]
        raise ValueError(
            f"The study {apart!r} ({listed(labels[apart].names)}) shares no type with {studies[0]!r} "
            f"({listed(labels[studies[0]].names)}), so its platform cannot be told from its biology. "
            "Give the types that are the same one name with `type_map=`."
        )


def _all_genes(references: Mapping[Any, AnnData]) -> tuple[pd.DataFrame, list[Ints]]:
    """Return the genes of any study, as the first to have them spells them, and each study's positions among them."""
    first = next(iter(references.values())).var
    var, columns = first[~first.index.duplicated()], []
    for study, adata in references.items():
        try:
            match = checked_match(best_pairing(var, adata.var, {}), var, adata.var, {})
        except ValueError:
            raise ValueError(
                f"The genes of the study {study!r} ({listed(adata.var_names)}) match too few of the others' "
                f"({listed(var.index)}). Give all studies one kind of name, if only in a column such as "
                "`.var['symbol']`."
            ) from None
        own = np.append(var.index.get_indexer(match.names), -1)[match.bulk_columns]
        # Names of another kind than the pool's would match no bulk that the others match.
        if system(as_names(adata.var_names)) == system(as_names(var.index)):
            is_new = (own < 0) & ~adata.var_names.isin(var.index)
            var = pd.concat([var, adata.var.loc[is_new & ~adata.var_names.duplicated(), []]])
            own = np.where(is_new, var.index.get_indexer(adata.var_names), own)
        columns.append(own)
    return _names_only(var), columns


def _names_only(var: pd.DataFrame) -> pd.DataFrame:
    """Keep the columns of text, which may name genes. The others describe one study."""
    text = [name for name, own in var.items() if pd.api.types.infer_dtype(own) in ("string", "categorical")]
    return var[text].drop(columns=GENE_GROUP, errors="ignore").astype(object).astype("category")
