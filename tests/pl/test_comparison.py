import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from scipy.stats import rankdata

import backdecon as bd

COLOURS = ["#ff0000", "#00ff00", "#0000ff", "#ffff00", "#000000"]


@pytest.fixture(scope="module")
def labelled():
    mdata = bd.datasets.pbmc_mixtures()
    mdata["sc"].uns["cell_type_colors"] = COLOURS
    bd.tl.backward(mdata, "cell_type", subtype_key="subtype", methods=["lsfit", "bmind", "deconf_fast"])
    return mdata


@pytest.fixture(scope="module")
def unlabelled():
    mdata = bd.datasets.tumours("M2")
    bd.tl.backward(mdata, subtype_key="subtype", methods=["lsfit"])
    return mdata


def names(labels):
    return [label.get_text() for label in labels]


def pixels(ax):
    return np.ma.filled(ax.images[0].get_array().astype(float), np.nan)


def test_scores_draws_distances_intervals_and_both_parts(labelled):
    rows = bd.get.scores(labelled).query("table == 'reference'")
    ranking, explained, lost = bd.pl.scores(labelled, table="reference")
    assert names(ranking.get_yticklabels()) == rows["model"].tolist()
    intervals, *points, _ = ranking.collections
    np.testing.assert_allclose(np.array(intervals.get_segments())[:, :, 0], rows[["distance_lower", "distance_upper"]])
    drawn = np.concatenate([own.get_offsets() for own in points])
    np.testing.assert_allclose(drawn[drawn[:, 1].argsort(), 0], rows["distance"])
    parts = np.array([[bar.get_width() for bar in panel.patches] for panel in (explained, lost)]).sum(axis=0)
    per_cell = rows["log_likelihood"] / len(bd.get.assignments(labelled))
    np.testing.assert_allclose(parts, per_cell - rows["expression_per_cell"].max(), atol=1e-9)


def test_scores_says_when_nothing_can_be_ranked():
    mdata = bd.datasets.pbmc_mixtures()
    bd.tl.backward(mdata, "cell_type", subtype_key=None, methods=["lsfit"])
    ranking = bd.pl.scores(mdata)[0]
    assert "cannot rank" in ranking.texts[0].get_text()
    assert names(ranking.get_legend().get_texts())[:-1] == ["Not ranked", "Baseline"]


def test_scores_draws_the_deciding_table_and_hides_a_panel_of_zeros(labelled):
    assert [ax.get_visible() for ax in bd.pl.scores(labelled)] == [True, False, True]
    assert len(bd.pl.scores(labelled, table="both")) == 6


def test_scores_keeps_the_best_models_and_their_baselines(unlabelled):
    ranking = bd.pl.scores(unlabelled, table="reference", n_models=1)[0]
    assert set(names(ranking.get_yticklabels())) == {"lsfit M2", "pooled M2", "equal M2", "no types"}


def test_assignments_counts_cells_by_label_and_type(labelled):
    cells, ax = bd.get.assignments(labelled), bd.pl.assignments(labelled, model="bmind", table="signature")
    counts = pd.crosstab(cells["label"], cells["bmind (signature)"], dropna=False).to_numpy()
    np.testing.assert_allclose(pixels(ax), counts / counts.sum(axis=1, keepdims=True))
    assert names(ax.texts) == [str(count) for count in counts.ravel() if count]
    assert [to_hex(colour) for colour in ax.collections[0].get_facecolor()] == COLOURS


def test_composition_is_the_mean_of_each_subtypes_fractions(labelled):
    means = bd.get.proportions(labelled).groupby(labelled["bulk"].obs["subtype"], observed=True).mean()
    ax = bd.pl.composition(labelled)
    np.testing.assert_allclose(pixels(ax), means.loc[names(ax.get_yticklabels())], atol=0.004)


def test_tables_draws_a_histogram_for_each_group_and_type(labelled):
    table, ax = bd.get.model(labelled).tables["signature"], bd.pl.tables(labelled, table="signature")
    assert [to_hex(bars.get_facecolor()[0]) for bars in ax.collections] == COLOURS
    tops = np.array([[path.vertices[1:21:2, 1] for path in bars.get_paths()] for bars in ax.collections])
    squares = (np.arange(5)[:, None] + 0.5 - tops).transpose(1, 0, 2).reshape(25, 10) ** 2
    np.testing.assert_allclose(squares / squares.sum(axis=1, keepdims=True), table, atol=1e-9)


@pytest.mark.parametrize("model", [None, "deconf_fast"])
def test_signature_draws_each_named_gene_relative_to_its_highest_type(labelled, model):
    ax = bd.pl.signature(labelled, model=model, n_genes=3)
    whole = bd.get.signature(labelled) if model is None else bd.get.model(labelled, model=model).signature
    profiles = whole.loc[names(ax.get_xticklabels()), names(ax.get_yticklabels())]
    assert len(profiles) == 15
    np.testing.assert_allclose(pixels(ax)[:, ~np.isnan(pixels(ax)[0])], profiles.T / profiles.max(axis=1))


def test_grids_show_levels_and_the_zero_rule(unlabelled):
    ax = bd.pl.grid(unlabelled)
    np.testing.assert_allclose(pixels(ax), bd.get.grid(unlabelled))
    is_up = bd.get.grid(unlabelled, value="level").eq("up").to_numpy().ravel()
    assert [text.endswith("+") for text in names(ax.texts)] == is_up.tolist()
    ax, zeros = bd.pl.grid(unlabelled, value="zeros"), bd.get.grid(unlabelled, value="zeros").to_numpy()
    np.testing.assert_allclose(pixels(ax), zeros)
    assert [text.endswith("*") for text in names(ax.texts)] == (np.abs(zeros) > 6).ravel().tolist()


def test_hypotheses_are_drawn_best_first(unlabelled):
    drawn = bd.pl.hypotheses(unlabelled)
    assert [ax.get_title() for ax in drawn] == list(bd.get.hypotheses(unlabelled))
    np.testing.assert_array_equal(pixels(drawn[0]), 2 * np.eye(3) - 1)


def test_cells_are_sorted_and_drawn_under_their_own_types(labelled):
    tracks, heatmap = bd.pl.cells(labelled, models="bmind")
    cells = bd.get.assignments(labelled).sort_values(["subtype", "label", "bmind (reference)"], kind="stable")
    faces = pixels(tracks)[:, pixels(tracks)[0, :, 3] > 0]
    for drawn, column in zip(faces, ["label", "bmind (reference)"], strict=True):
        assert [to_hex(face / face[3]) for face in drawn] == [COLOURS[code] for code in cells[column].cat.codes]
    counts = labelled["sc"].to_df().iloc[cells.index].astype(float)
    shares = counts.div(counts.sum(axis=1), axis=0)[bd.get.model(labelled).signature.index].T
    ranks = pixels(heatmap)
    expected = rankdata(shares, "max", axis=1) / len(cells) * (shares > 0)
    np.testing.assert_allclose(ranks[~np.isnan(ranks)].reshape(shares.shape), expected)


def test_many_cells_are_thinned_within_each_subtype(unlabelled):
    assert bd.pl.cells(unlabelled, n_cells=100)[1].get_xlabel().startswith("100 of 1,200")


def test_cells_that_were_reordered_are_not_drawn():
    mdata = bd.datasets.pbmc_mixtures()
    bd.tl.backward(mdata, "cell_type", subtype_key="subtype", methods=["lsfit"])
    mdata.mod["sc"] = mdata["sc"][::-1].copy()
    with pytest.raises(ValueError, match="have changed"):
        bd.pl.cells(mdata)


@pytest.mark.parametrize(
    ("plot", "options", "message"),
    [
        ("scores", {"table": "L1"}, "`table` must be one of 'reference', 'signature'"),
        ("assignments", {"model": "dwls"}, "`model` must be one of"),
        ("tables", {"model": "deconf_fast", "table": "reference"}, "one of 'signature'"),
        ("cells", {"models": ["lsfit", "nmf"]}, "found 'nmf'"),
        ("grid", {}, "no grid of 'mean_rank'"),
        ("hypotheses", {}, "no hypotheses"),
        ("signature", {"n_genes": 0}, "at least 1"),
    ],
)
def test_bad_options_are_refused_before_anything_is_drawn(labelled, plot, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(bd.pl, plot)(labelled, **options)
    assert not plt.get_fignums()
