"""Rank methods and references by genes that they were not shown."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from backdecon._backward.summary import summary_text
from backdecon._core.docs import documented
from backdecon._core.messages import listed, logger
from backdecon._core.types import Seed
from backdecon._inputs.gene_groups import Markers, default_markers, given_groups
from backdecon._inputs.inputs import Inputs, read_inputs
from backdecon._methods.lineup import Methods, line_up
from backdecon._methods.run import draw_seed
from backdecon._methods.screening import screened
from backdecon._reference.saved import is_saved_reference, signature_to_anndata
from backdecon._store.record import record_call
from backdecon._store.results import check_key, store_result
from backdecon._store.slots import modality
from backdecon._tables.labels import as_text
from backdecon._validation import cross_validation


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

    Each method is fitted with each reference on half of the genes, and its fractions must predict the marker genes of
    the other half; then the halves change places. It needs no measured fractions and no subtypes. With one or two
    samples, only the markers' levels are scored, and not how they rise and fall.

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
        cells with the column `groupby`, or a signature of genes x types. Their genes and types may differ.
    malignant
        The type, or types, whose profile differs from patient to patient, as in :func:`backdecon.tl.deconvolve`. With
        several references, list the name that it has in each. Its own markers are not scored.
    unknown
        Whether the methods that can do so add a column ``unknown``, for what no type explains.
    %(markers)s
    donor_key
        The column of the cells' ``.obs`` that holds their donors.
    state_key
        The column of the cells' ``.obs`` that holds finer states within the types, for ``"bayesprism"``.
    fraction
        Whether to report fractions of cells or of RNA. It does not change the ranking.
    %(cell_size)s
    options
        Options for each method, such as ``{"scaden": {"device": "cuda"}}``.
    key_added
        The key to store the results under.
    %(sources)s
    %(rng)s

    Returns
    -------
    Nothing. Read the results with :func:`backdecon.get.summary`, :func:`backdecon.get.scores`,
    :func:`backdecon.get.proportions` and :func:`backdecon.get.reliability`. They are stored in

    ``mdata.uns["<key>"]``
        Every model's errors and its fractions from all genes.
    ``bulk.obsm["proportions_<key>"]``, ``bulk.varm["signature_<key>"]``
        The best model's result from all genes, with the intervals that :func:`backdecon.tl.deconvolve` would store.
        If no model beats the baselines, that of ``"robust"``, where it took part.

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

    matched, read = {}, _read(mdata, references, groupby, layer, bulk_layer, sc_mod, bulk_mod)
    for name, (inputs, column) in read.items():
        groups = given_groups(inputs, markers, labelled=True)
        genes = None if groups is None or markers is None else groups.genes
        reference = inputs.reference(column, genes, donor_key=donor_key, state_key=state_key).with_sizes(cell_size)
        reference = reference.with_malignant([own for own in tumours if own in reference.types] or None)
        chosen = default_markers(inputs, reference) if groups is None else groups.genes
        # Among several references, one of another tissue is not refused: it loses.
        checked = None if unknown or len(read) > 1 else reference
        usable = screened(inputs, checked, partial(inputs.reference, column))
        matched[name] = cross_validation.MatchedReference(usable, reference, chosen)
    types = dict.fromkeys(name for own in matched.values() for name in own.reference.types)
    if absent := [name for name in tumours if name not in types]:
        raise ValueError(f"malignant={listed(absent)} is not a cell type. Choose among {listed(types, 20)}.")

    ranked, reported, result = cross_validation.cross_validate(
        matched, lineup, seed=draw_seed(rng), fraction=fraction, unknown=unknown
    )
    inputs, reference, _ = matched[reported.reference]
    record = inputs.completed(call, None if result.reference_free else reference, result.genes)
    record |= {"model": reported.model, "reliability": reported.reliability}
    record["from_modality"] &= references is None
    ranked = replace(ranked, record=record)
    written = store_result(key_added, mdata, result, record, inputs.match.bulk_columns, comparison=ranked.pack())
    logger.info(f"{summary_text(mdata, key_added, bulk_mod)}\nAdded {', '.join(written)}")


def _read(
    mdata: MuData,
    references: Mapping[str, AnnData | pd.DataFrame] | None,
    groupby: str | None,
    layer: str | None,
    bulk_layer: str | None,
    sc_mod: str,
    bulk_mod: str,
) -> dict[str, tuple[Inputs, str | None]]:
    """Match each reference with the bulk, and name the column of its types."""
    sources: dict[str, Any] = {"bulk_layer": bulk_layer, "sc_mod": sc_mod, "bulk_mod": bulk_mod}
    if references is None:
        return {sc_mod: (read_inputs(mdata, layer=layer, **sources), groupby)}
    if not isinstance(references, Mapping) or not references:
        raise TypeError(f"`references` must be a dict of name to reference, found {references!r:.60}.")
    read = {}
    for name, given in references.items():
        own = signature_to_anndata(given) if isinstance(given, pd.DataFrame) else given
        if not isinstance(own, AnnData):
            raise TypeError(f"The reference {name!r} must be an AnnData or a DataFrame, found {type(own).__name__}.")
        is_saved = is_saved_reference(own)
        try:
            inputs = read_inputs(mdata, layer=None if is_saved else layer, reference=own, **sources)
        except (KeyError, ValueError) as error:
            error.add_note(f"This concerns the reference {name!r}.")
            raise
        read[str(name)] = replace(inputs, sc=own), None if is_saved and groupby not in own.obs else groupby
    return read
