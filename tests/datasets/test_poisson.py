import numpy as np
import pytest
from scipy import stats

import backdecon as bd


def test_counts_are_poisson_around_the_truth():
    mdata = bd.datasets.poisson(5, n_genes=1000, n_samples=100)
    sc, bulk = mdata["sc"], mdata["bulk"]
    profiles = sc.varm["truth"]

    assert stats.kstest(profiles.to_numpy().ravel(), stats.gamma(2, scale=0.5).cdf).pvalue > 0.01
    for counts, means in [(sc.X.toarray(), profiles[sc.obs["cell_type"]].T), (bulk.X, bulk.obsm["truth"] @ profiles.T)]:
        residuals = (counts - means.to_numpy()) / np.sqrt(means.to_numpy())
        assert residuals.mean() == pytest.approx(0, abs=0.01)
        assert residuals.var() == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize(("n_types", "n_cells"), [(2, 359), (7, 7), (12, 30)])
def test_every_type_has_a_cell(n_types, n_cells):
    sizes = (
        bd.datasets.poisson(n_types, n_genes=200, n_samples=2, n_cells=n_cells)["sc"].obs["cell_type"].value_counts()
    )
    assert (len(sizes), sizes.sum()) == (n_types, n_cells)
    assert sizes.min() >= 1


def test_refuses_more_types_than_cells():
    with pytest.raises(ValueError, match="5 types, 4 cells"):
        bd.datasets.poisson(5, n_cells=4)
