"""Rank methods and references by genes that they were not shown."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from backdecon._core.docs import documented
from backdecon._core.messages import listed, logger
from backdecon._core.types import Seed
from backdecon._inputs.gene_groups import Markers, default_markers, given_groups
from backdecon._inputs.inputs import Inputs, read_inputs
from backdecon._methods.lineup import Methods, line_up
from backdecon._methods.run import draw_seed
from backdecon._reference.saved import is_saved_reference, signature_to_anndata
from backdecon._results.summary import summary_text
from backdecon._store.record import record_call
from backdecon._store.results import check_key, store_result
from backdecon._store.slots import modality
from backdecon._tables.labels import as_text
from backdecon._validation.cross_validation import MatchedReference, rank_models, suited


@documented
def cross_validate(
    mdata: MuData,
    groupby: str | None = None,
    *,
    methods: Methods = None,
    references: Mapping[str, AnnData | pd.DataFrame] | None = None,
    malignant: str | Sequence[str] | None = None,
    unknown: bool = False,
    markers: Markers | None = None,
    donor_key: str | None = None,
    state_key: str | None = None,
    fraction: Literal["cell", "rna"] = "cell",
    cell_size: Mapping[Any, float] | None = None,
    options: Mapping[str, Mapping[str, Any]] | None = None,
    key_added: str = "cross_validation",
    layer: str | None = None,
    bulk_layer: str | None = None,
    sc_mod: str = "sc",
    bulk_mod: str = "bulk",
    rng: Seed = 0,
) -> None:
    """Find out which method, and which reference, suit your bulk, and report the fractions of the best.

    Each method estimates fractions from half of the genes. If these are right, they also predict the marker genes of
    the other half, which the method has not seen. Then the halves change places, and the best prediction wins. This
    needs no measured fractions, and nothing about the samples but their expression. See :doc:`/trust`.

    Parameters
    ----------
    %(mdata)s
    groupby
        The column of the cells' ``.obs`` that holds their types. A reference from :func:`backdecon.pp.reference` needs
        none.
    methods
        Names from :func:`backdecon.tl.methods` and functions of your own (see :func:`backdecon.tl.deconvolve`), as a
        list or as a dict that names them. By default all whose needs are met and that need no extra.
    references
        A dict of name to reference, in place of the one in `mdata`. Each is from :func:`backdecon.pp.reference`, or
        cells with the column `groupby`, or a signature of genes x types. Their genes and types may differ. One that
        cannot be used, such as one of another tissue, is left out with a warning.
    malignant
        The type, or types, whose profile differs from patient to patient, as in :func:`backdecon.tl.deconvolve`. With
        several references, list the name that it has in each. Its own markers are not scored.
    unknown
        Whether to add a column ``"unknown"``, for the share of each sample that no type explains.
    %(markers)s
    donor_key
        The column of the cells' ``.obs`` that holds their donors.
    state_key
        The column of the cells' ``.obs`` that holds finer states within the types, for ``"bayesprism"``.
    fraction
        Whether to report fractions of cells or of RNA. It does not change the ranking.
    %(cell_size)s
    options
        Options for each method, such as ``{"robust": {"tree": tree}, "scaden": {"device": "cuda"}}``.
    key_added
        The key to store the ranking and the best result under.
    %(sources)s
    %(rng)s

    Returns
    -------
    Nothing. Start with :func:`backdecon.get.summary`. The ranking is in :func:`backdecon.get.scores`, the winner's
    fractions are in :func:`backdecon.get.proportions`, and the verdict on each type is in
    :func:`backdecon.get.reliability`. These read

    ``mdata.uns["<key>"]``
        Every model's errors and its fractions from all genes.
    ``bulk.obsm["proportions_<key>"]``, ``bulk.varm["signature_<key>"]``
        The best model's result from all genes, as :func:`backdecon.tl.deconvolve` would store it. A model is one method
        with one reference. If none does clearly better than ignoring the bulk, the result of ``"robust"``,
        if it took part.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.tl.cross_validate(mdata, "cell_type", methods=["lsfit", "dwls"])
    >>> bd.get.scores(mdata)["model"].tolist()[:2]
    ['dwls', 'lsfit']
    """
    call = record_call("cross_validate", {name: value for name, value in locals().items() if name != "mdata"})
    if fraction not in ("cell", "rna"):
        raise ValueError(f"`fraction` must be 'cell' or 'rna', found {fraction!r}.")
    lineup = line_up(methods, options)
    check_key(key_added, mdata, modality(mdata, bulk_mod, "bulk_mod"), mdata.mod.get(sc_mod), is_comparison=True)
    tumours = [] if malignant is None else list(map(as_text, np.atleast_1d(np.array(malignant, dtype=object))))
    given, seed, types = _checked(references, sc_mod), draw_seed(rng), dict[str, None]()

    def match(name: str) -> MatchedReference:
        inputs, column = _read(mdata, given[name], groupby, layer, bulk_layer, sc_mod, bulk_mod)
        groups = given_groups(inputs, markers, labelled=True)
        genes = None if groups is None or markers is None or unknown else groups.genes
        reference = inputs.reference(column, genes, donor_key=donor_key, state_key=state_key).with_sizes(cell_size)
        types.update(dict.fromkeys(reference.types))
        own = [name for name in tumours if name in reference.types or len(given) == 1]
        reference = reference.with_malignant(own or None)
        chosen = default_markers(inputs, reference) if groups is None else groups.genes
        on_all_genes = partial(inputs.reference, column) if genes is not None else lambda: reference
        return suited(inputs, reference, chosen, on_all_genes, lineup, unknown=unknown)

    # Like a method, a reference that fails, as one of another tissue does, is left out unless all do.
    found = lineup.run({f"the reference {name!r}": partial(match, name) for name in given}, "Reading references")
    matched = {name: found[label] for name in given if (label := f"the reference {name!r}") in found}
    if absent := [name for name in tumours if name not in types]:
        raise ValueError(f"malignant={listed(absent)} is not a cell type. Choose among {listed(types, 20)}.")

    ranked, reported, result = rank_models(
        matched, lineup, seed=seed, fraction=fraction, unknown=unknown, names_references=len(given) > 1
    )
    inputs, reference, *_ = matched[reported.reference]
    record = inputs.completed(call, None if result.reference_free else reference, result.genes)
    record |= {"model": reported.model, "reliability": reported.reliability}
    record["from_modality"] &= references is None
    ranked = replace(ranked, record=record)
    written = store_result(key_added, mdata, result, record, inputs.match.bulk_columns, comparison=ranked.pack())
    logger.info(f"{summary_text(mdata, key_added, bulk_mod)}\nAdded {', '.join(written)}")


def _checked(
    references: Mapping[str, AnnData | pd.DataFrame] | None, sc_mod: str
) -> dict[str, AnnData | pd.DataFrame | None]:
    """Name the references. None stands for the one in the MuData."""
    if references is None:
        return {sc_mod: None}
    if not isinstance(references, Mapping) or not references:
        raise TypeError(f"`references` must be a dict of name to reference, found {references!r:.60}.")
    for name, own in references.items():
        if not isinstance(own, AnnData | pd.DataFrame):
            raise TypeError(f"The reference {name!r} must be an AnnData or a DataFrame, found {type(own).__name__}.")
    return {str(name): own for name, own in references.items()}


def _read(
    mdata: MuData,
    given: AnnData | pd.DataFrame | None,
    groupby: str | None,
    layer: str | None,
    bulk_layer: str | None,
    sc_mod: str,
    bulk_mod: str,
) -> tuple[Inputs, str | None]:
    """Match a reference with the bulk, and name the column of its types."""
    read = partial(read_inputs, mdata, bulk_layer=bulk_layer, sc_mod=sc_mod, bulk_mod=bulk_mod)
    if given is None:
        return read(layer=layer), groupby
    own = signature_to_anndata(given) if isinstance(given, pd.DataFrame) else given
    is_saved = is_saved_reference(own)
    inputs = read(layer=None if is_saved else layer, reference=own)
    return replace(inputs, sc=own), None if is_saved and groupby not in own.obs else groupby
