import numpy as np
import pytest
from model_data import as_cells, naive_bins, random_counts

from backdecon._backward import virtual
from backdecon._backward.clusters import find_clusters
from backdecon._backward.ranks import bin_edges
from backdecon._backward.virtual import Recipe, as_ranks, real_bins


@pytest.mark.parametrize("seed", range(3))
def test_draws_follow_the_composition_and_each_genes_probabilities(seed, monkeypatch):
    monkeypatch.setattr(virtual, "VALUES_PER_DRAW", 5000)
    rng = np.random.default_rng(seed)
    composition, probabilities = rng.dirichlet([5, 5, 5], 2), rng.dirichlet(np.ones(11), (4, 3)).transpose(0, 2, 1)
    subtypes = rng.integers(2, size=60_000)
    types, bins = Recipe(composition, probabilities).draw(subtypes, rng)
    for subtype, shares in enumerate(composition):
        np.testing.assert_allclose(
            np.bincount(types[subtypes == subtype]) / sum(subtypes == subtype), shares, atol=0.01
        )
    for k in range(3):
        own = bins[types == k]
        np.testing.assert_allclose((own[..., None] == np.arange(11)).mean(axis=0), probabilities[..., k], atol=0.02)
        np.testing.assert_allclose(np.corrcoef(own.T), np.eye(4), atol=0.04)


@pytest.mark.parametrize("zeros_apart", [False, True])
def test_real_cells_get_the_papers_bins(zeros_apart):
    counts = random_counts(0)
    cells = as_cells(counts)
    ((block,),) = cells.reduce(lambda blocks: (list(blocks),), "")
    bins = real_bins(block, bin_edges(cells, among_non_zeros=zeros_apart), zeros_apart=zeros_apart)
    np.testing.assert_array_equal(bins, naive_bins(counts, zeros_apart) * (counts > 0 if zeros_apart else 1))


def test_the_ranks_of_non_zeros_lie_above_the_zeros():
    bins = np.array([[0, 1], [1, 5], [10, 10]], np.uint8)
    np.testing.assert_allclose(as_ranks(bins, np.array([0.5, 0])), [[0, 0.1], [0.55, 0.5], [1, 1]], rtol=1e-6)
    np.testing.assert_allclose(as_ranks(bins[1:], None), [[0.1, 0.5], [1, 1]], rtol=1e-6)


@pytest.mark.parametrize("sizes", [[300], [200, 100], [120, 100, 80, 60, 40, 30, 20]])
def test_the_number_of_clusters_is_found_and_they_are_numbered_by_size(sizes):
    rng = np.random.default_rng(0)
    truth = np.repeat(np.arange(len(sizes)), sizes)
    centres = 2 * rng.normal(size=(len(sizes), 50))
    clusters = find_clusters(centres[truth] + rng.normal(size=(len(truth), 50)), None, 0)
    assert clusters.means.n_clusters == len(sizes)
    np.testing.assert_array_equal(clusters.assign(centres), np.arange(len(sizes)))


def test_identical_cells_are_refused():
    with pytest.raises(ValueError, match="Only 1 of 20 cells differ"):
        find_clusters(np.ones((20, 5)), None, 0)
