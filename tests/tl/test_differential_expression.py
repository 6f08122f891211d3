import numpy as np
import pandas as pd
import pytest
from cohort_data import LOG2_CHANGE, N_CHANGED, cohort
from pandas.testing import assert_frame_equal
from tissue_data import Tissue

import backdecon as bd

differential_expression = bd.tl.differential_expression


@pytest.fixture(scope="module")
def planted():
    mdata, truth = cohort()
    return mdata, truth, differential_expression(mdata, "x")


@pytest.fixture
def mdata(planted):
    return planted[0].copy()


def calls(table):
    return table[table["p_adjusted"] < 0.05]


def assert_found(table, truth, least=0.85, *, has_all_types=True):
    """Most changes are called in their type and direction, with intervals that hold them, and little else is called."""
    called = calls(table)
    true = truth.stack().reindex(pd.MultiIndex.from_frame(called[["gene", "type"]].astype(str))).fillna(0).to_numpy()
    is_right = true * called["log2_fold_change"] > 0
    is_unplaced = (called["type"] == "unattributed") & called["gene"].map(truth.any(axis=1))
    assert is_right.sum() >= least * np.count_nonzero(truth)
    assert (is_right | is_unplaced).mean() >= 0.88
    # The types that stand in for a missing one seem larger than they are, so their changes seem smaller.
    if has_all_types:
        assert ((called["lower"] < true) & (true < called["upper"]))[is_right].mean() >= 0.9


def test_a_change_is_found_in_its_type_while_another_type_expands(planted):
    _, truth, table = planted
    assert_found(table, truth)
    assert calls(table)["log2_fold_change"].abs().median() == pytest.approx(LOG2_CHANGE, rel=0.15)


@pytest.mark.parametrize("options", [{"seed": 1}, {"seed": 2}, {"missing": "T1"}, {"missing": "T1", "unknown": True}])
def test_composition_alone_changes_no_gene(options):
    assert calls(differential_expression(cohort((), **options)[0], "x")).empty


@pytest.mark.parametrize("options", [{"missing": "T1"}, {"missing": "T1", "unknown": True}])
def test_a_change_is_found_beside_unknown_cells(options):
    mdata, truth = cohort(**options)
    assert_found(differential_expression(mdata, "x"), truth, has_all_types=False)


def test_a_change_is_found_in_malignant_cells(planted):
    mdata, truth, _ = planted
    assert_found(differential_expression(mdata, "x", malignant="T0"), truth)


def test_two_types_that_change_together_are_both_named():
    mdata, truth = cohort(("T0", "T2"), x=np.arange(80) % 2)
    assert_found(differential_expression(mdata, "x"), truth, least=0.7)


def test_a_change_of_every_type_is_called_all():
    effects = np.outer(np.arange(40) % 2, np.arange(600) >= 540)
    called = calls(differential_expression(cohort((), sample_effects=effects)[0], "x"))
    assert called["gene"].isin([f"g{i}" for i in range(540, 600)]).mean() > 0.9
    assert called["type"].value_counts().idxmax() == "all"
    assert called.loc[called["type"] == "all", "log2_fold_change"].median() == pytest.approx(1 / np.log(2), rel=0.1)


def test_a_trend_is_given_per_unit():
    mdata, truth = cohort(x=np.linspace(-1, 1, 40))
    mdata["bulk"].obs["dose"] = 50 + 10 * mdata["bulk"].obs["x"]
    assert_found(differential_expression(mdata, "dose"), truth / 10)


def test_covariates_take_out_what_goes_with_the_groups():
    rng, x = np.random.default_rng(0), np.arange(40) % 2
    batch, age = np.where(np.arange(40) < 6, 1 - x, x), x + rng.normal(0, 0.5, 40)
    moved = rng.normal(0, 0.5, (2, 600)) * (rng.random((2, 600)) < 0.2)
    mdata, truth = cohort(sample_effects=np.column_stack([batch, age]) @ moved)
    mdata["bulk"].obs["batch"], mdata["bulk"].obs["age"] = np.array(["early", "late"])[batch], age
    assert_found(differential_expression(mdata, "x", covariates=["batch", "age"]), truth, least=0.7)
    assert calls(differential_expression(mdata, "x"))["gene"].nunique() > 2 * N_CHANGED


@pytest.mark.parametrize("subjects", [np.arange(40) // 2, np.minimum(np.arange(40) // 2, 17)])
def test_pairs_take_out_the_differences_between_subjects(subjects):
    mdata, truth = cohort(sample_effects=np.random.default_rng(0).normal(0, 0.8, (20, 600))[subjects])
    mdata["bulk"].obs["subject"] = subjects
    assert_found(differential_expression(mdata, "x", pair_key="subject"), truth, least=0.8)
    assert len(calls(differential_expression(mdata, "x"))) < 0.7 * N_CHANGED


def test_exchanging_the_groups_changes_only_the_signs(planted):
    mdata, _, table = planted
    a, b = (
        t.set_index(["gene", "type"]).sort_index() for t in (table, differential_expression(mdata, "x", reference=1))
    )
    np.testing.assert_allclose(a["log2_fold_change"], -b["log2_fold_change"], atol=0.01)
    np.testing.assert_allclose(a["p_adjusted"], b["p_adjusted"], atol=0.01)


def test_each_group_is_compared_with_the_control():
    mdata, truth = cohort(x=np.arange(60) % 3 == 2)
    mdata["bulk"].obs["arm"] = np.resize(["placebo", "sham", "drug"], 60)
    table = differential_expression(mdata, "arm", reference="placebo")
    assert set(table["reference"]) == {"placebo"}
    assert_found(table[table["group"] == "drug"], truth)
    assert calls(table[table["group"] == "sham"]).empty


def test_a_saved_reference_without_stored_fractions_gives_the_same(planted):
    mdata, _, table = planted
    bulk = mdata["bulk"].copy()
    del bulk.obsm, bulk.uns
    found = differential_expression(bd.pp.combine(bd.pp.reference(mdata["sc"], "cell_type"), bulk), "x")
    assert_frame_equal(calls(found), calls(table), atol=1e-3)


def test_tpm_will_do(planted, mdata):
    mdata["bulk"].X *= 1e6 / mdata["bulk"].X.sum(axis=1, keepdims=True)
    bd.tl.deconvolve(mdata, "cell_type")
    assert_found(differential_expression(mdata, "x"), planted[1])


@pytest.mark.filterwarnings("ignore:The samples 's3' are left out")
def test_a_failed_library_is_left_out_of_both_calls(mdata):
    mdata["bulk"].X[3] = np.random.default_rng(0).poisson(mdata["bulk"].X[3] / 2000)
    with pytest.warns(UserWarning, match="left out"):
        bd.tl.deconvolve(mdata, "cell_type", unknown=True)
    without = bd.pp.combine(mdata["sc"], mdata["bulk"][mdata["bulk"].obs_names != "s3"].copy())
    assert_frame_equal(differential_expression(mdata, "x"), differential_expression(without, "x"))
    for method in (None, "bmind", "bayesprism"):
        found, wanted = (
            bd.tl.expression(data, "cell_type", method=method, proportions=bd.get.proportions(mdata))
            for data in (mdata, without)
        )
        assert np.isnan(found[found.obs["sample"] == "s3"].X).all()
        np.testing.assert_allclose(found[wanted.obs_names].X, wanted.X, atol=1e-3)


def test_samples_are_screened_also_without_stored_fractions():
    mdata = Tissue().mdata()
    mdata["bulk"].X[3] = np.random.default_rng(0).poisson(mdata["bulk"].X[3] / 2000)
    with pytest.warns(UserWarning, match="'s3' are left out"):
        adata = bd.tl.expression(mdata, "cell_type")
    assert set(adata.obs["sample"][adata.obs["fraction"].isna()]) == {"s3"}


@pytest.mark.parametrize(
    ("column", "options", "error", "message"),
    [
        (np.resize(["a", "b"], 40), {"variable": "x", "covariates": "y"}, ValueError, "confounded with the covariates"),
        (np.arange(40) < 2, {"variable": "y"}, ValueError, "has 2, and the test needs 3"),
        (np.ones(40), {"variable": "y"}, ValueError, "two or more groups"),
        (np.arange(40).astype(str), {"variable": "y"}, ValueError, "pd.to_numeric"),
        (np.arange(40), {"variable": "x", "pair_key": "y"}, ValueError, "Only 0 subjects"),
        (0, {"variable": "x", "reference": "none"}, KeyError, "not among the groups"),
        (0, {"variable": "z"}, KeyError, "no column 'z'"),
        (0, {"variable": "x", "fdr": 5}, ValueError, "`fdr` must lie"),
    ],
)
def test_a_design_that_cannot_be_tested_is_explained(mdata, column, options, error, message):
    mdata["bulk"].obs["y"] = column
    with pytest.raises(error, match=message):
        differential_expression(mdata, **options)


def test_scores_are_complete_and_highest_in_the_type_that_changed(planted, tmp_path):
    _, truth, table = planted
    scores = bd.get.change_scores(table)
    assert list(scores.index) == [*truth.columns, "whole tissue"]
    assert np.isfinite(scores.to_numpy()).all()
    along = (scores * np.sign(truth["T0"])).loc[:, truth["T0"][truth["T0"] != 0].index].mean(axis=1)
    assert along["T0"] > 5 > 0.5 > along[["T1", "T2", "T3"]].abs().max()
    table.to_csv(tmp_path / "changes.csv")
    assert_frame_equal(bd.get.change_scores(pd.read_csv(tmp_path / "changes.csv")), scores)


def test_the_volcano_draws_each_call_in_its_type(planted):
    mdata, _, table = planted
    panel, called = bd.pl.volcano(mdata, table, n_labels=3)[0], calls(table).query("type == 'T0'")
    assert panel.get_title() == f"T0\n{len(called)} changed"
    np.testing.assert_allclose(panel.collections[1].get_offsets()[:, 0], called["log2_fold_change"])
    assert {text.get_text() for text in panel.texts} == set(called["gene"][:3])


def test_a_gene_is_drawn_against_the_type_in_which_it_changed(planted):
    mdata, _, table = planted
    bulk, gene = mdata["bulk"], table["gene"][0]
    samples, _ = bd.pl.gene_change(mdata, table, gene)
    per_million = 1e6 * bulk.to_df()[gene] / bulk.X.sum(axis=1)
    assert samples.get_xlabel().startswith("T0")
    np.testing.assert_allclose(samples.collections[1].get_offsets()[:, 1], per_million[bulk.obs["x"] == 1])
    with pytest.raises(KeyError, match="nothing"):
        bd.pl.gene_change(mdata, table, "nothing")


def test_the_winner_among_references_gives_the_fractions_and_its_malignant_type():
    tissue = Tissue()
    bulk, cells = tissue.tumours(12), tissue.cells()
    bulk.obs["x"], mdata = np.arange(12) % 2, bd.pp.combine(None, bulk)
    renamed = cells.copy()
    renamed.obs["cell_type"] = renamed.obs["cell_type"].cat.rename_categories({"T3": "cancer"})
    references = {"a": bd.pp.reference(cells, "cell_type"), "b": bd.pp.reference(renamed, "cell_type")}
    bd.tl.cross_validate(mdata, methods=["robust"], references=references, malignant=["T3", "cancer"])
    table = bd.tl.differential_expression(mdata, "x")
    assert table.attrs["source"]["proportions"] == "cross_validation"
    assert table.attrs["source"]["malignant"] == [bd.get.proportions(mdata).columns[-1]]
    assert table["gene"].nunique() > 500


def test_a_result_that_kept_only_markers_of_its_reference_is_refused():
    tissue = Tissue()
    mdata = tissue.mdata()
    mdata["bulk"].obs["x"] = np.arange(12) % 2
    markers = {name: tissue.genes[tissue.owner == k][:10] for k, name in enumerate(tissue.types)}
    bd.tl.deconvolve(mdata, signature=tissue.signature, method="lsfit", markers=markers)
    with pytest.raises(ValueError, match="keeps only 40 of its 600 genes"):
        bd.tl.differential_expression(mdata, "x")


def test_types_that_cannot_be_told_apart_are_marked():
    tissue = Tissue()
    cells = tissue.cells()
    cells.obs["cell_type"] = np.where(np.arange(240) < 30, "half", cells.obs["cell_type"])
    mdata = bd.pp.combine(cells, tissue.bulk())
    mdata["bulk"].obs["x"] = np.arange(12) % 2
    bd.tl.deconvolve(mdata, "cell_type")
    assert "only the sum was measured: 'T0 + half'" in bd.get.summary(mdata)
    table = bd.tl.differential_expression(mdata, "x")
    assert set(table["type"][~table["reliable"].fillna(True)]) == {"T0", "half"}
    assert sum("†" in ax.get_title() for ax in bd.pl.volcano(mdata, table)) == 2
