import anndata as ad
import numpy as np
import pandas as pd
import pytest

import backdecon as bd

TYPES = list("abcde")


@pytest.fixture
def pure():
    """Cells that have only their own type's 40 genes, and whose sizes differ by type."""
    codes = np.repeat(np.arange(5), [320, 400, 500, 600, 700])
    counts = (codes[:, None] == np.repeat(np.arange(5), 40)) * (codes[:, None] + 1.0)
    return ad.AnnData(counts, obs=pd.DataFrame({"type": np.array(TYPES)[codes]}).rename(index=str))


def test_the_truth_is_fractions_of_cells(pure):
    bulk = bd.datasets.mixtures(pure, "type", n_samples=2)["bulk"]
    assert bulk.obs["subtype"].nunique() == 16
    np.testing.assert_allclose(bulk.X[:, ::40] / np.arange(1, 6) / 1000, bulk.obsm["truth"])


@pytest.mark.parametrize("eta", [50, 3])
def test_samples_scatter_as_a_dirichlet_and_cells_have_their_subtypes_composition(pure, eta):
    mdata = bd.datasets.mixtures(pure, "type", eta=eta, n_samples=300, n_cells=500)
    by_subtype = mdata["bulk"].obsm["truth"].groupby(mdata["bulk"].obs["subtype"], observed=True)
    assert by_subtype.var().loc["equal"].mean() == pytest.approx(0.2 * 0.8 / (eta + 1), rel=0.15)
    cells = pd.crosstab(mdata["sc"].obs["subtype"], mdata["sc"].obs["type"], normalize="index")
    np.testing.assert_allclose(cells.loc["a + b"], [0.45, 0.45, 0.1 / 3, 0.1 / 3, 0.1 / 3], atol=0.015)
    np.testing.assert_allclose(by_subtype.mean(), cells, atol=0.05)


def test_noise_lifts_the_markers_of_the_types_that_do_not_dominate(pure):
    clean, noisy = (bd.datasets.mixtures(pure, "type", delta=delta, n_samples=20)["bulk"] for delta in (0, 0.7))
    ratio = noisy.X[:20].reshape(20, 5, 40).sum(axis=(0, 2)) / clean.X[:20].reshape(20, 5, 40).sum(axis=(0, 2))
    np.testing.assert_allclose(ratio, [1, 1.7, 1.7, 1.7, 1.7], rtol=0.02)


def test_the_bundled_cells_are_counts_with_their_known_markers():
    cells = bd.datasets.pbmc68k()
    assert (cells.X.data % 1 == 0).all()
    means = cells.to_df().groupby(cells.obs["cell_type"], observed=True).mean()
    assert means[["CD79A", "GNLY"]].idxmax().tolist() == ["B", "Cytotoxic"]
