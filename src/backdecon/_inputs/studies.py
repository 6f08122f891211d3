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
from backdecon._reference.saved import from_anndata
from backdecon._tables.labels import as_text, renamed

from .cell_labels import check_n_types


def read_studies(
    references: Mapping[Any, AnnData], type_map: Mapping[Any, Any] | None, settings: dict[str, Any]
) -> tuple[list[Study], pd.DataFrame, list[str]]:
    """Return the studies, the table of the genes that every type has in some study, and the types."""
    labels = _common_names(references, type_map or {})
    types = list(dict.fromkeys(name for own in labels.values() for name in own.names))
    check_n_types(types, "The pool")
    has_type = np.array([np.isin(types, own.names) for own in labels.values()])
    _check_connected(has_type, list(references), labels)

    var, columns = _all_genes(references, settings)
    measured = np.array([np.isin(np.arange(len(var)), own) for own in columns])
    is_known = (measured.T.astype(int) @ has_type).all(axis=1)
    position, var = np.append(np.where(is_known, is_known.cumsum() - 1, -1), -1), var[is_known]
    studies = []
    for (name, adata), own, has_gene in zip(references.items(), columns, measured, strict=True):
        reference = merge_types(from_anndata(adata, var.index, position[own]), labels[name])
        if silent := [
            kind for kind, total in zip(reference.types, reference.mean.sum(axis=0), strict=True) if not total
        ]:
            raise ValueError(f"The types {listed(silent)} of the study {name!r} express none of the pool's genes.")
        studies.append(Study(reference, has_gene[is_known], pd.Index(types).get_indexer(reference.types)))
    return studies, var, types


def _common_names(references: Mapping[Any, AnnData], type_map: Mapping[Any, Any]) -> dict[Any, Labels]:
    """Rename each study's types. An entry that is itself a dict holds for the study of that name alone."""
    for_one = {study: own for study, own in type_map.items() if isinstance(own, Mapping)}
    for_all = {as_text(old): new for old, new in type_map.items() if old not in for_one}
    if unknown := [study for study in for_one if study not in references]:
        raise ValueError(f"`type_map` has a dict for {listed(unknown)}, and the studies are {listed(references, 20)}.")
    labels, unused = {}, set(for_all)
    for study, adata in references.items():
        own = {as_text(old): new for old, new in for_one.get(study, {}).items()}
        if unknown := [name for name in own if name not in adata.obs_names]:
            raise ValueError(f"`type_map` maps {listed(unknown)}, and {study!r} has {listed(adata.obs_names, 20)}.")
        unused -= set(adata.obs_names)
        names = [(for_all | own).get(name, name) for name in adata.obs_names]
        rows = Labels(np.arange(adata.n_obs), list(adata.obs_names))
        labels[study] = renamed(rows, [None if name is None else as_text(name) for name in names])
    if unused:
        raise ValueError(f"`type_map` maps {listed(sorted(unused))}, which no study has. Write it as `{{old: new}}`.")
    return labels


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


def _all_genes(references: Mapping[Any, AnnData], settings: dict[str, Any]) -> tuple[pd.DataFrame, list[Ints]]:
    """Return the genes of any study, as the first to have them spells them, and each study's positions among them."""
    first = next(iter(references.values())).var
    var, columns = first[~first.index.duplicated()], []
    for study, adata in references.items():
        try:
            pairing = best_pairing(var, adata.var, settings)
            match = checked_match(pairing, var, adata.var, settings)
        except ValueError as error:
            raise ValueError(
                f"The genes of the study {study!r} (below, the bulk) match too few others. {error}"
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
    return var[text].astype(object).astype("category")
