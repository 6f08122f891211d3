import anndata as ad
import pytest
from factorisation_data import mixtures
from mudata import MuData

import backdecon as bd


def bulk_alone(n_types, n_samples=30):
    return MuData({"bulk": ad.AnnData(mixtures(n_types, n_samples=n_samples)[0].T)})


@pytest.mark.parametrize("n_types", [2, 4])
def test_error_is_lowest_at_the_true_number(n_types):
    table = bd.tl.n_types(bulk_alone(n_types), max_types=6, n_folds=5)

    assert list(table.index) == [1, 2, 3, 4, 5, 6]
    assert table["error"].idxmin() == n_types
    assert (table["standard_error"] < table["error"]).all()


def test_tries_fewer_types_than_samples():
    assert list(bd.tl.n_types(bulk_alone(2, n_samples=4), n_folds=3).index) == [1, 2, 3]


def test_markers_choose_the_genes(mdata):
    table = bd.tl.n_types(mdata, markers={"few": ["g000", "g030", "g060"]}, n_folds=2)
    assert list(table.index) == [1, 2]


@pytest.mark.parametrize(("n_samples", "options"), [(2, {}), (30, {"n_folds": 1}), (30, {"max_types": 1})])
def test_refuses_what_cannot_be_cross_validated(n_samples, options):
    with pytest.raises(ValueError, match="Cross-validation needs"):
        bd.tl.n_types(bulk_alone(2, n_samples), **options)
