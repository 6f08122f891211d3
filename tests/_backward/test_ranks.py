import numpy as np
import pytest
from model_data import as_cells, naive_bins, random_counts

from backdecon._backward.dropout import bin_non_zeros
from backdecon._backward.evidence import count_bins
from backdecon._backward.ranks import count_at_or_below
from backdecon._core.types import GeneGroups
from backdecon._matrix import rows


def one_group_per_gene(counts):
    genes = np.arange(counts.shape[1])
    return GeneGroups(genes, genes, list(map(str, genes)))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("block_size", [25, 10**6])
def test_bins_equal_those_of_exact_ranks(seed, block_size, monkeypatch):
    monkeypatch.setattr(rows, "VALUES_PER_BLOCK", block_size)
    counts = random_counts(seed, n_cells=37 + seed)
    found = count_bins(as_cells(counts), one_group_per_gene(counts)).counts.argmax(axis=2)
    np.testing.assert_array_equal(found, np.where(counts > 0, naive_bins(counts), 0))


@pytest.mark.parametrize("seed", range(4))
def test_non_zeros_are_binned_among_themselves(seed):
    counts = random_counts(seed)
    binned = bin_non_zeros(as_cells(counts), one_group_per_gene(counts))
    marks = binned.entries.toarray().reshape(*counts.shape, 10)
    np.testing.assert_array_equal(marks @ np.arange(1, 11), np.where(counts > 0, naive_bins(counts, True), 0))
    np.testing.assert_allclose(binned.zero_share, (counts == 0).mean(axis=0))


def test_values_that_crowd_one_bucket_or_lie_beyond_the_last_are_still_ranked():
    rng = np.random.default_rng(0)
    counts = np.column_stack([rng.permutation(50) + 100_000, rng.permutation(50) % 7, np.full(50, 9_000_000)])
    found = count_bins(as_cells(counts).select(np.arange(2)), one_group_per_gene(counts[:, :2])).counts.argmax(axis=2)
    np.testing.assert_array_equal(found, np.where(counts > 0, naive_bins(counts), 0)[:, :2])


def test_repeating_the_cells_or_adding_empty_ones_moves_no_bin():
    counts = random_counts(0)
    groups = one_group_per_gene(counts)
    more = count_bins(as_cells(np.vstack([np.tile(counts, (7, 1)), 0 * counts])), groups)
    np.testing.assert_array_equal(more.counts[:60], count_bins(as_cells(counts), groups).counts)
    assert more.is_filled.sum() == 420


def test_a_profile_is_ranked_among_the_samples():
    ranks = count_at_or_below(np.array([[0, 1, 2.5, 9]]), np.array([[3, 0, 1, 1]]))
    assert ranks.tolist() == [[0, 3, 3, 4]]
