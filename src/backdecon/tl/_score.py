"""Add results that were made elsewhere to a comparison."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, get_args

import numpy as np
import pandas as pd
from mudata import MuData

from backdecon._backward.comparison import Comparison
from backdecon._backward.external import external_candidates
from backdecon._backward.labelled import train
from backdecon._backward.linking import SubtypeMap
from backdecon._backward.ranking import rank
from backdecon._backward.reopen import check_same_subtypes, rebin, reopen_cells
from backdecon._backward.setup import read_setup
from backdecon._backward.storage import pack
from backdecon._core.docs import documented
from backdecon._core.fractions import Fraction
from backdecon._core.messages import listed, logger
from backdecon._core.types import EXTERNAL, Seed
from backdecon._inputs.cell_labels import read_types
from backdecon._inputs.gene_groups import Markers
from backdecon._inputs.inputs import read_inputs
from backdecon._methods.lineup import check_model_names
from backdecon._results.comparisons import (
    backward_keys,
    comparison_keys,
    read_comparison,
)
from backdecon._results.summary import summary_text
from backdecon._store.record import arguments_of, record_call, same_argument
from backdecon._store.results import mark_rows
from backdecon._store.slots import check_name, check_writable, modality, write
from backdecon._tables.subtypes import SubtypeKey
from backdecon._validation.outside import reopen_bulk, with_outside_results, without_models
from backdecon._validation.ranking import CrossValidation

TERMS = ("groupby", "subtype_key", "subtype_map", "markers", "donor_key", "layer", "bulk_layer")


@documented
def score(
    mdata: MuData,
    proportions: pd.DataFrame | Mapping[str, pd.DataFrame],
    *,
    name: str = EXTERNAL,
    fraction: Fraction | None = None,
    signature: pd.DataFrame | None = None,
    hypothesis: str | None = None,
    key: str | None = None,
    groupby: str | None = None,
    subtype_key: SubtypeKey = None,
    subtype_map: SubtypeMap = None,
    markers: Markers | None = None,
    donor_key: str | None = None,
    layer: str | None = None,
    bulk_layer: str | None = None,
    sc_mod: str | None = None,
    bulk_mod: str = "bulk",
    rng: Seed = 0,
) -> None:
    """Rank results made elsewhere, such as by CIBERSORTx or an R script, beside those of a comparison.

    Your table of fractions joins the latest ranking, and :func:`backdecon.get.scores` shows where it lands. The
    fractions that the comparison reported stay as they are. If the data have changed since, the call is refused.

    After :func:`backdecon.tl.cross_validate`, or with no comparison and no `subtype_key`, the table must predict the
    bulk's marker genes. The other program may have seen those genes, which flatters it, so it is marked as not held
    out. After :func:`backdecon.tl.backward`, it must explain the same single cells as the methods did.

    Parameters
    ----------
    %(mdata)s
    proportions
        Samples x types, or a dict of name to several such tables. A name that was added before is replaced.
    name
        The name of a single table.
    fraction
        What the tables hold: ``"cell"`` or ``"rna"``, which are converted into each other as the score needs, or
        ``"neither"``. By default ``"cell"``, or what a table from :func:`backdecon.get.proportions` says of itself.
    signature
        The results' own genes x types. With it, the types may be any. After :func:`backdecon.tl.backward` it must cover
        the comparison's markers.
    hypothesis
        In a comparison of hypotheses, the one whose types the tables have.
    key
        The comparison to add to. By default the latest, or a new one under ``"backward"``, or without `subtype_key`
        under ``"cross_validation"``.
    groupby, subtype_key, subtype_map, markers, donor_key
        To start a new comparison, as in :func:`backdecon.tl.backward`.
    %(sources)s
    %(rng)s

    Returns
    -------
    Nothing. The scores, fractions and tables are added to ``mdata.uns["<key>"]``.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.tl.backward(mdata, "cell_type", subtype_key="subtype", methods=["lsfit"])
    >>> bd.tl.score(mdata, mdata["bulk"].obsm["truth"], name="truth")
    >>> sorted(set(bd.get.scores(mdata)["model"]))
    ['equal', 'lsfit', 'pooled', 'truth']
    """
    arguments = {name: value for name, value in locals().items() if name not in ("mdata", "proportions")}
    call = record_call("score", arguments)
    if fraction not in (None, *get_args(Fraction)):
        raise ValueError(f"`fraction` must be one of {listed(get_args(Fraction))}, found {fraction!r}.")
    named = proportions if isinstance(proportions, Mapping) else {name: proportions}
    tables = {str(own): table for own, table in named.items()}
    check_model_names(list(tables))
    added = partial(external_candidates, tables=tables, fraction=fraction, signature=signature, hypothesis=hypothesis)
    modality(mdata, bulk_mod, "bulk_mod")
    keys = comparison_keys(mdata)
    if subtype_key is not None:  # subtypes mean nothing to a cross-validation
        key = key or next(reversed(backward_keys(mdata)), "backward")
    key = key or (keys[-1] if keys else "cross_validation")
    check_name(key)
    check_writable(key, mdata, [f"uns/{key}"])

    comparison = read_comparison(mdata, key) if key in keys else None
    if comparison is not None:
        _check_addition(key, comparison, arguments, tables)
    else:
        call["parameters"]["sc_mod"] = sc_mod = sc_mod or "sc"
        inputs = read_inputs(mdata, layer=layer, bulk_layer=bulk_layer, sc_mod=sc_mod, bulk_mod=bulk_mod)
        check_writable(key, inputs.bulk, [])

    if isinstance(comparison, Comparison):
        inputs, groups = reopen_cells(mdata, key, comparison, sc_mod, bulk_mod)
        check_same_subtypes(inputs, key, comparison)
        binned = rebin(inputs, groups, key, comparison)
        candidates = [own for own in comparison.candidates if own.model not in tables]
        is_left_out = np.isnan(comparison.candidate(None).fractions[:, 0])
        candidates += added(inputs, binned, comparison.expressions, comparison.cell_size, is_left_out)
        ranking = rank(candidates, binned.evidence, comparison.split, np.random.default_rng(comparison.seed))
        comparison = replace(comparison, candidates=candidates, ranking=ranking)
    elif comparison is not None or subtype_key is None:
        if hypothesis is not None:
            raise ValueError(f"`hypothesis` is for a comparison from `bd.tl.backward`, and {key!r} is none.")
        if comparison is None:
            comparison = without_models(str(sc_mod), inputs, groupby, markers, inputs.completed(call, None, None))
            rows = np.arange(inputs.bulk.n_obs)
        else:
            rows = reopen_bulk(mdata, key, comparison, bulk_mod)
        comparison = with_outside_results(
            mdata, comparison, tables, rows, bulk_mod=bulk_mod, fraction=fraction, signature=signature
        )
    elif groupby is None:
        raise ValueError(f"There is no comparison {key!r} to add to. To start one, pass `groupby`.")
    else:
        types = read_types(inputs.single_cells, groupby)
        setup = read_setup(
            inputs,
            labelled=True,
            subtype_key=subtype_key,
            subtype_map=subtype_map,
            markers=markers,
            donor_key=donor_key,
            rng=rng,
        )
        training = train(setup, types, "auto", markers_only=True)
        candidates = added(inputs, training.binned, [training.expression], training.reference.cell_size)
        comparison = replace(training.compare(candidates), record=inputs.completed(call, None, None))

    stored = pack(comparison) if isinstance(comparison, Comparison) else comparison.pack()
    if key not in keys:
        mark_rows(inputs.bulk, comparison.record["samples"], {})
    write(key, mdata, {f"uns/{key}": stored}, {})
    logger.info(f"{summary_text(mdata, key, bulk_mod)}\nAdded {listed(tables)} to mdata.uns[{key}]")


def _check_addition(
    key: str, comparison: Comparison | CrossValidation, arguments: Mapping[str, Any], names: Collection[str]
) -> None:
    models = comparison.candidates if isinstance(comparison, Comparison) else comparison.models
    if taken := [own.model for own in models if own.model in names and own.method != EXTERNAL]:
        raise ValueError(f"The comparison ran {listed(taken)} itself. Give your result another `name`.")
    before = arguments_of(comparison.record)
    given = {name: arguments[name] for name in TERMS if arguments[name] is not None}
    if changed := [name for name, value in given.items() if not same_argument(value, before.get(name))]:
        raise ValueError(
            f"The comparison {key!r} was made with other {listed(changed)}, and scores compare only within one set-up. "
            "Leave those out to add to it, or pass a new `key`."
        )
