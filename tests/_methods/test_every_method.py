"""What must hold for each method, through the public call."""

import tracemalloc

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from model_data import rmse
from scipy import sparse

import backdecon as bd
from backdecon._methods import METHODS

TYPES = list("ABCD")
SIZES = np.array([1000, 2000, 4000, 8000])
# Reference-free methods know no cell sizes, and z-scores and logarithms do not mix as RNA does.
ROUGH = {
    "scaden": ("cell", 0.06),
    "nmf": ("rna", 0.03),
    "deconf_original": ("rna", 0.03),
    "deconf_fast": ("rna", 0.06),
    "bmind": ("neither", 0.08),
    "deconrnaseq": ("neither", 0.12),
}


def simulate(n_samples, reads, n_genes=400):
    """Cells whose types differ eightfold in size, their bulk, and its fractions of cells and of RNA."""
    rng = np.random.default_rng(0)
    profiles = rng.lognormal(0, 0.5, n_genes) * rng.lognormal(0, 0.2, (4, n_genes))
    profiles[np.arange(200) // 50, np.arange(200)] *= 40
    profiles /= profiles.sum(axis=1, keepdims=True)
    types, var = np.arange(240) % 4, pd.DataFrame(index=[f"g{i}" for i in range(n_genes)])
    obs = pd.DataFrame({"cell_type": np.take(TYPES, types), "donor": np.arange(240) // 80}).rename(index=str)
    counts = sparse.csr_array(rng.poisson(profiles[types] * SIZES[types, None]).astype(np.float32))
    of_rna = pd.DataFrame(rng.dirichlet(np.full(4, 0.5), n_samples), columns=TYPES).rename(index="s{}".format)
    of_cells = (of_rna / SIZES).div((of_rna / SIZES).sum(axis=1), axis=0)
    bulk = ad.AnnData(rng.poisson(reads * of_rna.to_numpy() @ profiles).astype(np.float32), of_rna[[]], var)
    return ad.AnnData(counts, obs.astype("category"), var), bulk, {"cell": of_cells, "rna": of_rna}


def deconvolve(cells, bulk, method, **options):
    if extra := METHODS[method].extra:
        pytest.importorskip(extra)
    mdata = bd.pp.combine(cells, bulk)
    options |= {"steps": 200} if method == "scaden" else {}
    bd.tl.deconvolve(mdata, "cell_type", method=method, donor_key="donor", **options)
    return mdata


@pytest.mark.parametrize("method", METHODS)
def test_is_near_the_truth_of_the_kind_that_it_reports(method):
    cells, bulk, truth = simulate(40, 1e6)
    result = bd.get.proportions(deconvolve(cells, bulk, method))
    kind, largest_error = ROUGH.get(method, ("cell", 0.01))
    assert result.attrs["fraction"] == kind
    assert rmse(truth["cell"], truth["rna"]) > 0.15
    assert rmse(result, truth["cell" if kind == "cell" else "rna"]) < largest_error


@pytest.mark.parametrize("method", [name for name in METHODS if name not in ("robust", "scaden")])
def test_shallow_samples_give_the_same_when_sparse_and_an_empty_one_is_flagged(method):
    cells, bulk, _ = simulate(12, 500)
    cells, bulk.X[3, :-1], bulk.X[3, -1] = cells[:, :-1].copy(), 0, 500
    results = []
    for store in (np.asarray, sparse.csr_array):
        with pytest.warns(UserWarning, match="s3"):
            mdata = deconvolve(cells, ad.AnnData(store(bulk.X), bulk.obs, bulk.var), method)
        assert list(bd.get.flagged(mdata).index) == ["s3"]
        results.append(bd.get.proportions(mdata))
    assert list(results[0].index[results[0].isna().any(axis=1)]) == ["s3"]
    np.testing.assert_allclose(*results, atol=1e-3)


@pytest.mark.parametrize("method", ["bayesprism", "momf"])
def test_a_sparse_cohort_is_never_dense(method, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    cells, bulk, _ = simulate(2000, 200, n_genes=4000)
    dense_bytes, bulk.X = 8 * bulk.X.size, sparse.csr_array(bulk.X)
    deconvolve(cells, bulk[:5].copy(), method)  # compiling takes memory too
    tracemalloc.start()
    deconvolve(cells, bulk, method)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < dense_bytes / 2


@pytest.mark.parametrize("method", ["bayesprism", "dwls", "momf", "music", "nusvr"])
def test_the_number_of_threads_changes_nothing(method, monkeypatch):
    cells, bulk, _ = simulate(60, 1e5)
    monkeypatch.setattr("backdecon._core.threads._n_cores", lambda: 3)
    results = []
    for n_threads in ("1", "3"):
        monkeypatch.setenv("OMP_NUM_THREADS", n_threads)
        results.append(bd.get.proportions(deconvolve(cells, bulk, method)))
    np.testing.assert_allclose(*results, rtol=0, atol=1e-12)
