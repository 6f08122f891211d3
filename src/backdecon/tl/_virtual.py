"""Draw virtual cells from the models of a comparison, and compare their clusters with the real cells'."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from backdecon._backward.clusters import REAL, ClusterComparison, Sample, compare_samples
from backdecon._backward.comparison import Comparison
from backdecon._backward.ranks import Edges, bin_edges
from backdecon._backward.reopen import rebin, reopen_cells
from backdecon._backward.virtual import as_ranks, choose_model, real_bins
from backdecon._core.docs import documented
from backdecon._core.messages import listed
from backdecon._core.types import BASELINE, Ints, Labels, Seed, as_list
from backdecon._matrix.blocks import CellBlock
from backdecon._matrix.cells import Cells
from backdecon._methods.run import draw_seed
from backdecon._results.comparisons import (
    backward_key,
    read_backward,
)
from backdecon._store.record import arguments_of
from backdecon._tables.colours import stored_colours
from backdecon._tables.labels import as_text

Table = Literal["reference", "signature"]

MAX_VALUES = 10**9


@documented
def sample_cells(
    mdata: MuData,
    key: str | None = None,
    *,
    model: str | None = None,
    table: Table | None = None,
    n_cells: int | Mapping[Any, int] = 2000,
    sc_mod: str | None = None,
    bulk_mod: str = "bulk",
    rng: Seed = 0,
) -> AnnData:
    """Draw virtual cells from a model of a comparison.

    A cell's type is drawn from P(type | subtype), and then each marker's bin from that type's table. Under
    ``zeros="dropout"``, each gene has its share of zeros in the real cells, and the dropout, contrast and purity are
    those with which the model was scored. The model is one of ranks, so the cells have no counts and no other genes.

    Parameters
    ----------
    %(mdata)s
    %(comparison_key)s
    model
        One model of the comparison, as it was scored. By default the reported model; without one, the best.
    table
        Which of the model's tables to draw from. By default its first in :func:`backdecon.get.scores`.
    n_cells
        A total, which is divided among the subtypes as the real cells are, or a dict of subtype to number.
    %(recorded_modalities)s
    %(rng)s

    Returns
    -------
    Virtual cells x markers. Nothing is stored in `mdata`.

    ``.layers["bin"]``
        From 1 to 10. Under ``zeros="dropout"`` these are the bins of the non-zeros, and a zero is 0.
    ``.X``
        The highest rank of that bin, from 0 to 1.
    ``.obs["subtype"]``, ``.obs["cell_type"]``, ``.var["gene_group"]``
        What each value was drawn for.
    ``.uns["model"]``, ``.uns["table"]``
        What it was drawn from.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.tumours("M1")
    >>> bd.tl.backward(mdata, subtype_key="subtype", methods=["lsfit"])
    >>> bd.tl.sample_cells(mdata, n_cells={"S1": 100, "S2": 50}).shape
    (150, 90)
    """
    comparison = read_backward(mdata, key)
    chosen, subtypes = choose_model(comparison, model, table), _subtypes(comparison, n_cells)
    zero_share = None
    if comparison.zeros == "dropout":
        zero_share = _real_cells(mdata, key, comparison, sc_mod, bulk_mod)[1].zero_share
    types, bins = chosen.recipe(comparison, zero_share).draw(subtypes, np.random.default_rng(rng))
    obs = {
        "subtype": pd.Categorical.from_codes(subtypes, comparison.split.subtypes.names),
        "cell_type": pd.Categorical.from_codes(types, chosen.candidate.expression.types),
    }
    return AnnData(
        as_ranks(bins, zero_share),
        obs=pd.DataFrame(obs, index=[f"virtual {i + 1}" for i in range(len(bins))]),
        var=comparison.markers.to_frame("gene_group"),
        layers={"bin": bins},
        uns={"model": chosen.candidate.model, "table": chosen.scores["table"]},
    )


@documented
def compare_clusters(
    mdata: MuData,
    key: str | None = None,
    *,
    models: str | Sequence[str] | None = None,
    table: Table | None = None,
    n_cells: int = 2000,
    n_clusters: int | None = None,
    embedding: Literal["pca", "tsne"] = "pca",
    sc_mod: str | None = None,
    bulk_mod: str = "bulk",
    rng: Seed = 0,
) -> ClusterComparison:
    """Cluster real cells and each model's virtual cells, to see which model's cells cluster as the real ones do.

    The real cells are a random sample of the scored ones, in the bins that the models use. Each model gives as many
    virtual cells of each subtype, as in :func:`backdecon.tl.sample_cells`. Each set is clustered on its own, by k-means
    on its principal components. This shows what a ranking means; it is no second test, as the cells are the same.

    Parameters
    ----------
    %(mdata)s
    %(comparison_key)s
    models
        Models from :func:`backdecon.get.scores`. By default the best of each hypothesis, or with labels the best.
    table
        Which of a model's tables to draw from. By default its first in :func:`backdecon.get.scores`.
    n_cells
        The most cells in each set.
    n_clusters
        The number of clusters in each set. By default each set has the number with the best BIC, which may be one.
    embedding
        The coordinates to plot: the real cells' first two principal components, or a t-SNE of each set, which is slow.
    %(recorded_modalities)s
    %(rng)s

    Returns
    -------
    A named tuple for :func:`backdecon.pl.virtual_cells`. Nothing is stored. The real cells' ``model`` is ``"real"``.

    ``scores``
        Per ``model``: ``n_clusters``, and adjusted Rand indices. ``ari_subtype`` and ``ari_cell_type`` tell how far its
        clusters follow those labels; a good model's are close to the real cells'. ``ari_real`` compares the real
        cells' own clusters with the model's, to the nearest of which each real cell is assigned; higher is better.
    ``confusion``
        Numbers of cells, with a row per ``model`` and ``cluster`` and a column per subtype.
    ``cells``
        Per cell: ``model``, ``subtype``, ``cell_type``, ``cluster``, and the coordinates ``x`` and ``y``.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.tumours("M1")
    >>> bd.tl.backward(mdata, subtype_key="subtype", methods=["lsfit"])
    >>> clusters = bd.tl.compare_clusters(mdata, n_cells=400)
    >>> clusters.scores.set_index("model")["ari_real"].idxmax()
    'lsfit M1'
    """
    comparison = read_backward(mdata, key)
    split, seed = comparison.split, draw_seed(rng) % 2**32
    _check_count("n_cells", n_cells, 3)
    if n_clusters is not None:
        _check_count("n_clusters", n_clusters, 2)
    if embedding not in ("pca", "tsne"):
        raise ValueError(f"`embedding` must be 'pca' or 'tsne', found {embedding!r}.")
    chosen = {name: choose_model(comparison, name, table) for name in _model_names(comparison, models)}
    rng, scored = np.random.default_rng(seed), np.flatnonzero(split.held_out)
    rows = np.sort(rng.choice(scored, min(n_cells, len(scored)), replace=False))
    _check_size(len(rows) * (1 + len(chosen)), comparison)

    cells, edges = _real_cells(mdata, key, comparison, sc_mod, bulk_mod)
    zero_share = edges.zero_share if comparison.zeros == "dropout" else None
    counts, totals = cells.take(rows)
    block = CellBlock(slice(len(rows)), counts, totals, np.diff(counts.indptr))
    subtypes = Labels(split.subtypes.codes[rows], split.subtypes.names)
    labels = None if split.types is None else Labels(split.types.codes[rows], split.types.names)
    samples = {REAL: Sample(as_ranks(real_bins(block, edges, zeros_apart=zero_share is not None), zero_share), labels)}
    for name, model in chosen.items():
        # A model's cells must not depend on which others are compared.
        types, bins = model.recipe(comparison, zero_share).draw(subtypes.codes, np.random.default_rng([seed, 1]))
        samples[name] = Sample(as_ranks(bins, zero_share), Labels(types, model.candidate.expression.types))

    result = compare_samples(samples, subtypes, n_clusters, embedding, seed)
    arguments = arguments_of(comparison.record)
    columns = {"subtype": "subtype_key", "cell_type": "groupby"}
    result.cells.attrs["colors"] = {
        name: stored_colours(mdata.mod[sc_mod or arguments.get("sc_mod", "sc")], column)
        for name, argument in columns.items()
        if isinstance(column := arguments.get(argument), str)
    }
    return result


def _model_names(comparison: Comparison, models: str | Sequence[str] | None) -> list[str]:
    if models is None:
        scores = comparison.ranking.scores
        models = scores[scores["method"] != BASELINE].drop_duplicates("hypothesis")["model"].tolist()
    names = as_list(models)
    if not names or REAL in names:
        raise ValueError(f"`models` must name one or more models, none called {REAL!r}; found {listed(names)}.")
    return names


def _real_cells(
    mdata: MuData, key: str | None, comparison: Comparison, sc_mod: str | None, bulk_mod: str
) -> tuple[Cells, Edges]:
    """Return the markers of the cells that were compared, and their bins."""
    key = backward_key(mdata, key)
    # Under the paper's zero rule the cells are checked without holding each one's binned non-zeros.
    cells = rebin(*reopen_cells(mdata, key, comparison, sc_mod, bulk_mod), key, comparison, "include").cells
    return cells, bin_edges(cells, among_non_zeros=comparison.zeros == "dropout")


def _subtypes(comparison: Comparison, n_cells: int | Mapping[Any, int]) -> Ints:
    """Return the subtype of each virtual cell."""
    codes, names = comparison.split.subtypes
    if not isinstance(n_cells, Mapping):
        _check_count("n_cells", n_cells, 1)
        _check_size(n_cells, comparison)
        known = np.sort(codes[codes >= 0])
        return known[(2 * np.arange(n_cells) + 1) * len(known) // (2 * n_cells)]
    numbers = {as_text(name): number for name, number in n_cells.items()}
    if unknown := [name for name in numbers if name not in names]:
        raise KeyError(f"`n_cells` names {listed(unknown)}, and the comparison's subtypes are {listed(names, 20)}.")
    for name, number in numbers.items():
        _check_count(f"n_cells[{name!r}]", number, 0)
    _check_count("sum(n_cells.values())", sum(numbers.values()), 1)
    _check_size(sum(numbers.values()), comparison)
    return np.repeat(np.arange(len(names)), [numbers.get(name, 0) for name in names])


def _check_count(name: str, value: object, least: int) -> None:
    if not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"`{name}` must be a whole number of at least {least}, found {value!r}.")


def _check_size(n_cells: int, comparison: Comparison) -> None:
    if n_cells * len(comparison.markers) > MAX_VALUES:
        raise ValueError(
            f"{n_cells:,} cells of {len(comparison.markers):,} markers are more than the {MAX_VALUES:,} values that "
            "one call holds in memory. Lower `n_cells`."
        )
