import numpy as np
import pandas as pd
import pytest
from tissue_data import Tissue, deconvolved, rmse

import backdecon as bd


@pytest.fixture
def fitted():
    mdata = Tissue().mdata(platform=1)
    for method in ("lsfit", "robust"):
        bd.tl.deconvolve(mdata, "cell_type", method=method)
    return mdata


def test_scores_match_plain_formulas_and_the_best_comes_first(fitted):
    truth, scores = fitted["bulk"].obsm["truth"], bd.tl.evaluate(fitted)
    assert sorted(scores.index) == ["lsfit", "robust"]
    assert scores["rmse"].is_monotonic_increasing
    for key in scores.index:
        result, by_type = bd.get.proportions(fitted, key), bd.tl.evaluate(fitted, by_type=True).loc[key]
        np.testing.assert_allclose(scores.loc[key], [rmse(result, truth), result.corrwith(truth).mean(), 4])
        np.testing.assert_allclose(by_type["bias"], (result - truth).mean())


def test_truth_is_matched_by_name_in_any_order_orientation_and_unit(fitted):
    truth = fitted["bulk"].obsm["truth"]
    pd.testing.assert_frame_equal(bd.tl.evaluate(fitted, truth.iloc[::-1, ::-1].T * 100), bd.tl.evaluate(fitted))


def test_only_shared_samples_and_types_count(fitted):
    truth = fitted["bulk"].obsm["truth"]
    known = pd.DataFrame({"both": truth["T0"] + truth["T1"], "T2": truth["T2"]})[:5]
    pairs = bd.get.against_truth(fitted, known, results={"exact": truth}, type_map={"T0": "both", "T1": "both"})
    assert len(pairs) == 10
    np.testing.assert_allclose(pairs["estimated"], pairs["known"])
    np.testing.assert_allclose(pairs.groupby("sample")["known"].sum(), 1)


def test_a_constant_estimate_scores_zero_and_a_constant_truth_nothing(fitted):
    flat = fitted["bulk"].obsm["truth"] * 0 + 1
    assert bd.tl.evaluate(fitted, results={"flat": flat}).loc["flat", "r"] == 0
    assert bd.tl.evaluate(fitted, flat)["r"].isna().all()


def test_types_that_may_be_spelled_differently_are_warned_of(fitted):
    with pytest.warns(UserWarning, match="'t0' of `truth` and 'T0' of the result"):
        bd.tl.evaluate(fitted, fitted["bulk"].obsm["truth"].rename(columns={"T0": "t0"}))


def test_types_with_a_slash_match_the_stored_truth():
    mdata = bd.datasets.pseudobulk(Tissue(names=["L2/3", "L2", "0"]).cells(), "cell_type", n_samples=4)
    deconvolved(mdata)
    assert bd.get.against_truth(mdata)["type"].unique().tolist() == ["L2/3", "L2", "0"]


def test_bad_input_is_refused(fitted):
    with pytest.raises(KeyError, match="flow"):
        bd.tl.evaluate(fitted, "flow")
    with pytest.raises(TypeError, match="ndarray"):
        bd.tl.evaluate(fitted, np.ones((12, 4)))
    with pytest.raises(TypeError, match="a name"):
        bd.tl.evaluate(fitted, results=bd.get.proportions(fitted))
    with pytest.raises(KeyError, match="No result is stored"):
        bd.tl.evaluate(Tissue().mdata())
