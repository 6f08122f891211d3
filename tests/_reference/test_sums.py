import numpy as np
import pandas as pd
import pytest
from model_data import as_cells, random_counts

from backdecon._core.types import Labels
from backdecon._matrix import rows
from backdecon._reference import sums
from backdecon._reference.sampling import sample_cells


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("training_only", [False, True])
@pytest.mark.parametrize("pooled_values", [30, 10**6])
@pytest.mark.parametrize("in_memory", [True, False])
def test_sums_equal_those_of_a_dense_matrix(seed, in_memory, pooled_values, training_only, monkeypatch):
    monkeypatch.setattr(rows, "VALUES_PER_BLOCK", 50)
    rng, counts, genes = np.random.default_rng(seed), random_counts(seed, 120), np.array([7, 2, 5])
    types, donors, held_out = rng.integers(-1, 3, 120), rng.integers(4, size=120), rng.random(120) < 0.5
    monkeypatch.setattr(sums, "POOLED_VALUES", pooled_values)
    monkeypatch.setattr(sums, "POOLED_IN_CACHE", pooled_values // 3)
    monkeypatch.setattr(sums.Cells, "are_in_memory", in_memory)
    halves = sums.summarise_halves(
        as_cells(counts).select(genes),
        pd.Index(genes),
        Labels(types, list("abc")),
        held_out,
        donors=Labels(donors, list("wxyz")),
    )
    reference, used = halves[not training_only], ~(held_out & training_only)
    per_million = (counts / counts.sum(axis=1, keepdims=True) * 1e6)[:, genes]
    for k in range(3):
        own = used & (types == k)
        np.testing.assert_allclose(reference.mean[:, k], per_million[own].mean(axis=0))
        np.testing.assert_allclose(reference.variance[:, k], per_million[own].var(axis=0, ddof=1))
        np.testing.assert_array_equal(reference.n_detected[:, k], (per_million[own] > 0).sum(axis=0))
        assert reference.cell_size[k] == pytest.approx(counts[own].sum(axis=1).mean())
        pooled = np.array([counts[own & (donors == donor)].sum(axis=0) for donor in np.unique(donors[own])])
        totals = pooled.sum(axis=1, keepdims=True)
        shares, n = (pooled / totals * 1e6)[:, genes], len(pooled)
        excess = (pooled - pooled.sum(axis=0) * totals / totals.sum())[:, genes] / totals.sum() * 1e6
        assert reference.donors.n_donors[k] == n
        np.testing.assert_allclose(reference.donors.mean[:, k], shares.mean(axis=0))
        np.testing.assert_allclose(reference.donors.variance[:, k], shares.var(axis=0, ddof=1))
        np.testing.assert_allclose(reference.donors.variance_of_mean[:, k], (excess**2).sum(axis=0) * n / (n - 1))


def test_sampled_cells_come_from_the_training_half_alone():
    counts = np.column_stack([np.arange(1, 41), np.ones(40, int)])
    cells, types = as_cells(counts), Labels(np.arange(40) % 2, ["a", "b"])
    training = sums.summarise_halves(cells, pd.RangeIndex(2), types, np.arange(40) >= 20)[0]
    sample = sample_cells(cells, training.labels, 6, np.random.default_rng(0))
    drawn = sample.counts.toarray()[:, 0].astype(int) - 1
    assert len(drawn) == 12
    assert drawn.max() < 20
    np.testing.assert_array_equal(sample.type, drawn % 2)
