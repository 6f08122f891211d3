"""A reference as an AnnData of types x genes, which users can save, subset and plot."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from backdecon._core.types import MILLION, Floats, Ints
from backdecon._tables.checks import checked_signature
from backdecon._tables.labels import as_text

from .reference import DonorStatistics, Pools, Reference, checked_sizes

KEY = "backdecon_reference"
FORMAT_VERSION = 1

_LAYERS = ("variance", "n_detected", "counts")
_DONOR_LAYERS = ("mean", "variance", "variance_of_mean")
_COLUMNS = ("n_cells", "totals", "genes_per_cell")
_CHANGED = (
    "This reference was normalised, logged, joined with another or stripped of its sums after it was made. "
    "Use it as `bd.pp.reference` returned it, or a selection from it; `bd.pp.pool` joins references."
)


def is_saved_reference(adata: AnnData | None) -> bool:
    """Tell a reference from cells, also where `anndata.concat` has dropped its ``.uns``."""
    return adata is not None and (KEY in adata.uns or set(_COLUMNS) <= set(adata.obs.columns))


def is_of_cells(adata: AnnData) -> bool:
    """Tell whether a saved reference was made from single cells."""
    return _checked(adata)["kind"] == "cells"


def types_column(adata: AnnData) -> str:
    """Return the column of a reference's ``.obs`` that holds its types."""
    return _checked(adata)["groupby"]


def to_anndata(
    reference: Reference, var: pd.DataFrame, groupby: str, colours: Mapping[str, str], origin: Mapping[str, Any]
) -> AnnData:
    """Lay a reference out, with its types in the column `groupby` too, as scanpy's plots expect."""
    types, donors, states = reference.types, reference.donors, reference.states
    has_sums = reference.kind != "signature"
    obs = {name: getattr(reference, name) for name in _COLUMNS if has_sums}
    layers = {name: getattr(reference, name).T for name in _LAYERS if has_sums}
    about = {name: getattr(reference, name) for name in ("kind", "are_counts", "size_source")}
    about |= {"format_version": FORMAT_VERSION, "origin": dict(origin)}
    obs["is_malignant"] = np.isin(types, reference.malignant)
    if reference.cell_size is not None:
        obs["cell_size"] = reference.cell_size
    if donors is not None:
        obs |= {"n_donors": donors.n_donors, "donor_cell_size": donors.cell_size}
        layers |= {f"donor_{name}": getattr(donors, name).T for name in _DONOR_LAYERS}
    if states is not None:
        state_types = np.array(types, dtype=object)[states.type]
        about["states"] = {"type": state_types, "totals": states.totals, "n_cells": states.n_cells}
        obs["name_in_states"] = pd.Categorical(types, types)  # finds a type's states after it was renamed
    about["groupby"] = groupby = "cell_type" if groupby in obs else groupby.replace("/", "∕")
    uns: dict[str, Any] = {KEY: about}
    if set(types) <= set(colours):
        uns[f"{groupby}_colors"] = np.array([colours[name] for name in types], dtype=object)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Variable names are not unique")  # repeated genes are summed when used
        return AnnData(
            reference.mean.T,
            obs=pd.DataFrame({groupby: pd.Categorical(types, types)} | obs, index=types),
            var=var,
            layers=layers,
            varm={} if states is None else {"state_counts": states.counts},
            uns=uns,
        )


def signature_to_anndata(signature: pd.DataFrame) -> AnnData:
    """Lay out a table of genes x types."""
    genes, types = checked_signature(signature).index.astype(str), [as_text(name) for name in signature.columns]
    reference = Reference.of_signature(signature.to_numpy(float, copy=True), genes, types)
    return to_anndata(reference, pd.DataFrame(index=genes), "cell_type", {}, {})


def from_anndata(adata: AnnData, genes: pd.Index | None = None, columns: Ints | None = None) -> Reference:
    """Read a reference, with a type for each row. `columns` gives each of its genes' position in `genes`, or -1."""
    about, obs = _checked(adata), adata.obs
    if genes is None or columns is None:
        genes, columns = adata.var_names, np.arange(adata.n_vars)
    known = np.flatnonzero(columns >= 0)
    adding = sparse.csr_array((np.ones(len(known)), (columns[known], known)), (len(genes), len(columns)))

    def on_genes(matrix: Any) -> Floats:
        return adding @ (matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)).T

    types = [str(name) for name in adata.obs_names]
    reference = replace(
        Reference.of_signature(on_genes(adata.X), genes, types),
        kind=about["kind"],
        are_counts=bool(about["are_counts"]),
        cell_size=checked_sizes(obs["cell_size"], types) if "cell_size" in obs else None,
        size_source=about["size_source"],
        malignant=tuple(name for name, flag in zip(types, obs["is_malignant"], strict=True) if flag),
    )
    if reference.kind == "signature":
        return reference
    sums: dict[str, Any] = {name: obs[name].to_numpy() for name in _COLUMNS}
    sums |= {name: on_genes(adata.layers[name]) for name in _LAYERS}
    # The cells' mean and their pooled counts describe the same profiles, unless one of them was transformed.
    pooled = MILLION * (sums["counts"].sum(axis=0) / sums["totals"]).sum()
    if not pooled / 10 <= reference.mean.sum() <= 10 * pooled:
        raise ValueError(_CHANGED)
    np.minimum(sums["n_detected"], sums["n_cells"], out=sums["n_detected"])
    if "n_donors" in obs:
        matrices = (on_genes(adata.layers[f"donor_{name}"]) for name in _DONOR_LAYERS)
        sums["donors"] = DonorStatistics(obs["n_donors"].to_numpy(), obs["donor_cell_size"].to_numpy(), *matrices)
    if states := about.get("states"):
        own = pd.Index(list(obs["name_in_states"])).get_indexer(list(states["type"]))
        counts = on_genes(adata.varm["state_counts"].T)
        pools = Pools(counts, states["totals"], states["n_cells"], own, np.arange(len(own)))
        sums["states"] = pools.retyped(own)
    return replace(reference, **sums)


def _checked(adata: AnnData) -> Mapping[str, Any]:
    if (about := adata.uns.get(KEY)) is None:
        raise ValueError(_CHANGED)
    if about["format_version"] > FORMAT_VERSION:
        raise ValueError(
            f"This reference has format {about['format_version']}, and this version reads up to {FORMAT_VERSION}. "
            "Upgrade backdecon."
        )
    lacks_sums = about["kind"] != "signature" and not (
        set(_LAYERS) <= set(adata.layers) and set(_COLUMNS) <= set(adata.obs)
    )
    if lacks_sums or "is_malignant" not in adata.obs or "log1p" in adata.uns or not adata.obs_names.is_unique:
        raise ValueError(_CHANGED)
    return about
