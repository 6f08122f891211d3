import anndata as ad
import numpy as np
import pandas as pd
import pytest
from tissue_data import Tissue

import backdecon as bd

EXACT = {"platform": 0, "variation": 0}


@pytest.fixture
def tagged():
    """Each cell has a gene of its own, so a mixture shows which cells it holds. Type `k` has `k + 1` molecules."""
    types = np.arange(48) % 3
    obs = pd.DataFrame({"cell_type": np.array(list("ABC"))[types], "donor": np.repeat(list("wxyz"), 12)})
    obs.index = [f"c{i}" for i in range(48)]
    return ad.AnnData(np.diag(types + 1.0), obs, obs)


def mixed(tagged, **options):
    mdata = bd.datasets.pseudobulk(tagged, "cell_type", n_samples=8, **EXACT, **options)
    return mdata, mdata["bulk"].to_df()


def test_no_cell_is_on_both_sides_and_the_truth_counts_cells(tagged):
    mdata, counts = mixed(tagged)
    assert not counts[mdata["sc"].obs_names].any(axis=None)
    by_type = counts.T.groupby(tagged.obs["cell_type"]).sum().T / [1, 2, 3]
    np.testing.assert_allclose(by_type / 1000, mdata["bulk"].obsm["truth"])


def test_each_sample_comes_from_one_held_out_donor(tagged):
    mdata, counts = mixed(tagged, donor_key="donor")
    by_donor = counts.T.groupby(tagged.obs["donor"]).sum().T
    assert (by_donor.gt(0).sum(axis=1) == 1).all()
    assert by_donor.idxmax(axis=1).tolist() == mdata["bulk"].obs["donor"].tolist()
    assert not set(mdata["sc"].obs["donor"]) & set(mdata["bulk"].obs["donor"])


def test_a_type_that_is_left_out_is_only_in_the_bulk(tagged):
    mdata, counts = mixed(tagged, leave_out="C")
    assert set(mdata["sc"].obs["cell_type"]) == {"A", "B"}
    share = counts.loc[:, tagged.obs["cell_type"] == "C"].sum(axis=1) / counts.sum(axis=1)
    np.testing.assert_allclose(mdata["bulk"].obs["left_out"], share)


def test_platform_and_variation_have_the_stated_spreads():
    cells = Tissue().cells()
    exact, noisy = (
        bd.datasets.pseudobulk(cells, "cell_type", **options)["bulk"].X
        for options in (EXACT, {"platform": 0.6, "variation": 0.3})
    )
    is_strong = exact.min(axis=0) > 100  # rounding would add to the spread of faint genes
    log_ratio = np.log(noisy[:, is_strong] / exact[:, is_strong])
    assert log_ratio.mean(axis=0).std() == pytest.approx(0.6, rel=0.1)
    assert log_ratio.std(axis=0).mean() == pytest.approx(0.3, rel=0.05)


def test_the_seed_decides(tagged):
    assert mixed(tagged)[1].equals(mixed(tagged)[1])
    assert not mixed(tagged)[1].equals(mixed(tagged, rng=1)[1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"leave_out": "D"}, "must name some of"),
        ({"leave_out": ["A", "B"]}, "leave two"),
        ({"donor_key": "cell_type"}, "No split of the 3 donor"),
        ({"n_samples": 0}, "must be positive"),
        ({"platform": -1}, "from 0 to 3"),
    ],
)
def test_bad_input_is_refused(tagged, options, message):
    with pytest.raises(ValueError, match=message):
        bd.datasets.pseudobulk(tagged, "cell_type", **options)
