"""Cells on every scale, alone and concatenated."""

from itertools import permutations

import anndata as ad
import numpy as np
import pytest
from reference_data import outside, synthetic_cells
from scipy import sparse

from backdecon._inputs.inputs import read_all_cells
from backdecon._matrix.bulk import read_bulk_units

COUNTS = synthetic_cells().X.toarray()
NORMALISED = COUNTS / COUNTS.sum(axis=1, keepdims=True) * 1e4
SCALES = {"counts": COUNTS, "normalised": NORMALISED, "logged": np.log1p(NORMALISED), "logged counts": np.log1p(COUNTS)}


def totals(values):
    cells, _ = read_all_cells(ad.AnnData(sparse.csr_matrix(values, dtype="float32")), None)
    return cells.totals().per_cell


@pytest.mark.parametrize("log_of_base", np.log([np.e, 2, 10]))
@pytest.mark.parametrize("linear", [COUNTS, NORMALISED], ids=["counts", "normalised"])
def test_log1p_is_undone_in_any_base(linear, log_of_base):
    np.testing.assert_allclose(totals(np.log1p(linear) / log_of_base), COUNTS.sum(axis=1), rtol=1e-5)


@pytest.mark.parametrize("linear", [COUNTS, NORMALISED], ids=["counts", "normalised"])
def test_square_roots_are_refused(linear):
    with pytest.raises(ValueError, match="look scaled"):
        totals(np.sqrt(linear))


# Counts after normalised cells, and two kinds of logarithm, are all linear once read.
HARMLESS = [("normalised", "counts"), ("logged", "logged counts"), ("logged counts", "logged")]


@pytest.mark.parametrize(("first", "second"), [pair for pair in permutations(SCALES, 2) if pair not in HARMLESS])
def test_concatenated_scales_are_refused(first, second):
    with pytest.raises(ValueError, match=r"position [2-4]\d\d .*concatenated"):
        totals(np.vstack([SCALES[first], SCALES[second]]))


@pytest.mark.parametrize("share", [0.03, 0.5, 0.97])
def test_logged_cells_shuffled_among_counts_are_refused(share):
    is_logged = np.random.default_rng(0).random((len(COUNTS), 1)) < share
    with pytest.raises(ValueError, match=r"looks? (not )?logged"):
        totals(np.where(is_logged, SCALES["logged"], COUNTS))


def test_counts_that_a_quantifier_split_are_counts():
    split = COUNTS * np.where(np.random.default_rng(0).random(COUNTS.shape) < 0.3, 0.37, 1)
    np.testing.assert_allclose(totals(split), split.sum(axis=1), rtol=1e-5)


@pytest.mark.parametrize("study", ["pbmc3k", "blood_newman", "islet_fadista", "brca_tcga"])
def test_real_cells_on_one_scale_are_never_refused(study):
    counts = sparse.csr_array(ad.read_h5ad(outside("data", study, "sc.h5ad")).X)
    normalised = sparse.diags_array(1e4 / counts.sum(axis=1)) @ counts
    for stored in (counts, counts.log1p(), normalised, normalised.log1p()):
        np.testing.assert_allclose(totals(stored), counts.sum(axis=1), rtol=1e-4)


def test_a_shallow_or_rescaled_sample_is_not_taken_for_logged(mdata):
    bulk = mdata["bulk"]
    bulk.X[0] /= 1e4
    bulk.X[1] = np.random.default_rng(0).poisson(bulk.X[1] / bulk.X[1].max() * 5)
    read = read_bulk_units(bulk, None, np.arange(bulk.n_vars))["counts"]
    np.testing.assert_allclose(read.totals, bulk.X.sum(axis=1), rtol=1e-5)
