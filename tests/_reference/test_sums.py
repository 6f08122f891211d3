import numpy as np
import pytest
from model_data import as_cells, random_counts

from backdecon._core.types import Labels
from backdecon._matrix import rows
from backdecon._reference.sums import summarise


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("training_only", [False, True])
def test_sums_equal_those_of_a_dense_matrix(seed, training_only, monkeypatch):
    monkeypatch.setattr(rows, "VALUES_PER_BLOCK", 50)
    rng, counts, genes = np.random.default_rng(seed), random_counts(seed, 120), np.array([7, 2, 5])
    types, donors, held_out = rng.integers(-1, 3, 120), rng.integers(4, size=120), rng.random(120) < 0.5
    summary = summarise(
        as_cells(counts).select(genes),
        Labels(types, list("abc")),
        donors=Labels(donors, list("wxyz")),
        held_out=held_out,
    )
    reference, used = summary.reference(training_only=training_only), ~(held_out & training_only)
    per_million = (counts / counts.sum(axis=1, keepdims=True) * 1e6)[:, genes]
    for k in range(3):
        own = used & (types == k)
        np.testing.assert_allclose(reference.mean[:, k], per_million[own].mean(axis=0))
        np.testing.assert_allclose(reference.variance[:, k], per_million[own].var(axis=0, ddof=1))
        np.testing.assert_array_equal(reference.n_detected[:, k], (per_million[own] > 0).sum(axis=0))
        assert reference.cell_size[k] == pytest.approx(counts[own].sum(axis=1).mean())
    pools = reference.donors
    assert pools.n_cells.sum() == np.sum(used & (types >= 0))
    for pooled, k, donor in zip(pools.counts.T, pools.type, pools.member, strict=True):
        np.testing.assert_array_equal(pooled, counts[used & (types == k) & (donors == donor)].sum(axis=0)[genes])


def test_sampled_cells_come_from_the_training_half_alone():
    counts = np.column_stack([np.arange(1, 41), np.ones(40, int)])
    summary = summarise(as_cells(counts), Labels(np.arange(40) % 2, ["a", "b"]), held_out=np.arange(40) >= 20)
    sample = summary.reference(training_only=True).sample_cells(6, np.random.default_rng(0))
    drawn = sample.counts.toarray()[:, 0].astype(int) - 1
    assert len(drawn) == 12
    assert drawn.max() < 20
    np.testing.assert_array_equal(sample.type, drawn % 2)
