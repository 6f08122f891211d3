import numpy as np
import pandas as pd
import pytest

import backdecon as bd


@pytest.fixture
def compared():
    mdata = bd.datasets.pbmc_mixtures()
    bd.tl.backward(mdata, "cell_type", subtype_key="subtype", methods=["lsfit"])
    return mdata


def bic(mdata, table="reference"):
    return bd.get.scores(mdata).set_index(["table", "model"]).loc[table, "bic"]


def test_the_same_fractions_get_the_same_score_in_any_order_or_orientation(compared):
    before, fractions = bic(compared), bd.get.proportions(compared, model="lsfit")
    bd.tl.score(compared, {"reversed": fractions.iloc[::-1, ::-1], "percent, transposed": 100 * fractions.T})
    after = bic(compared)
    np.testing.assert_allclose(after[["reversed", "percent, transposed"]], before["lsfit"])
    np.testing.assert_allclose(after[before.index], before)


def test_blends_towards_equal_fractions_rank_in_order(compared):
    truth = compared["bulk"].obsm["truth"]
    bd.tl.score(compared, {f"{share}": (1 - share) * truth + share / 5 for share in (0.6, 0.2, 0.4)})
    assert bic(compared)[["0.2", "0.4", "0.6", "equal"]].is_monotonic_decreasing


def test_rna_fractions_are_converted(compared):
    cells, truth = compared["sc"], compared["bulk"].obsm["truth"]
    sizes = pd.Series(np.ravel(cells.X.sum(axis=1))).groupby(cells.obs["cell_type"].to_numpy()).mean()
    bd.tl.score(compared, truth * sizes, name="rna", fraction="rna")
    np.testing.assert_allclose(bd.get.proportions(compared, model="rna"), truth, atol=0.03)


def test_a_name_is_replaced_and_the_reported_result_stays(compared):
    reported, truth = bd.get.proportions(compared), compared["bulk"].obsm["truth"]
    bd.tl.score(compared, truth + 1)
    bd.tl.score(compared, truth)
    np.testing.assert_allclose(bd.get.proportions(compared, model="external"), truth)
    assert bic(compared).index.is_unique
    pd.testing.assert_frame_equal(bd.get.proportions(compared), reported)


def test_a_result_with_its_own_types_is_scored_by_its_signature(compared):
    model = bd.get.model(compared, model="lsfit")
    fractions = bd.get.proportions(compared, model="lsfit")
    bd.tl.score(compared, fractions.add_prefix("my "), signature=model.signature.add_prefix("my "))
    assert bic(compared, "signature")["external"] == pytest.approx(bic(compared, "signature")["lsfit"])
    assert "external" not in bic(compared)


def test_it_can_start_a_comparison(compared):
    fresh = bd.datasets.pbmc_mixtures()
    bd.tl.score(fresh, bd.get.proportions(compared, model="lsfit"), groupby="cell_type", subtype_key="subtype")
    assert bic(fresh)["external"] == pytest.approx(bic(compared)["lsfit"])


def test_a_result_joins_a_hypothesis():
    mdata = bd.datasets.tumours(n_cells=50)
    bd.tl.backward(mdata, subtype_key="subtype", methods=["lsfit"])
    bd.tl.score(mdata, bd.get.proportions(mdata, model="lsfit M2"), hypothesis="M2")
    assert bic(mdata)["external"] == pytest.approx(bic(mdata)["lsfit M2"])


@pytest.mark.parametrize("side", ["sc", "bulk"])
def test_changed_data_cannot_be_compared(compared, side):
    compared[side].X = compared[side].X[::-1]
    with pytest.raises(ValueError, match="have changed since"):
        bd.tl.score(compared, compared["bulk"].obsm["truth"])


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (lambda truth: truth.iloc[1:], {}, "lacks the samples 'mixture 1'"),
        (lambda truth: truth.assign(RMSE=0.5), {}, "Unknown: 'RMSE'"),
        (lambda truth: truth - 0.5, {}, "negative"),
        (lambda truth: truth, {"name": "lsfit"}, "ran 'lsfit' itself"),
        (lambda truth: truth, {"subtype_key": "other"}, "other 'subtype_key'"),
        (lambda truth: truth, {"key": "new", "subtype_key": "subtype"}, "To start one"),
    ],
)
def test_bad_results_leave_the_comparison_as_it_was(compared, spoil, options, message):
    before = bd.get.scores(compared)
    with pytest.raises(ValueError, match=message):
        bd.tl.score(compared, spoil(compared["bulk"].obsm["truth"]), **options)
    pd.testing.assert_frame_equal(bd.get.scores(compared), before)
