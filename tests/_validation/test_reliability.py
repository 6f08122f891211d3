import numpy as np
import pandas as pd
import pytest
from tissue_data import Tissue

import backdecon as bd


def cohort(seed=0, n_samples=30, noise=0.25, shares=(2, 2, 2, 2), change=None):
    tissue = Tissue(seed)
    if change:
        change(tissue)
    bulk = tissue.bulk(truth=tissue.rng.dirichlet(shares, n_samples), platform=0.5)
    bulk.X = np.round(bulk.X * tissue.rng.lognormal(0, noise, bulk.shape))
    return bd.pp.combine(tissue.cells(), bulk)


def judged(mdata, **options):
    bd.tl.deconvolve(mdata, "cell_type", **options)
    return bd.get.reliability(mdata)


def twins(tissue):
    tissue.profiles[3] = tissue.profiles[2]


@pytest.mark.parametrize("method", ["robust", "dwls"])
def test_types_with_clear_markers_are_reliable(method):
    table = judged(cohort(), method=method)
    assert table["reliable"].all()
    assert (table["n_markers"] > 40).all()
    assert table.attrs == {"key": method}


@pytest.mark.parametrize("seed", range(3))
def test_support_is_close_to_the_correlation_with_the_truth(seed):
    mdata = cohort(seed, n_samples=200, noise=0.5, shares=(400, 100, 30, 5))
    table, truth = judged(mdata, method="dwls"), mdata["bulk"].obsm["truth"]
    np.testing.assert_allclose(table["support"], bd.get.proportions(mdata).corrwith(truth), atol=0.15)


def test_twins_are_named_in_the_table_the_log_the_summary_and_the_plot(caplog):
    mdata = cohort(change=twins)
    assert judged(mdata, method="dwls")["reason"].tolist()[2:] == ["too like T3", "too like T2"]
    assert "T2 (too like T3)" in caplog.text
    assert "for 2 of the 4 types" in bd.get.summary(mdata)
    assert "merge_types" in bd.get.summary(mdata)
    legend = bd.pl.proportions(mdata).get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["T3 †", "T2 †", "T1", "T0"]


def test_pieces_of_one_type_are_not_vouched_for_by_the_markers_that_they_share():
    mdata = cohort()
    labels = mdata["sc"].obs["cell_type"].astype(str)
    mdata["sc"].obs["cell_type"] = labels.mask(labels == "T0", [f"T0 {i % 3}" for i in range(len(labels))])
    table = judged(mdata)
    assert list(table.index[table["reliable"]]) == ["T1", "T2", "T3"]
    assert table["reason"].str.startswith("too like T0").sum() == 3


def test_a_type_without_a_marker_is_reliable_if_many_genes_set_it_apart_together():
    mdata = bd.datasets.pbmc_mixtures()
    table = judged(mdata).loc["Resting T"]
    assert bd.get.proportions(mdata).corrwith(mdata["bulk"].obsm["truth"])["Resting T"] > 0.95
    assert (table["n_markers"], table["reliable"]) == (0, True)


@pytest.mark.parametrize("seed", range(3))
def test_an_absent_type_is_too_rare(seed):
    table = judged(cohort(seed, shares=(2, 2, 2, 1e-9)), method="dwls")
    assert table["reliable"].tolist() == [True, True, True, False]
    assert table.loc["T3", "reason"] == "too rare"


@pytest.mark.parametrize("n_samples", [2, 5, 40])
def test_replicates_of_one_tissue_have_hardly_a_reliable_difference(n_samples):
    tables = pd.concat(judged(cohort(seed, n_samples, shares=[1e9] * 4), method="lsfit") for seed in range(5))
    assert tables["reliable"].sum() <= 1


def test_a_result_that_ignores_good_markers_is_blamed_and_not_the_markers():
    table = judged(cohort(), method=lambda bulk, _: np.random.default_rng(0).random((len(bulk), 4)))
    assert set(table["reason"]) == {"its markers agree with each other, but not with this result"}


def test_the_order_of_samples_and_genes_does_not_matter():
    mdata = cohort(change=twins)
    reversed_ = bd.pp.combine(mdata["sc"][:, ::-1].copy(), mdata["bulk"][::-1, ::-1].copy())
    pd.testing.assert_frame_equal(judged(mdata, method="lsfit"), judged(reversed_, method="lsfit"), atol=1e-4)


def test_where_nothing_can_be_judged_it_says_why_and_marks_nothing():
    single, free = cohort(n_samples=1), cohort()
    bd.tl.deconvolve(single, "cell_type")
    bd.tl.deconvolve(free, method="deconf_fast", n_types=3)
    for mdata, why in ((single, "one sample"), (free, "not those of a reference")):
        assert bd.get.reliability(mdata)["support"].isna().all()
        assert why in bd.get.summary(mdata)
        assert "†" not in str(bd.pl.proportions(mdata).get_legend().get_texts())


def test_the_summary_follows_the_latest_call_and_names_it():
    mdata = cohort()
    with pytest.raises(KeyError, match="No result is stored"):
        bd.get.summary(mdata)
    bd.tl.cross_validate(mdata, "cell_type", methods=["lsfit"])
    table = judged(mdata, method="dwls")
    assert bd.get.summary(mdata).startswith("dwls estimated fractions of cells for 4 types in 30 samples.")
    assert bd.get.summary(mdata).endswith("the result 'dwls'. For 'cross_validation', pass `key=`.")
    bd.tl.calibrate(mdata, measured=mdata["bulk"].obsm["truth"])
    assert "calibrated from 'dwls'" in bd.get.summary(mdata)
    pd.testing.assert_frame_equal(bd.get.reliability(mdata), table)
    bd.tl.score(mdata, mdata["bulk"].obsm["truth"])
    assert "the result 'cross_validation'." in bd.get.summary(mdata)


@pytest.mark.parametrize("options", [{}, {"unknown": True}, {"malignant": "T0"}])
def test_the_summary_warns_of_missing_types_unless_they_were_allowed_for(options):
    mdata = cohort()
    bd.tl.deconvolve(mdata, "cell_type", **options)
    assert ("pass `unknown=True`" in bd.get.summary(mdata)) == (not options)
