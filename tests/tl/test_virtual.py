import anndata as ad
import mudata
import numpy as np
import pandas as pd
import pytest
from model_data import snapshot
from sklearn.metrics import adjusted_rand_score

import backdecon as bd
from backdecon._matrix import rows


def compared(truth, **options):
    mdata = bd.datasets.tumours(truth, n_cells=[100, 100, 200, 400])
    bd.tl.backward(mdata, subtype_key="subtype", methods=["lsfit"], **options)
    return mdata


@pytest.fixture(scope="module")
def tumours():
    return compared("M1")


@pytest.fixture
def labelled(mdata):
    bd.tl.backward(mdata, "cell_type", subtype_key="subtype", methods=["lsfit", "deconf_fast"])
    return mdata


@pytest.mark.parametrize("table", ["reference", "signature"])
def test_frequencies_equal_the_models_tables(labelled, table):
    model = bd.get.model(labelled, model="lsfit")
    cells = bd.tl.sample_cells(labelled, model="lsfit", table=table, n_cells=30_000)
    shares = pd.crosstab(cells.obs["subtype"], cells.obs["cell_type"], normalize="index")
    np.testing.assert_allclose(shares, model.composition, atol=0.02)
    for (group, cell_type), expected in model.tables[table].iterrows():
        bins = cells.layers["bin"][cells.obs["cell_type"] == cell_type][:, cells.var["gene_group"] == group]
        np.testing.assert_allclose(np.bincount(bins.ravel(), minlength=11) / bins.size, [0, *expected], atol=0.01)
    np.testing.assert_allclose(cells.X, cells.layers["bin"] / 10, rtol=1e-6)
    assert cells.var["gene_group"].equals(model.gene_groups)
    assert cells.uns == {"model": "lsfit", "table": table}


def test_under_dropout_each_gene_has_the_real_cells_zeros_and_even_bins(tumours):
    cells = bd.tl.sample_cells(tumours, n_cells=40_000)
    bins, real = cells.layers["bin"], tumours["sc"][:, cells.var_names].X.toarray()
    np.testing.assert_allclose((bins == 0).mean(axis=0), (real == 0).mean(axis=0), atol=0.01)
    np.testing.assert_allclose(np.bincount(bins[bins > 0])[1:] / np.count_nonzero(bins), 0.1, atol=0.002)
    shares = pd.crosstab(cells.obs["subtype"], cells.obs["cell_type"], normalize="index")
    np.testing.assert_allclose(shares, bd.get.model(tumours).composition, atol=0.02)
    by_type = pd.DataFrame(bins == 0).groupby(cells.obs["cell_type"].array, observed=True).mean()
    true_by_type = pd.DataFrame(real == 0).groupby(tumours["sc"].obs["true_type"].array, observed=True).mean()
    assert np.corrcoef(by_type.to_numpy().ravel(), true_by_type.to_numpy().ravel())[0, 1] > 0.9


def test_subtypes_are_shared_out_as_the_real_cells_or_as_asked(tumours):
    def sizes(n_cells):
        return bd.tl.sample_cells(tumours, n_cells=n_cells).obs["subtype"].value_counts(sort=False).tolist()

    assert sizes(80) == [10, 10, 20, 40]
    assert sizes({"S3": 7, "S1": 2}) == [2, 0, 7, 0]


@pytest.mark.parametrize(("truth", "zeros"), [("M1", "dropout"), ("M2", "dropout"), ("M1", "include")])
def test_the_true_models_cells_cluster_most_like_the_real_ones(truth, zeros):
    scores = bd.tl.compare_clusters(compared(truth, zeros=zeros)).scores.set_index("model")
    assert scores["ari_real"].idxmax() == f"lsfit {truth}"
    if zeros == "dropout":  # the paper's tables lack the cells' zeros, so even the true one only ranks first
        assert scores.loc[f"lsfit {truth}", "ari_real"] > 0.8


def test_the_tables_agree_with_the_cells(labelled):
    scores, confusion, cells = bd.tl.compare_clusters(labelled, models=["lsfit", "deconf_fast"], n_clusters=3)
    assert scores["model"].tolist() == ["real", "lsfit", "deconf_fast"]
    scored = bd.get.assignments(labelled)
    assert cells.query("model == 'real'")["cell_type"].tolist() == scored["label"].tolist()
    for row in scores.itertuples():
        own = cells[cells["model"] == row.model]
        assert own["subtype"].tolist() == scored["subtype"].tolist()
        assert row.n_clusters == own["cluster"].nunique() == 3
        assert row.ari_subtype == pytest.approx(adjusted_rand_score(own["subtype"], own["cluster"]))
        assert row.ari_cell_type == pytest.approx(adjusted_rand_score(own["cell_type"], own["cluster"]))
        np.testing.assert_array_equal(confusion.loc[row.model], pd.crosstab(own["cluster"], own["subtype"]))


def test_results_repeat_and_nothing_is_stored(tumours):
    before = snapshot(tumours)
    first, again, other = (bd.tl.sample_cells(tumours, n_cells=50, rng=rng).X for rng in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    alone, among = (bd.tl.compare_clusters(tumours, models=models, n_cells=200) for models in ("lsfit M3", None))
    pd.testing.assert_series_equal(*(r.scores.set_index("model").loc["lsfit M3"] for r in (alone, among)))
    assert snapshot(tumours) == before


def test_cells_on_disk_give_the_same_result_and_virtual_cells_can_be_saved(tumours, tmp_path, monkeypatch):
    expected = bd.tl.compare_clusters(tumours, models="lsfit M1", n_cells=200)
    tumours.write_h5mu(tmp_path / "all.h5mu")
    monkeypatch.setattr(rows, "VALUES_PER_BLOCK", 30_000)
    backed = mudata.read_h5mu(tmp_path / "all.h5mu", backed="r")
    found = bd.tl.compare_clusters(backed, models="lsfit M1", n_cells=200)
    pd.testing.assert_frame_equal(found.cells, expected.cells)
    cells = bd.tl.sample_cells(backed, n_cells=20)
    backed.file.close()
    cells.write_h5ad(tmp_path / "virtual.h5ad")
    np.testing.assert_array_equal(ad.read_h5ad(tmp_path / "virtual.h5ad").X, cells.X)


def test_cells_that_changed_are_refused():
    mdata = compared("M1")
    mdata.mod["sc"] = mdata["sc"][::-1].copy()
    with pytest.raises(ValueError, match="have changed since"):
        bd.tl.compare_clusters(mdata)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        ("sample_cells", {"n_cells": 0}, "`n_cells` must be a whole number of at least 1, found 0"),
        ("sample_cells", {"n_cells": {"S1": 0.5}}, "at least 0, found 0.5"),
        ("sample_cells", {"n_cells": {}}, "at least 1, found 0"),
        ("sample_cells", {"n_cells": {"S9": 5}}, "names 'S9'"),
        ("sample_cells", {"n_cells": 10**8}, "Lower `n_cells`"),
        ("sample_cells", {"model": "M1"}, "no model 'M1'"),
        ("sample_cells", {"model": "no types", "table": "signature"}, "no table 'signature', only 'reference'"),
        ("compare_clusters", {"models": []}, "one or more models"),
        ("compare_clusters", {"n_clusters": 1}, "`n_clusters` must be"),
        ("compare_clusters", {"n_clusters": 9, "n_cells": 5}, "too few for 9 clusters"),
        ("compare_clusters", {"embedding": "umap"}, "'pca' or 'tsne'"),
    ],
)
def test_bad_input(tumours, function, options, message):
    with pytest.raises((ValueError, KeyError), match=message):
        getattr(bd.tl, function)(tumours, **options)
