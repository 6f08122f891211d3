"""Memory, files and dask are sources of the same row blocks."""

import errno
import io
import tracemalloc
from contextlib import contextmanager

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from reference_data import synthetic_bulk, synthetic_cells
from scipy import sparse

import backdecon as bd
from backdecon._core import threads
from backdecon._matrix import cache, rows
from backdecon._matrix import cells as cells_module

dask_array = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")


def results(cells):
    mdata = bd.pp.combine(cells, synthetic_bulk())
    bd.tl.backward(mdata, "cell_type", subtype_key="subtype", methods=["lsfit", "music", "momf"], donor_key="donor")
    bd.tl.backward(mdata, subtype_key="subtype", hypotheses="search", methods=["lsfit"], **UNLABELLED)
    bd.tl.deconvolve(mdata, "cell_type", method="momf")
    return [
        *(bd.get.scores(mdata, key) for key in ("backward", "unlabelled")),
        *(bd.get.proportions(mdata, key) for key in ("backward", "momf")),
        cells.obsm["backward_posterior"],
        pd.DataFrame(cells.obsm["X_momf"]),
    ]


UNLABELLED = {"key_added": "unlabelled", "markers": {k: [f"g{25 * k + i:03}" for i in range(25)] for k in range(4)}}


@pytest.fixture(scope="module")
def in_memory():
    return results(synthetic_cells())


def assert_same(found, wanted):
    for left, right in zip(found, wanted, strict=True):
        pd.testing.assert_frame_equal(left, right, rtol=0, atol=1e-6, check_index_type=False)


@contextmanager
def opened(source, folder):
    cells = synthetic_cells()
    if "dense" in source:
        cells.X = cells.X.toarray()
    if "backed" in source:
        cells.write_h5ad(folder / "cells.h5ad")
        cells = ad.read_h5ad(folder / "cells.h5ad", backed="r")
    elif "dask" in source:
        cells.X = dask_array.from_array(cells.X, chunks=(13, 100 if "dense" in source else -1), asarray=False)
    yield cells
    cells.file.close()


@pytest.mark.parametrize("source", ["sparse", "dense", "backed", "backed dense", "dask", "dask dense"])
def test_every_source_gives_the_same_results(source, in_memory, tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "VALUES_PER_BLOCK", 4000)
    monkeypatch.setattr(cache, "BYTES_IN_MEMORY", 20_000)
    with opened(source, tmp_path) as cells:
        assert_same(results(cells), in_memory)


def test_threads_give_the_same_results_to_the_last_bit(monkeypatch):
    monkeypatch.setattr(rows, "VALUES_PER_BLOCK", 1000)
    monkeypatch.setattr(threads, "_n_cores", lambda: 3)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    on_one = results(synthetic_cells())
    monkeypatch.delenv("OMP_NUM_THREADS")
    for left, right in zip(results(synthetic_cells()), on_one, strict=True):
        pd.testing.assert_frame_equal(left, right, check_exact=True)


def test_a_cluster_of_two_processes_gives_the_same_results(in_memory, tmp_path):
    cluster = distributed.LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, distributed.Client(cluster) as client, opened("dask", tmp_path) as cells:
        assert_same(results(cells), in_memory)
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.mark.parametrize("source", ["backed", "dask"])
def test_the_cells_are_read_twice_however_many_methods_are_compared(source, tmp_path, monkeypatch):
    n_read, clean = [], cells_module._Cleaner.clean
    monkeypatch.setattr(
        cells_module._Cleaner, "clean", lambda self, raw: n_read.append(len(raw.indptr) - 1) or clean(self, raw)
    )
    with opened(source, tmp_path) as cells:
        methods = ["robust", "lsfit", "nmf", "music", "bayesprism"]
        bd.tl.backward(
            bd.pp.combine(cells, synthetic_bulk()),
            "cell_type",
            subtype_key="subtype",
            methods=methods,
            donor_key="donor",
        )
    assert sum(n_read) == 2 * 240


def test_a_file_stored_gene_by_gene_is_refused_only_if_large(cells, bulk, in_memory, tmp_path, monkeypatch):
    cells.X = cells.X.tocsc()
    cells.write_h5ad(tmp_path / "cells.h5ad")
    backed = ad.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    assert_same(results(backed), in_memory)
    monkeypatch.setattr(rows, "MAX_VALUES_PER_CHUNK", 100)
    with pytest.raises(ValueError, match="gene by gene"):
        bd.tl.deconvolve(bd.pp.combine(backed, bulk), "cell_type")
    backed.file.close()


def test_a_file_without_x_is_read_from_its_layer(cells, tmp_path):
    ad.AnnData(None, cells.obs, cells.var, layers={"counts": cells.X}).write_h5ad(tmp_path / "cells.h5ad")
    backed = ad.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    np.testing.assert_allclose(bd.pp.reference(backed, "cell_type").X, bd.pp.reference(cells, "cell_type").X)
    backed.file.close()


def test_a_bad_value_far_down_is_named(cells, bulk, monkeypatch):
    monkeypatch.setattr(rows, "VALUES_PER_BLOCK", 4000)
    cells.X.data[cells.X.indptr[222]] = np.nan
    with pytest.raises(ValueError, match="positions '222'"):
        bd.tl.deconvolve(bd.pp.combine(cells, bulk), "cell_type")


def test_a_small_dense_file_is_read_lazily(cells, bulk, tmp_path):
    pytest.importorskip("xarray")
    cells.X = cells.X.toarray()
    cells.write_h5ad(tmp_path / "cells.h5ad")
    lazy = ad.experimental.read_lazy(tmp_path / "cells.h5ad")
    lazy.X = lazy.X.rechunk((-1, 100))  # as a file of more than a thousand genes and few cells is chunked
    found, wanted = bd.pp.combine(lazy, bulk), bd.pp.combine(cells, bulk.copy())
    for mdata in (found, wanted):
        bd.tl.deconvolve(mdata, "cell_type", method="lsfit")
    assert_same([bd.get.proportions(found)], [bd.get.proportions(wanted)])


def test_a_full_temporary_folder_is_named(mdata, monkeypatch):
    class FullFile(io.BytesIO):
        def write(self, _):
            raise OSError(errno.ENOSPC, "No space left on device")

    file = FullFile()
    monkeypatch.setattr(cache, "SpooledTemporaryFile", lambda _: file)
    with pytest.raises(OSError, match=r"temporary folder .*No space left.*TMPDIR"):
        bd.tl.backward(mdata, "cell_type", subtype_key="subtype", methods=["lsfit"])
    assert file.closed


@pytest.mark.parametrize("chosen", [[], [7], [900, 3, 450]])
def test_scattered_rows_are_read_without_converting_all_indices(chosen):
    values = np.random.default_rng(0).poisson(1.0, (1000, 500)).astype("float32")
    matrix = sparse.csr_matrix(values)
    matrix.indptr = matrix.indptr.astype(np.int64)  # as in a file that was written in parts
    tracemalloc.start()
    read = rows.read_rows(matrix, np.array(chosen, int))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(read.toarray(), values[chosen])
    assert peak < matrix.indices.nbytes / 10
