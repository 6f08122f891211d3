import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import nnls
from tissue_data import Tissue, deconvolved, rmse

import backdecon as bd

BASELINES = ["equal", "as in the reference"]


def honest(bulk, signature):
    scale = signature.max(axis=1).to_numpy()[:, None]
    return [nnls(signature / scale, row / scale[:, 0])[0] for row in bulk.to_numpy()]


def shuffled(bulk, signature):
    return np.roll(honest(bulk, signature), 1, axis=0)


def copies_noise(bulk, signature):
    """Reproduce one gene of each type exactly, noise and all."""
    genes = signature.div(signature.sum(axis=1), axis=0).idxmax()
    return np.maximum(np.linalg.solve(signature.loc[genes], bulk[genes].T).T, 0)


def noisy(seed=0, n_samples=12):
    tissue = Tissue(seed, names=["L2/3", "B", "T", "NK"])
    bulk = tissue.bulk(n_samples, platform=0.3)
    bulk.X = np.round(bulk.X * tissue.rng.lognormal(0, 0.3, bulk.shape))
    return tissue, bd.pp.combine(tissue.cells()[20:].copy(), bulk)


@pytest.fixture(scope="module")
def ranked():
    _, mdata = noisy()
    bd.tl.cross_validate(mdata, "cell_type", methods=[shuffled, copies_noise, honest, "robust"])
    return mdata


def scores(mdata, key=None):
    return bd.get.scores(mdata, key).set_index("model")


@pytest.mark.parametrize("seed", range(3))
def test_copied_noise_and_shuffled_samples_rank_below_the_honest_method(seed):
    _, mdata = noisy(seed)
    bd.tl.cross_validate(mdata, "cell_type", methods=[shuffled, copies_noise, honest])
    table = scores(mdata)
    assert list(table.index[table["tied_with_best"]]) == ["honest"]
    assert table.loc["shuffled", "tracking"] < 0 < table.loc["honest", "tracking"]


def test_a_method_sees_all_genes_once_and_then_two_halves_that_share_none():
    seen = []

    def spy(bulk, signature):
        seen.append(set(bulk.columns))
        return honest(bulk, signature)

    bd.tl.cross_validate(noisy()[1], "cell_type", methods=[spy])
    everything, first, second = seen
    assert first | second == everything
    assert not first & second
    assert abs(len(first) - len(second)) <= 4


def test_the_table_is_sorted_and_its_parts_agree(ranked):
    table = scores(ranked)
    assert table["score"].is_monotonic_decreasing
    assert set(table.index[table["method"] == "baseline"]) == set(BASELINES)
    assert table.loc["equal", ["score", "level", "tracking"]].tolist() == [0, 0, 0]
    np.testing.assert_allclose(1 - table["score"], (1 - table["level"]) ** 0.75 * (1 - table["tracking"]) ** 0.25)
    np.testing.assert_allclose(table["distance"], table["score"] - table["score"].max(), atol=1e-12)
    assert table["distance"].between(table["distance_lower"], table["distance_upper"]).all()
    assert table["tied_with_best"].equals(table["distance_upper"] >= 0)


def test_every_model_has_its_fractions_from_all_genes_and_the_winners_are_reported(ranked):
    table = scores(ranked)
    pd.testing.assert_frame_equal(bd.get.proportions(ranked), bd.get.proportions(ranked, model=table.index[0]))
    pd.testing.assert_frame_equal(bd.get.proportions(ranked, model="robust"), deconvolved(noisy()[1]))
    mean = sum(weight * bd.get.proportions(ranked, model=model) for model, weight in table["weight"].items())
    np.testing.assert_allclose(bd.get.proportions(ranked, model="ensemble"), mean)
    np.testing.assert_allclose(bd.get.proportions(ranked, model=BASELINES[1]).iloc[0], np.array([40, 60, 60, 60]) / 220)


def test_it_says_when_nothing_beats_the_baselines():
    _, mdata = noisy()
    bd.tl.cross_validate(mdata, "cell_type", methods=[shuffled])
    assert not bd.get.scores(mdata).attrs["can_rank"]
    assert "cannot rank" in bd.get.summary(mdata)
    legend = bd.pl.scores(mdata)[0].get_legend()
    assert [text.get_text() for text in legend.get_texts()[:-1]] == ["Not ranked", "Baseline"]


@pytest.mark.parametrize("n_samples", [1, 2])
def test_one_or_two_samples_are_ranked_by_level(n_samples):
    _, mdata = noisy(n_samples=n_samples)
    skewed = lambda bulk, signature: np.multiply(honest(bulk, signature), [5, 1, 1, 0.2])  # noqa: E731
    bd.tl.cross_validate(mdata, "cell_type", methods={"skewed": skewed, "honest": honest})
    table = scores(mdata)
    assert table.index[0] == "honest"
    assert table["tracking"].isna().all()
    assert table["score"].equals(table["level"])
    assert "level alone" in bd.get.summary(mdata)
    assert [ax.get_visible() for ax in bd.pl.scores(mdata)] == [True, False, False]


def test_references_of_other_genes_types_and_kinds_are_ranked():
    tissue, mdata = noisy()
    cells, bulk = mdata["sc"], mdata["bulk"]
    mislabelled = cells.copy()
    mislabelled.obs["cell_type"] = np.where(
        np.arange(cells.n_obs) % 2, cells.obs["cell_type"], np.roll(cells.obs["cell_type"], 60)
    )
    references = {
        "mislabelled": mislabelled,
        "few genes": bd.pp.reference(cells[:, :24].copy(), "cell_type"),
        "lacks a type": tissue.signature.iloc[:, :3].set_axis(["0", "1", "2"], axis=1),
        "good": bd.pp.reference(cells, "cell_type"),
    }
    alone = bd.pp.combine(None, bulk)
    with pytest.warns(UserWarning, match="only 24 genes"):
        bd.tl.cross_validate(alone, "cell_type", methods=[honest], references=references)
    table = scores(alone)
    assert list(table["reference"][table["tied_with_best"]]) == ["good"]
    assert list(bd.get.proportions(alone, model="honest (lacks a type)")) == ["0", "1", "2"]
    assert rmse(bd.get.proportions(alone), bulk.obsm["truth"]) < 0.04
    assert len(bd.tl.fit_report(alone).samples) == 12


def test_a_reference_of_another_tissue_is_left_out_unless_it_is_alone():
    tissue, mdata = noisy()
    foreign = pd.DataFrame(1.0, tissue.genes, list("wxyz"))
    foreign.iloc[-80:] += 300 * np.eye(4).repeat(20, axis=0)
    mdata["bulk"].X[:, -80:] = 1
    with pytest.raises(ValueError, match="Use a reference of the bulk"):
        bd.tl.cross_validate(mdata, methods=["lsfit"], references={"foreign": foreign})
    with pytest.warns(UserWarning, match="'foreign' failed and is left out"):
        bd.tl.cross_validate(mdata, methods=["lsfit"], references={"foreign": foreign, "own": tissue.signature})
    assert list(scores(mdata).index) == ["lsfit (own)", "equal"]
    assert "Left out: the reference 'foreign'" in bd.get.summary(mdata)


def test_a_named_method_runs_with_the_references_that_meet_its_needs():
    tissue, mdata = noisy()
    references = {"cells": mdata["sc"], "means": tissue.signature}
    bd.tl.cross_validate(mdata, "cell_type", methods=["bayesprism"], references=references)
    assert scores(mdata).index[0] == "bayesprism (cells)"
    assert "bayesprism (means) (needs" in bd.get.summary(mdata)


def test_a_failed_library_does_not_move_the_scores():
    _, mdata = noisy()
    without = bd.pp.combine(mdata["sc"], mdata["bulk"][1:].copy())
    mdata["bulk"].X[0] = np.arange(600) % 7 == 0
    bd.tl.cross_validate(without, "cell_type", methods=[honest])
    with pytest.warns(UserWarning, match="library failed"):
        bd.tl.cross_validate(mdata, "cell_type", methods=[honest])
    pd.testing.assert_frame_equal(scores(mdata), scores(without))
    assert bd.get.proportions(mdata, model="ensemble").isna().any(axis=1).tolist() == [True] + 11 * [False]
    assert f"No result for '{mdata['bulk'].obs_names[0]}': the library failed" in bd.get.summary(mdata)
    pd.testing.assert_frame_equal(bd.tl.evaluate(mdata), bd.tl.evaluate(without))
    bd.tl.score(mdata, {"gap": bd.get.proportions(mdata), "short": bd.get.proportions(without)})
    assert scores(mdata)["score"]["gap"] == pytest.approx(scores(mdata)["score"]["short"])
    with pytest.raises(ValueError, match="lacks the samples 's1'"):
        bd.tl.score(mdata, bd.get.proportions(without)[1:])


@pytest.mark.parametrize("option", [{"unknown": True}, {"malignant": "NK"}])
def test_the_rest_of_a_sample_is_treated_as_deconvolve_treats_it(option):
    tissue = Tissue(names=["A", "B", "T", "NK"])
    tissue.profiles[:, 100:300] = tissue.profiles[:, 100:300].min(axis=0)  # both need many genes that mark no type
    mdata = tissue.mdata(platform=0.3)
    bd.tl.cross_validate(mdata, "cell_type", methods=["robust", "nmf"], **option)
    assert "nmf (uses no profiles" in bd.get.summary(mdata)
    fractions, verdicts = bd.get.proportions(mdata), bd.get.reliability(mdata)
    pd.testing.assert_frame_equal(fractions, deconvolved(mdata, **option))
    pd.testing.assert_frame_equal(verdicts, bd.get.reliability(mdata))


def test_the_same_reference_under_other_names_ties_with_itself():
    tissue, mdata = noisy()
    renamed = tissue.signature.iloc[:, ::-1].set_axis(list("wxyz"), axis=1)
    bd.tl.cross_validate(mdata, methods=["lsfit"], references={"one": tissue.signature, "other": renamed})
    table = scores(mdata)["score"]
    assert table["lsfit (one)"] == pytest.approx(table["lsfit (other)"], abs=1e-6)


def test_outside_results_are_scored_marked_and_never_reported():
    tissue, mdata = noisy()
    bd.tl.cross_validate(mdata, "cell_type", methods=["lsfit"])
    before, truth = bd.get.proportions(mdata), mdata["bulk"].obsm["truth"]
    mdata.mod["bulk"] = mdata["bulk"][::-1].copy()
    bd.tl.score(mdata, {"truth": truth, "shuffled": truth[::-1].set_axis(truth.index)})
    shares = (truth * tissue.sizes).set_axis(list("wxyz"), axis=1)
    bd.tl.score(
        mdata, shares, name="own types", fraction="rna", signature=tissue.signature.set_axis(list("wxyz"), axis=1)
    )
    table = scores(mdata)
    assert (
        set(table.index[:2])
        == set(table.index[table["tracking"] > table["tracking"]["lsfit"]])
        == {"truth", "own types"}
    )
    assert set(table.index[~table["held_out"]]) == {"truth", "shuffled", "own types"}
    assert table["tracking"]["shuffled"] < table["tracking"]["lsfit"] / 2
    assert "Not held out: truth" in bd.get.summary(mdata)
    assert bd.get.summary(mdata).startswith("lsfit predicts")
    pd.testing.assert_frame_equal(bd.get.proportions(mdata), before[::-1])
    np.testing.assert_allclose(bd.get.proportions(mdata, model="truth"), truth[::-1])
    assert not bd.get.reliability(mdata, model="shuffled")["reliable"].any()
    mdata["bulk"].X[0, :50] *= 2
    with pytest.raises(ValueError, match="have changed"):
        bd.tl.score(mdata, truth)


def test_outside_results_alone_start_a_comparison():
    _, mdata = noisy()
    truth = mdata["bulk"].obsm["truth"]
    bd.tl.score(mdata, {"blurred": truth + 0.3, "truth": truth}, groupby="cell_type")
    assert list(scores(mdata, "cross_validation").index[:2]) == ["truth", "blurred"]
    assert bd.get.summary(mdata).startswith("truth predicts the marker genes best")


@pytest.mark.parametrize("kind", ["h5mu", "zarr"])
@pytest.mark.filterwarnings("ignore:.*[Zz]arr", "ignore:Cannot join columns", "ignore:var_names are not")
def test_it_survives_saving(ranked, tmp_path, kind):
    mdata = ranked.copy()
    del mdata["bulk"].obsm["truth"]
    getattr(mdata, f"write_{kind}")(tmp_path / f"saved.{kind}")
    read = getattr(md, f"read_{kind}")(tmp_path / f"saved.{kind}")
    assert bd.get.summary(read) == bd.get.summary(ranked)
    pd.testing.assert_frame_equal(bd.get.scores(read), bd.get.scores(ranked))
    for get in (bd.get.proportions, bd.get.reliability):
        for model in (None, "ensemble"):
            np.testing.assert_array_equal(get(read, model=model), get(ranked, model=model))


def test_the_plot_draws_scores_intervals_and_both_parts(ranked):
    table, (ranking, level, tracking) = scores(ranked), bd.pl.scores(ranked)
    assert [label.get_text() for label in ranking.get_yticklabels()] == list(table.index)
    ends = table[["distance_lower", "distance_upper"]] + table["score"].max()
    np.testing.assert_allclose(np.array(ranking.collections[0].get_segments())[:, :, 0], ends)
    np.testing.assert_allclose(
        [[bar.get_width() for bar in ax.patches] for ax in (level, tracking)], table[["level", "tracking"]].T
    )
    assert ranking.figure.get_supxlabel() == "Result: cross_validation"


def test_plots_of_the_cells_find_the_backward_comparison_behind_a_later_cross_validation():
    _, mdata = noisy()
    bd.tl.cross_validate(mdata, "cell_type", methods=["lsfit"])
    with pytest.raises(KeyError, match="no models of the cells"):
        bd.get.model(mdata)
    bd.tl.backward(mdata, "cell_type", methods=["lsfit"])
    assert "bd.tl.cross_validate" in bd.get.summary(mdata)
    bd.tl.cross_validate(mdata, "cell_type", methods=["lsfit"])
    assert bd.pl.assignments(mdata).figure.get_supxlabel() == "Result: backward"


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"references": []}, TypeError, "dict of name to reference"),
        ({"references": {"a": "atlas.h5ad"}}, TypeError, "'a' must be an AnnData"),
        ({"references": {"a": ad.AnnData(np.ones((3, 3)))}}, ValueError, "share 0 genes"),
        ({"malignant": "Tumour"}, ValueError, "'Tumour' is not a cell type"),
        ({"markers": {"a": ["g0", "g1", "g2", "g3", "g4"]}}, ValueError, "too few to hold half"),
        ({"fraction": "cells"}, ValueError, "`fraction` must be"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_stored(options, error, message):
    _, mdata = noisy()
    with pytest.raises(error, match=message):
        bd.tl.cross_validate(mdata, "cell_type", methods=["lsfit"], **options)
    assert "cross_validation" not in mdata.uns
