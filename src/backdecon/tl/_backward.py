"""Backward deconvolution: compare methods by how well their results explain the single cells."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, get_args

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from backdecon._backward.binned import BinnedCells, ZeroRule
from backdecon._backward.cell_typing import type_probabilities
from backdecon._backward.comparison import Comparison, Zeros
from backdecon._backward.labelled import compare_labelled, train
from backdecon._backward.linking import SubtypeMap
from backdecon._backward.setup import read_setup
from backdecon._backward.storage import pack
from backdecon._backward.unlabelled import Hypotheses, compare_hypotheses
from backdecon._core.docs import documented
from backdecon._core.messages import listed, logger
from backdecon._core.types import Seed
from backdecon._inputs.cell_labels import read_states, read_types
from backdecon._inputs.gene_groups import Markers
from backdecon._inputs.inputs import read_inputs
from backdecon._methods.lineup import Methods, line_up
from backdecon._methods.run import cell_loadings
from backdecon._methods.screening import screened
from backdecon._results.summary import summary_text
from backdecon._store.record import record_call
from backdecon._store.results import Result, check_key, store_result
from backdecon._store.slots import storable_frame
from backdecon._tables.colours import copy_colours
from backdecon._tables.subtypes import SubtypeKey
from backdecon._validation.reliability import judge_result


@documented
def backward(
    mdata: MuData,
    groupby: str | None = None,
    *,
    subtype_key: SubtypeKey = None,
    methods: Methods = None,
    hypotheses: Hypotheses | None = None,
    markers: Markers | None = None,
    malignant: str | Sequence[str] | None = None,
    n_types: int | Sequence[int] | None = None,
    donor_key: str | None = None,
    state_key: str | None = None,
    subtype_map: SubtypeMap = None,
    zeros: ZeroRule | None = None,
    level_threshold: float = 0.25,
    min_posterior: float = 0,
    cell_size: Mapping[Any, float] | None = None,
    options: Mapping[str, Mapping[str, Any]] | None = None,
    key_added: str = "backward",
    layer: str | None = None,
    bulk_layer: str | None = None,
    sc_mod: str = "sc",
    bulk_mod: str = "bulk",
    rng: Seed = 0,
) -> None:
    """Run several methods, rank them by how well they explain the single cells, and report the best.

    If a method finds more T cells in one kind of sample (a subtype, such as a condition), the single cells of that
    subtype should hold more T cells too. So cells and bulk must share subtypes that differ in their cell types, and the
    cells must not have been sorted or enriched. Otherwise use :func:`backdecon.tl.cross_validate`. If no method does
    better than ignoring the bulk, the summary says so and the default method's fractions are reported.
    See :doc:`/model`, and :doc:`/hypotheses` for cells without labels.

    Parameters
    ----------
    %(mdata)s
    groupby
        The column of the cells' ``.obs`` that holds their types. Without it, `hypotheses` are compared.
    subtype_key
        The column, or columns, of both ``.obs`` that hold the kind of sample: a tissue, a condition, a tumour subtype.
        Without it the cells are typed, but the methods cannot be ranked: use :func:`backdecon.tl.cross_validate`.
    methods
        Names from :func:`backdecon.tl.methods` and functions of your own (see :func:`backdecon.tl.deconvolve`), as a
        list or as a dict that names them. By default all whose needs are met and that need no extra.
        ``"paper"`` stands for the nine of the backward deconvolution paper.
    hypotheses
        For cells without labels, one or more of these, as a list or as a dict that names them. By default M1 to M3.

        ``"M1"``
            Each subtype is dominated by a cell type of its own.
        ``"M2"``
            Each cell type is up in one gene group and down in the others.
        ``"M3"``
            A negative control, as unlike M1 as possible.
        A data frame
            Gene groups x types, of ``"up"``, ``"neutral"`` and ``"down"``.
        ``"search"``
            Patterns that are found on one half of the cells; all models are then scored on the other half.
            Given alone, it competes with M1 to M3.
    %(markers)s
        Without `groupby`, the groups come from :func:`backdecon.pp.gene_groups`.
    %(malignant)s
    n_types
        The numbers of components for the reference-free methods. By default those of the labels or hypotheses.
    donor_key
        The column of the cells' ``.obs`` that holds their donors. Cells are then split and resampled by donor.
    state_key
        The column of the cells' ``.obs`` that holds finer states within the types, for ``"bayesprism"``.
    subtype_map
        New names for subtypes of either side, such as ``{"LumA": "ER+", "LumB": "ER+", "Normal": None}``; `None` drops
        one. ``"search"`` takes the one-to-one map that most methods prefer.
    zeros
        How a cell's zeros count in the score: ``"include"``, ``"exclude"``, ``"auto"`` (include them if they tell the
        types apart; the default with labels) or ``"dropout"`` (some are chance; the default for hypotheses).
    level_threshold
        For hypotheses, the standard deviations by which a subtype's mean rank must stand out to be up or down.
    min_posterior
        Cells whose most probable type is less probable than this stay unassigned.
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
    :func:`backdecon.get.proportions` and :func:`backdecon.get.model`. They are stored in

    ``mdata.uns["<key>"]``
        Every model's scores, fractions and tables.
    ``bulk.obsm["proportions_<key>"]``, ``bulk.varm["signature_<key>"]``
        The chosen method's result, refitted on all cells, with any further slots of :func:`backdecon.tl.deconvolve`.
    ``sc.obs["<key>_type"]``, ``sc.obsm["<key>_posterior"]``
        Each cell's most probable type, and the probability of each type.

    If no hypothesis beats the baselines, only the first is written.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.tl.backward(mdata, "cell_type", subtype_key="subtype", methods=["dwls", "lsfit", "nmf"])
    >>> bd.get.scores(mdata).loc[0, ["model", "table"]].tolist()
    ['dwls', 'reference']
    """
    call = record_call("backward", {name: value for name, value in locals().items() if name != "mdata"})
    _check_arguments(groupby, hypotheses, zeros, min_posterior, level_threshold)
    lineup = line_up(methods, options)
    if malignant is not None and groupby is None:
        raise ValueError("`malignant` names cell types, so it needs `groupby`.")
    inputs = screened(read_inputs(mdata, layer=layer, bulk_layer=bulk_layer, sc_mod=sc_mod, bulk_mod=bulk_mod))
    sc = inputs.single_cells
    check_key(key_added, mdata, inputs.bulk, sc, is_comparison=True)
    setup = read_setup(
        inputs,
        labelled=groupby is not None,
        subtype_key=subtype_key,
        subtype_map=subtype_map,
        markers=markers,
        donor_key=donor_key,
        rng=rng,
    )

    result: Result | None
    if groupby is None:
        comparison, result, binned = compare_hypotheses(
            setup,
            lineup,
            hypotheses,
            zeros=zeros or "dropout",
            level_threshold=level_threshold,
            n_types=n_types,
            cell_size=cell_size,
        )
        record = inputs.completed(call, None, None)
        record |= {} if result is None else {"reliability": judge_result(inputs, None, result)}
    else:
        types = read_types(sc, groupby)
        states = read_states(sc, state_key, types)
        training = train(
            setup,
            types,
            zeros or "auto",
            markers_only=markers is not None,
            states=states,
            cell_size=cell_size,
            malignant=malignant,
        )
        (comparison, result), binned = compare_labelled(training, lineup, n_types), training.binned
        record = inputs.completed(call, None if result.reference_free else training.all_cells, result.genes)
        record["reliability"] = judge_result(inputs, training.all_cells, result)

    comparison = replace(comparison, left_out=lineup.left_out, record=record)
    cell_slots = cell_loadings(key_added, inputs, result) | _typed_cells(
        key_added, sc, binned, comparison, min_posterior
    )
    written = store_result(
        key_added, mdata, result, record, inputs.match.bulk_columns, cell_slots=cell_slots, comparison=pack(comparison)
    )
    copy_colours(sc, groupby, f"{key_added}_type")
    logger.info(f"{summary_text(mdata, key_added, bulk_mod)}\nAdded {', '.join(written)}")


def _typed_cells(key: str, sc: AnnData, binned: BinnedCells, comparison: Comparison, least: float) -> dict[str, Any]:
    if (model := comparison.reported) is None:
        return {}
    probabilities, types = type_probabilities(binned, comparison, model), model.expression.types
    codes = np.where(probabilities.max(axis=1) >= least, probabilities.argmax(axis=1), -1)
    return {
        f"obs/{key}_type": pd.Categorical.from_codes(codes, types),
        f"obsm/{key}_posterior": storable_frame(probabilities, sc.obs_names, types),
    }


def _check_arguments(
    groupby: str | None, hypotheses: Hypotheses | None, zeros: ZeroRule | None, min_posterior: float, threshold: float
) -> None:
    if zeros not in (None, "auto", *get_args(Zeros)):
        raise ValueError(f"`zeros` must be one of {listed(['auto', *get_args(Zeros)])}, found {zeros!r}.")
    if groupby is not None and hypotheses is not None:
        raise ValueError("Hypotheses stand in for labels. Pass `groupby` or `hypotheses`, not both.")
    if not 0 <= min_posterior <= 1 or not threshold > 0:
        raise ValueError(
            f"`min_posterior` must lie in [0, 1] and `level_threshold` above 0, found {min_posterior} and {threshold}."
        )
