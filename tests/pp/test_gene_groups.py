import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import backdecon as bd

A, B, C = ([f"gene{30 * group + i + 1}" for i in range(30)] for group in range(3))
SEEDS = A[:4] + B[:4] + C[:4]


@pytest.fixture
def tumours():
    mdata = bd.datasets.tumours("M1", n_cells=50)
    del mdata["bulk"].var["gene_group"]
    return mdata


def groups(mdata, **options):
    bd.pp.gene_groups(mdata, **options)
    return mdata["bulk"].var["gene_group"].dropna()


@pytest.mark.parametrize("options", [{"subtype_key": "subtype"}, {"seeds": SEEDS}])
def test_the_planted_groups_are_recovered(tumours, options):
    found = groups(tumours, n_genes=90, **options)
    assert list(found.index) == A + B + C
    assert adjusted_rand_score(found, np.repeat([0, 1, 2], 30)) == 1


def test_a_gene_must_follow_its_group_in_every_cohort(tumours):
    other = tumours["bulk"].copy()
    other.X[:, [29, 59]] = other.X[:, [59, 29]]
    found = groups(tumours, seeds=SEEDS, cohorts=[other[:, :89]], n_genes=87)
    assert set(A + B + C) - set(found.index) == {A[-1], B[-1], C[-1]}


def test_a_set_keeps_the_genes_that_rise_with_it(tumours):
    found = groups(tumours, subtype_key="subtype", gene_sets={"b": B + C[:3], "a": A})
    assert list(found.index[found == "b"]) == B


def test_rarely_detected_genes_are_left_out_before_the_groups_are_extended(tumours):
    detected = (tumours["sc"].to_df() > 0).mean()
    found = groups(tumours, seeds=SEEDS, n_genes=30, min_detected=0.5)
    assert len(found) == 30
    assert detected[found.index].min() >= 0.5


def test_an_empty_group_is_an_error(tumours):
    with pytest.raises(ValueError, match="Lower `min_detected`"):
        groups(tumours, seeds=SEEDS, min_detected=0.99)
    assert "gene_group" not in tumours["bulk"].var


def test_the_users_own_column_is_not_overwritten():
    with pytest.raises(ValueError, match="would be lost"):
        groups(bd.datasets.tumours(n_cells=10), subtype_key="subtype")


def test_cells_are_kept_by_their_share_of_markers():
    mdata = bd.datasets.tumours(n_cells=50)
    shares = (mdata["sc"].to_df()[A + B + C] > 0).mean(axis=1)
    assert list(bd.pp.filter_cells(mdata, min_detected=0.5)["sc"].obs_names) == list(shares.index[shares >= 0.5])
    assert mdata["sc"].n_obs == 200
