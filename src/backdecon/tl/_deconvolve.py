"""Run one method."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, Literal

import numpy as np
import pandas as pd
from mudata import MuData

from backdecon._core.docs import documented
from backdecon._core.fractions import FRACTION_NAMES
from backdecon._core.messages import counted, listed, logger, warn
from backdecon._core.types import Seed
from backdecon._inputs.gene_groups import Markers, default_markers, given_groups
from backdecon._inputs.inputs import read_bulk_inputs, read_inputs, refuse_layer
from backdecon._methods import DEFAULT_METHOD
from backdecon._methods.choice import UserMethod, check_installed, check_options, find_method, require
from backdecon._methods.contract import Method
from backdecon._methods.run import cell_loadings, draw_seed, is_reference_free, run_method
from backdecon._methods.screening import check_unknown_is_free, screened
from backdecon._reference.reference import Reference
from backdecon._reference.saved import is_saved_reference, signature_to_anndata
from backdecon._reference.tree import Tree
from backdecon._store.record import record_call
from backdecon._store.results import check_key, store_result
from backdecon._validation.reliability import judge_result, unreliable_types


@documented
def deconvolve(
    mdata: MuData,
    groupby: str | None = None,
    *,
    method: str | UserMethod = DEFAULT_METHOD,
    markers: Markers | None = None,
    signature: pd.DataFrame | None = None,
    malignant: str | Sequence[str] | None = None,
    unknown: bool = False,
    tree: Tree | None = None,
    n_types: int | None = None,
    donor_key: str | None = None,
    state_key: str | None = None,
    fraction: Literal["cell", "rna"] = "cell",
    cell_size: Mapping[Any, float] | None = None,
    key_added: str | None = None,
    layer: str | None = None,
    bulk_layer: str | None = None,
    sc_mod: str = "sc",
    bulk_mod: str = "bulk",
    rng: Seed = 0,
    **options: Any,
) -> None:
    """Estimate the fraction of each cell type in each bulk sample.

    A failed library, or a single sample of another tissue, is left out with a warning: its fractions are NaN, and
    :func:`backdecon.get.flagged` says why.

    Parameters
    ----------
    %(mdata)s
    groupby
        The column of the cells' ``.obs`` that holds their types or clusters. A reference from
        :func:`backdecon.pp.reference` needs none.
    method
        A name from :func:`backdecon.tl.methods`, or your own function. It is given the bulk (samples x markers) and the
        signature (markers x types) as data frames per million, and returns RNA fractions (samples x types).
    %(markers)s
    signature
        Genes x types in place of cells: linear mean expression, with the types scaled to one total (CPM or TPM).
    %(malignant)s
    unknown
        Whether to add a column ``"unknown"``, for the share that no type explains. With it, a reference of a few types,
        such as immune cells, can be used on a whole tissue. Without it, a reference of another tissue is refused.
    tree
        For ``"robust"``, which types belong together, such as ``{"T cells": ["CD4 T", "CD8 T"]}``. Dicts may be nested,
        or map each type to its parent. A branch is measured as a whole, then divided. By default the profiles decide.
    n_types
        The number of components for a reference-free method. By default the number of types in `groupby`.
    donor_key
        The column of the cells' ``.obs`` that holds their donors.
    state_key
        The column of the cells' ``.obs`` that holds finer states within the types, for ``"bayesprism"``.
    fraction
        Whether to report fractions of cells or of RNA. Without cell sizes, as from a bare signature or a
        reference-free method, the result is RNA fractions and says so.
    %(cell_size)s
    key_added
        The key to store the result under. By default the method's name.
    %(sources)s
    %(rng)s
    **options
        Options of the method, such as ``solver="admm"`` for ``"momf"`` or ``device="cuda"`` for ``"scaden"``.

    Returns
    -------
    Nothing. Read the result with :func:`backdecon.get.proportions`. It is stored in

    ``bulk.obsm["proportions_<key>"]``
        Samples x types.
    ``bulk.varm["signature_<key>"]``
        The profiles that were used or fitted; NaN for genes that were not used.
    ``bulk.obsm["lower_<key>"]``, ``bulk.obsm["upper_<key>"]``
        A 90% interval, from methods that give one. ``"noise_<key>"`` serves for the intervals of sums.
    ``bulk.obsm["flag_<key>"]``
        If samples were left out, a code for the reason.
    ``sc.obsm["X_<key>"]``
        The cells' loadings, from methods that fit them.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.tl.deconvolve(mdata, "cell_type")
    >>> bd.get.proportions(mdata).shape
    (80, 5)
    """
    arguments = {name: value for name, value in locals().items() if name not in ("mdata", "options")}
    call, chosen = record_call("deconvolve", arguments | options), find_method(method)
    options |= {} if tree is None else {"tree": tree}
    check_options(chosen, options)
    check_installed(chosen)
    is_saved = is_saved_reference(mdata.mod.get(sc_mod) if isinstance(mdata, MuData) else None)
    has_reference = groupby is not None or signature is not None or is_saved
    _check_arguments(chosen, groupby, signature, n_types, fraction, has_reference=has_reference)
    if has_reference:
        ready = None if signature is None else signature_to_anndata(signature)
        inputs = read_inputs(
            mdata, layer=layer, bulk_layer=bulk_layer, sc_mod=sc_mod, bulk_mod=bulk_mod, reference=ready
        )
    else:
        refuse_layer(layer)
        inputs = read_bulk_inputs(mdata, bulk_layer=bulk_layer, sc_mod=sc_mod, bulk_mod=bulk_mod)
    key = chosen.name if key_added is None else key_added
    check_key(key, mdata, inputs.bulk, inputs.sc)

    # A method that uses all genes is limited to markers only on request, and not by a column that happens to exist.
    uses_markers = markers is not None or (chosen.genes == "markers" and signature is None)
    groups = given_groups(inputs, markers, labelled=has_reference) if uses_markers else None
    genes = None if groups is None else groups.genes

    @cache
    def read_reference(*, all_genes: bool) -> Reference:
        read = inputs.reference(groupby, None if all_genes else genes, donor_key=donor_key, state_key=state_key)
        return read.with_sizes(cell_size).with_malignant(malignant)

    on_all_genes = partial(read_reference, all_genes=True)
    reference = read_reference(all_genes=groups is None or unknown) if has_reference else None
    require(chosen, reference)
    _check_remainder(chosen, reference, n_types, names_malignant=malignant is not None, unknown=unknown)
    if groups is not None:
        chosen = replace(chosen, genes="markers")
    elif chosen.genes == "markers":
        genes = default_markers(inputs, reference)
    must_suit = None if unknown or is_reference_free(chosen, n_types) else reference
    # The published methods run on tumours as their authors ran them.
    inputs = screened(inputs, must_suit, on_all_genes, refuse_tumours=chosen.name == DEFAULT_METHOD)
    result = run_method(
        chosen,
        inputs,
        reference,
        np.arange(len(inputs.genes)) if genes is None else genes,
        seed=draw_seed(rng),
        options=options,
        fraction=fraction,
        n_types=n_types,
        unknown=unknown,
    )

    record = inputs.completed(call, None if result.reference_free else reference, result.genes)
    record["reliability"] = judge_result(inputs, reference, result)
    cell_slots = cell_loadings(key, inputs, result)
    written = store_result(key, mdata, result, record, inputs.match.bulk_columns, cell_slots=cell_slots)
    logger.info(
        f"{chosen.name}: {FRACTION_NAMES[result.fraction]} for {result.signature.shape[1]} types in "
        f"{counted(inputs.bulk.n_obs, 'sample')}, from {len(result.genes):,} genes. Added {', '.join(written)}"
    )
    if doubts := unreliable_types(record["reliability"], result.types):
        logger.info(doubts)
    if (sizes := np.bincount(joined := result.details.get("groups", [0]))).max() > 1:
        names = [result.types[k] for k in np.flatnonzero(sizes[joined] > 1)]
        logger.warning(
            f"Too few genes set {listed(names)} apart from their closest types, so only the sums of these were "
            "measured. See `bd.get.tree`."
        )


def _check_remainder(
    method: Method, reference: Reference | None, n_types: int | None, *, names_malignant: bool, unknown: bool
) -> None:
    """Check the two ways to account for what the types' profiles leave."""
    if reference is None or is_reference_free(method, n_types):
        if unknown or names_malignant:
            raise ValueError(f"`malignant` and `unknown` need a reference's profiles, and {method.name!r} uses none.")
        return
    check_unknown_is_free(reference, unknown=unknown)
    if unknown and reference.malignant:
        warn(f"The malignant {listed(reference.malignant)} stand for all that the others leave, so nothing is unknown.")
    if reference.malignant and not method.models_malignant:
        warn(
            f"{method.name!r} takes the reference's profile of {listed(reference.malignant)} for every patient's, so "
            "it tends to find far too few of these cells. 'robust' and 'bayesprism' let the profile differ."
        )


def _check_arguments(
    method: Method,
    groupby: str | None,
    signature: pd.DataFrame | None,
    n_types: int | None,
    fraction: str,
    *,
    has_reference: bool,
) -> None:
    if fraction not in ("cell", "rna"):
        raise ValueError(f"`fraction` must be 'cell' or 'rna', found {fraction!r}.")
    if groupby is not None and signature is not None:
        raise ValueError("Both `groupby` and `signature` give a reference. Pass one of them.")
    can_be_free = method.needs in ("nothing", "optional signature")
    if n_types is not None and not can_be_free:
        raise ValueError(
            f"`n_types` is for reference-free methods; {method.name!r} takes its types from the reference."
        )
    if not has_reference and n_types is None:
        alternative = "the number of types as `n_types=`" if can_be_free else "a ready `signature=`"
        raise ValueError(f"Pass the column of cell types as `groupby`, or {alternative}.")
