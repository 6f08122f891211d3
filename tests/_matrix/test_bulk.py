"""A sparse bulk is checked and read like a dense one, and stays sparse."""

import tracemalloc

import anndata as ad
import numpy as np
import pytest
from scipy import sparse

from backdecon._matrix import rows
from backdecon._matrix.bulk import Logarithm, read_bulk_units

FORMS = [np.array, sparse.csr_matrix, sparse.csc_matrix]


@pytest.fixture
def counts(monkeypatch):
    monkeypatch.setattr(rows, "VALUES_PER_BLOCK", 500)
    rng = np.random.default_rng(0)
    return rng.poisson(rng.lognormal(1, 3, 200) * (np.arange(200) != 7), (30, 200)).astype("float32")


def read(values, columns=None, logarithm=None):
    bulk = ad.AnnData(values)
    if logarithm:
        logarithm.store(bulk)
    return read_bulk_units(bulk, None, np.arange(bulk.n_vars) if columns is None else columns)["counts"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("samples", [slice(None), slice(4, 11), np.array([9, 2])])
def test_a_batch_is_its_part_of_the_whole(counts, form, samples):
    bulk = read(form(counts), np.array([-1, 0, *range(198)]))
    expected = np.array([counts[:, 5], counts[:, 1] + counts[:, 2]], float) / counts.sum(axis=1) * 1e6
    np.testing.assert_allclose(bulk.per_million(np.array([3, 0]), samples), expected[:, samples])
    np.testing.assert_array_equal(bulk.depth, counts.sum(axis=1))
    np.testing.assert_array_equal(bulk.expressed[1:], counts[:, 3:].any(axis=0))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("offset", [1, 2])
def test_a_logarithm_is_undone(counts, form, offset):
    bulk = read(form(np.log2(counts + offset)), logarithm=Logarithm(2, offset))
    np.testing.assert_allclose(bulk.totals, counts.sum(axis=1), rtol=1e-5)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("where", "change", "message"),
    [
        (np.s_[20, 3], lambda x: np.nan, "missing or infinite values, in samples '20' and genes '3'"),
        (np.s_[:], lambda x: 0, "zero throughout"),
        (np.s_[20, 3], lambda x: -1, "looks scaled or logged"),
        (np.s_[:], np.log1p, "looks logged"),
        (np.s_[20], np.log1p, "logged in the samples '20'"),
    ],
)
def test_faults_are_named(counts, form, where, change, message):
    counts[where] = change(counts[where])
    with pytest.raises(ValueError, match=message):
        read(form(counts))


def test_shallow_samples_are_never_made_dense():
    n_samples, n_genes = 5000, 20_000
    genes = np.random.default_rng(0).integers(n_genes, size=100 * n_samples)
    values = sparse.csr_matrix((np.ones(len(genes)), (np.arange(len(genes)) // 100, genes)), (n_samples, n_genes))
    tracemalloc.start()
    bulk = read(values)
    assert bulk.per_million(np.flatnonzero(bulk.expressed), slice(50)).shape[1] == 50
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.05 * 8 * n_samples * n_genes
