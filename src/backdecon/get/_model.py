"""A comparison's scores and models."""

from typing import NamedTuple

import pandas as pd
from mudata import MuData

from backdecon._backward.ranking import scored_composition
from backdecon._backward.storage import scores_of
from backdecon._core.docs import documented
from backdecon._core.types import BASELINE
from backdecon._results.comparisons import (
    comparison_key,
    find_comparison,
    read_backward,
)
from backdecon._validation.ranking import CrossValidation, is_cross_validation


class Model(NamedTuple):
    """One model of the cells."""

    name: str
    """Its name in the table of scores."""
    signature: pd.DataFrame
    """Markers x types."""
    gene_groups: pd.Series
    """Each marker's group."""
    composition: pd.DataFrame
    """Subtypes x types: the mean fractions in each kind of sample."""
    tables: dict[str, pd.DataFrame]
    """How often each gene group falls in each of ten bins of expression in each type, by the kind of table."""


@documented
def scores(mdata: MuData, key: str | None = None) -> pd.DataFrame:
    """Return the ranking of the methods, from :func:`backdecon.tl.cross_validate` or :func:`backdecon.tl.backward`.

    Parameters
    ----------
    %(mdata)s
    %(comparison_key)s

    Returns
    -------
    A row per model, best first. A model is a method with its reference or hypothesis. Rows whose ``method`` is
    ``"baseline"`` are guesses that ignore the bulk. ``.attrs["can_rank"]`` tells whether the best model beats them; if
    not, the order means nothing. ``.attrs["key"]`` names the comparison.

    After :func:`backdecon.tl.cross_validate`:

    ``model``, ``method``, ``reference``
        What was scored.
    ``level``
        How well the fractions predict the *height* of the held-out marker genes ("how many?"). Most of what is missed
        is the difference between platforms, so 0.1 can be the best there is.
    ``tracking``
        How well they predict the markers' *rise and fall* from sample to sample ("more in which samples?"): a
        correlation, which is lowered if the changes are too small or too large. NaN with one or two samples.
    ``score``
        The two combined. In all three, 1 is perfect, 0 is as good as equal fractions, and below 0 is worse.
    ``distance``, ``distance_lower``, ``distance_upper``, ``tied_with_best``
        The score less the best model's, its 95% interval, and whether that reaches 0.
    ``held_out``
        False for a result from :func:`backdecon.tl.score`, which has seen the scored genes.
    ``weight``
        The model's weight in the ensemble.

    After :func:`backdecon.tl.backward` (:doc:`/model` explains the terms), a model has a row for each kind of table:

    ``model``, ``method``, ``hypothesis``, ``n_types``
        What was scored.
    ``table``
        Where the description of the types came from: ``"reference"`` if from the cells (or from samples, for a
        hypothesis), ``"signature"`` if from mean profiles. The second nearly always scores lower, so never mix them.
    ``log_likelihood``, ``n_params``, ``bic``
        How probable the scored cells are under the model, as a logarithm, and that less a penalty for the number of
        parameters. ``bic`` decides the ranking, and higher is better.
    ``accuracy``, ``joint_log_likelihood``
        With labels: the share of scored cells that are typed as labelled, and the likelihood of cells and labels.
    ``expression_per_cell``, ``composition_per_cell``
        What the table explains under the best composition that it allows, and what the model's fractions lose against
        that. They add up to the log-likelihood per cell.
    ``dropout``, ``contrast``, ``purity``
        Under ``zeros="dropout"``: the share of zeros that the model puts down to chance, how much of the table's
        differences between types the cells show, and how much of the fractions' differences between subtypes.
    ``distance``, ``distance_lower``, ``distance_upper``, ``tied_with_best``
        The BIC less that of the best model with the same kind of table, its 95% interval, and whether that reaches 0.
    ``weight``
        The model's weight in the ensemble.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.tl.backward(mdata, "cell_type", subtype_key="subtype", methods=["lsfit"])
    >>> bd.get.scores(mdata).query("table == 'reference'")["model"].tolist()
    ['lsfit', 'pooled', 'equal']
    """
    key = comparison_key(mdata, key)
    if is_cross_validation(stored := find_comparison(mdata, key)):
        ranked = CrossValidation.unpack(stored)
        table, can_rank = ranked.scores, ranked.can_rank
    else:
        table, can_rank = scores_of(stored), stored["can_rank"]
    table.attrs = {"key": key, "can_rank": bool(can_rank)}
    return table


@documented
def model(mdata: MuData, key: str | None = None, *, model: str | None = None) -> Model:
    """Return the signature, composition and expression tables of one model of a comparison.

    Parameters
    ----------
    %(mdata)s
    %(comparison_key)s
    model
        One model, as it was scored. By default the reported one, refitted on all cells; without one, the best.

    Returns
    -------
    The model's parts as data frames.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.tl.backward(mdata, "cell_type", subtype_key="subtype", methods=["lsfit"])
    >>> bd.get.model(mdata).composition.shape
    (16, 5)
    """
    comparison = read_backward(mdata, key)
    candidate, split, markers = comparison.candidate(model), comparison.split, comparison.markers
    rows = pd.MultiIndex.from_product(
        [list(markers.cat.categories), candidate.expression.types], names=["gene_group", "cell_type"]
    )
    return Model(
        name=candidate.model,
        signature=pd.DataFrame(candidate.expression.signature, markers.index, candidate.expression.types, copy=True),
        gene_groups=markers.copy(),
        composition=pd.DataFrame(
            scored_composition(comparison, candidate), split.subtypes.names, candidate.expression.types
        ),
        tables={
            name: pd.DataFrame(table.reshape(len(rows), -1), rows, range(1, table.shape[2] + 1), copy=True)
            for name, table in candidate.expression.tables.items()
        },
    )


@documented
def assignments(mdata: MuData, key: str | None = None) -> pd.DataFrame:
    """Return the type that each model of a comparison gives each scored cell.

    Parameters
    ----------
    %(mdata)s
    %(comparison_key)s

    Returns
    -------
    A row per scored cell, indexed by its position among the cells that were compared. The columns are its ``subtype``,
    its ``label`` if there are labels, and ``"<model> (<table>)"`` for each row of :func:`backdecon.get.scores`.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.tl.backward(mdata, "cell_type", subtype_key="subtype", methods=["lsfit"])
    >>> list(bd.get.assignments(mdata))[:3]
    ['subtype', 'label', 'lsfit (reference)']
    """
    comparison = read_backward(mdata, key)
    split, ranking = comparison.split, comparison.ranking
    known = {"subtype": split.subtypes, "label": split.types}
    columns = {name: pd.Categorical.from_codes(by.codes[split.held_out], by.names) for name, by in known.items() if by}
    types = {candidate.model: candidate.expression.types for candidate in comparison.candidates}
    for row, codes in zip(ranking.scores.itertuples(), ranking.assignments.T, strict=True):
        if row.method != BASELINE:
            columns[f"{row.model} ({row.table})"] = pd.Categorical.from_codes(codes.astype(int), types[row.model])
    return pd.DataFrame(columns, index=split.held_out.nonzero()[0])
