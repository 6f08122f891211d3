"""Backward deconvolution: compare methods by how well their results explain the single cells."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, get_args

import numpy as np
import pandas as pd
from mudata import MuData

from backdecon._backward.comparison import Comparison, Zeros
from backdecon._backward.hypotheses import make_grid
from backdecon._backward.labelled import train
from backdecon._backward.linking import SubtypeMap, read_link
from backdecon._backward.posterior import cell_priors, posterior
from backdecon._backward.ranking import scored_composition
from backdecon._backward.scoring import Trial, ZeroRule, hold_out, open_trial
from backdecon._backward.storage import pack
from backdecon._backward.unlabelled import Hypotheses, no_types, state
from backdecon._core.docs import documented
from backdecon._core.messages import listed, logger
from backdecon._core.result import Estimate
from backdecon._core.types import Labels, Seed
from backdecon._inputs.gene_groups import Markers, given_groups
from backdecon._inputs.inputs import read_inputs, read_states, read_types
from backdecon._methods.lineup import Methods, line_up, numbers_of_types
from backdecon._store.results import check_key, store_estimate
from backdecon._store.slots import storable_frame
from backdecon._tables.colours import copy_colours
from backdecon._tables.labels import read_labels
from backdecon._tables.subtypes import SubtypeKey
from backdecon.get._summary import describe
from backdecon.pp._gene_groups import default_groups

from ._basis import Settings, cell_sizes, draw_seed


@documented
def backward(
    mdata: MuData,
    groupby: str | None = None,
    *,
    subtype_key: SubtypeKey,
    methods: Methods = None,
    hypotheses: Hypotheses | None = None,
    markers: Markers | None = None,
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

    The score compares each subtype's mean fractions with the composition of its cells. So it means something only if
    cells and bulk share subtypes that differ in composition, and the cells were not sorted, enriched or balanced.
    If no method beats the baselines, the result says so and reports the default estimator's fractions.

    Parameters
    ----------
    %(mdata)s
    groupby
        The column of the cells' ``.obs`` that holds their types. Without it, `hypotheses` are compared.
    subtype_key
        The column, or columns, of both ``.obs`` that hold the kind of sample: a tissue, a condition, a tumour subtype.
        `None` states that all come from one population, in which case the methods cannot be ranked.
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
        How zeros count: ``"include"``, ``"exclude"``, ``"auto"`` (the paper's test chooses between the two; the
        default with labels) or ``"dropout"`` (part random, part low; the default for hypotheses).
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
        Every candidate's scores, fractions and tables.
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
    parameters = {name: value for name, value in locals().items() if name not in ("mdata", "key_added")}
    _check_arguments(groupby, hypotheses, zeros, min_posterior, level_threshold)
    inputs = read_inputs(mdata, layer=layer, bulk_layer=bulk_layer, sc_mod=sc_mod, bulk_mod=bulk_mod)
    sc = mdata.mod[sc_mod]
    check_key(key_added, mdata, inputs, is_comparison=True)
    link = read_link(inputs, subtype_key, subtype_map)
    donors = None if donor_key is None else read_labels(sc.obs, donor_key, argument="donor_key")
    groups = given_groups(inputs, markers, labelled=groupby is not None)
    settings = Settings(draw_seed(rng), "cell", cell_size)
    result: Estimate | None = None

    if groupby is not None:
        types = read_types(sc, groupby)
        states = None if state_key is None else read_states(sc, state_key, types)
        numbers, sizes = numbers_of_types(n_types, [len(types.names)]), cell_sizes(cell_size, types.names)
        held_out = hold_out(types.codes, link.cells.codes, donors, settings.seed)
        learnt = Labels(np.where(held_out, -1, types.codes), types.names)
        lineup = line_up(methods, options, inputs, learnt, donors, min(numbers))
        training = train(inputs, types, held_out, groups, zeros or "auto", donors=donors, states=states)
        trial = training.trial
        candidates = lineup.run(trial, settings, [(training.basis, training.template)], numbers)
        design = trial.design(link, candidates, held_out, types, donors)
        sizes = training.cell_size if sizes is None else sizes
        comparison = trial.compare(design, candidates, settings.seed, templates=[training.template], cell_size=sizes)
        comparison, result = training.refit(comparison, lineup, settings)
    else:
        if len(link.own_samples.names) < 2:
            raise ValueError("Hypotheses come from differences between subtypes, and the bulk has fewer than two.")
        lineup = line_up(methods, options, inputs, None, None, 2)
        groups = groups or default_groups(inputs, link.own_samples, settings.seed)
        bulk = inputs.units["tpm"].per_million(groups.genes)
        stated = state(hypotheses, make_grid(bulk, groups, link.own_samples, level_threshold))
        trial = open_trial(inputs, groups, inputs.cells.select(groups.genes), link.cells, zeros or "dropout")
        held_out = link.cells.codes >= 0
        if stated.search:
            held_out = hold_out(np.zeros(sc.n_obs, int), link.cells.codes, donors, settings.seed)
            stated = stated.with_proposals(trial, ~held_out, settings.seed)
        bases = stated.bases(trial)
        numbers = numbers_of_types(n_types, [len(basis.types) for basis, _ in bases])
        candidates = lineup.run(trial, settings, bases, numbers)
        design = trial.design(link, candidates, held_out, None, donors)
        templates = [template for _, template in bases]
        comparison = trial.compare(
            design, [*candidates, no_types(trial)], settings.seed, templates=templates, **stated.tables()
        )
        if comparison.ranking.can_rank:
            best = comparison.ranking.best["model"]
            comparison = replace(comparison, reported=next(c for c in candidates if c.model == best))
            result = lineup.runs[best][1]

    comparison = replace(comparison, left_out=lineup.left_out, parameters=parameters)
    cell_slots = _typed_cells(key_added, trial, comparison, min_posterior)
    written = store_estimate(
        key_added, mdata, inputs, result, parameters, cell_slots=cell_slots, comparison=pack(comparison)
    )
    copy_colours(sc, groupby, f"{key_added}_type")
    logger.info(f"{describe(comparison)}\nAdded {', '.join(written)}")


def _typed_cells(key: str, trial: Trial, comparison: Comparison, min_posterior: float) -> dict[str, Any]:
    """Type all cells by the reported model."""
    model, design, inputs = comparison.reported, comparison.design, trial.inputs
    if model is None or inputs.sc is None:
        return {}
    table = (
        "reference" if design.types is not None and "reference" in model.tables else comparison.ranking.best["table"]
    )
    prior = cell_priors(scored_composition(comparison, model), design.subtypes.codes)
    log_likelihood = trial.evidence.explain(model.tables[table], prior).log_likelihood
    probabilities = posterior(log_likelihood, prior, np.nan_to_num(comparison.temperature, nan=1))
    probabilities[~trial.counts.is_filled] = np.nan
    codes = np.where(probabilities.max(axis=1) >= min_posterior, probabilities.argmax(axis=1), -1)
    return {
        f"obs/{key}_type": pd.Categorical.from_codes(codes, model.types),
        f"obsm/{key}_posterior": storable_frame(probabilities, inputs.sc.obs_names, model.types),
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
