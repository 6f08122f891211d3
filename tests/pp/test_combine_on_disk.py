"""From a file of cells to a result, without loading the matrix."""

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
from reference_data import synthetic_bulk, synthetic_cells

import backdecon as bd

pytestmark = pytest.mark.filterwarnings("ignore:.*[Zz]arr", "ignore:Consolidated metadata", "ignore:Cannot join col")


def compared(cells, bulk=None, **options):
    mdata = bd.pp.combine(cells, synthetic_bulk() if bulk is None else bulk)
    bd.tl.backward(mdata, "cell_type", subtype_key="subtype", methods=["lsfit", "dwls"], **options)
    return mdata


def assert_same(result, expected):
    np.testing.assert_allclose(bd.get.proportions(result), bd.get.proportions(expected), atol=1e-6)
    np.testing.assert_allclose(*(bd.get.scores(mdata)["log_likelihood"] for mdata in (result, expected)), rtol=1e-6)
    assert result["sc"].obs["backward_type"].to_dict() == expected["sc"].obs["backward_type"].to_dict()


@pytest.fixture(scope="module")
def in_memory():
    return compared(synthetic_cells())


@pytest.fixture
def atlas(cells):
    """Counts in a layer and in `.raw`, beside an `.X` that cannot be used."""
    cells.layers["counts"], cells.raw = cells.X.copy(), cells.copy()
    cells.X = -cells.X
    cells.obsm["X_umap"] = np.zeros((cells.n_obs, 2))
    return cells


@pytest.fixture
def lazily(tmp_path):
    pytest.importorskip("dask")
    pytest.importorskip("xarray")

    def lazily(adata, store="h5ad", name="cells", **options):
        getattr(adata, f"write_{store}")(tmp_path / f"{name}.{store}")
        return ad.experimental.read_lazy(tmp_path / f"{name}.{store}", **options)

    return lazily


def is_on_disk(adata):
    return all(hasattr(matrix, "dask") for matrix in (adata.X, adata.layers["counts"], adata.raw.X))


@pytest.mark.parametrize(("store", "layer"), [("h5ad", None), ("zarr", None), ("h5ad", "raw")])
def test_results_appear_on_the_lazy_object(atlas, lazily, in_memory, store, layer):
    lazy = lazily(atlas, store, load_annotation_index=layer is None)
    mdata = compared(lazy, layer=layer)
    assert_same(mdata, in_memory)
    assert mdata["sc"] is lazy
    assert is_on_disk(lazy)


def test_combining_reads_no_matrix(atlas, bulk, lazily):
    def unreadable(block):
        raise AssertionError("a matrix was read")

    lazy = lazily(atlas)
    lazy.X = lazy.layers["counts"] = lazy.X.map_blocks(unreadable, meta=lazy.X._meta)
    assert isinstance(bd.pp.combine(lazy, bulk)["sc"].obs, pd.DataFrame)


def test_a_selection_stays_on_disk(atlas, lazily):
    lazy = lazily(atlas)
    some = lazy[lazy.obs["donor"] != "D1"]
    assert_same(compared(some), compared(atlas[atlas.obs["donor"] != "D1"].copy()))
    assert "backward_type" in some.obs
    assert "backward_type" not in lazy.obs
    assert is_on_disk(some)


def test_a_file_with_earlier_results_is_rerun_and_saved(atlas, bulk, lazily, in_memory, tmp_path):
    bd.tl.signature(compared(atlas), "cell_type")
    mdata = compared(lazily(atlas), lazily(bulk, name="bulk"))
    mdata.write_h5mu(tmp_path / "result.h5mu")
    assert_same(md.read_h5mu(tmp_path / "result.h5mu"), in_memory)


@pytest.mark.parametrize("layer", [None, "raw"])
def test_backed_cells(cells, in_memory, tmp_path, layer):
    cells.raw = cells.copy()
    cells.write_h5ad(tmp_path / "cells.h5ad")
    backed = ad.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    mdata = compared(backed, layer=layer)
    assert_same(mdata, in_memory)
    assert mdata["sc"] is backed
    assert backed.isbacked


def test_a_selection_of_backed_cells_is_told_the_way(cells, bulk, tmp_path):
    cells.write_h5ad(tmp_path / "cells.h5ad")
    with pytest.raises(ValueError, match=r"read_lazy.*to_memory"):
        compared(ad.read_h5ad(tmp_path / "cells.h5ad", backed="r")[20:], bulk)
