import numpy as np
import pytest
from tissue_data import Tissue, deconvolved, rmse

import backdecon as bd


@pytest.fixture
def split():
    """One type is cut into two at random."""
    mdata = Tissue().mdata()
    obs = mdata["sc"].obs
    obs["fine"] = np.where((obs["cell_type"] == "T0") & (np.arange(len(obs)) % 3 == 0), "twin", obs["cell_type"])
    return mdata


def test_only_the_twins_are_too_alike(split):
    pairs = bd.tl.similar_types(split, "fine")
    assert len(pairs) == 10
    assert pairs.loc[0].tolist() == ["T0", "twin", 0, True, 20]
    assert not pairs["too_alike"][1:].any()


def test_the_sum_of_twins_is_right(split):
    result = deconvolved(split, "fine")
    assert rmse(result["T0"] + result["twin"], split["bulk"].obsm["truth"]["T0"]) < 0.02


def test_merging_the_twins_restores_the_types(split):
    bd.pp.merge_types(split, "fine", {"twin": "T0"})
    assert split["sc"].obs["merged_type"].tolist() == split["sc"].obs["cell_type"].tolist()


def test_merging_can_drop_a_label_and_be_repeated(split):
    bd.pp.merge_types(split, "fine", {"twin": "T0"})
    bd.pp.merge_types(split, "fine", {"twin": None})
    assert split["sc"].obs["merged_type"].isna().equals(split["sc"].obs["fine"] == "twin")


def test_merging_refuses_unknown_types_and_keeps_the_users_columns(split):
    with pytest.raises(ValueError, match="maps 'coarse'"):
        bd.pp.merge_types(split, "fine", {"coarse": "twin"})
    with pytest.raises(ValueError, match="donor"):
        bd.pp.merge_types(split, "fine", {"twin": "T0"}, key_added="donor")
