import numpy as np
import pytest
from model_data import as_cells, naive_bins, random_counts

from backdecon._backward.dropout import bin_non_zeros, entry_probabilities, faded
from backdecon._core.types import GeneGroups

GROUPS = np.arange(12) % 2


@pytest.mark.parametrize("dropout", [0, 0.5, 1])
@pytest.mark.parametrize("contrast", [0.25, 1])
def test_each_type_is_a_distribution_and_their_mixture_is_the_cells_own(dropout, contrast):
    rng = np.random.default_rng(0)
    table, shares, zero_share = rng.dirichlet(np.ones(10), (2, 3)), rng.dirichlet(np.ones(3)), rng.random(12)
    probabilities = faded(entry_probabilities(table, shares, GROUPS, zero_share, dropout), zero_share, contrast)
    assert probabilities.min() >= 0
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_allclose(probabilities @ shares, np.c_[zero_share, np.outer(1 - zero_share, [0.1] * 10)])


def test_probabilities_are_the_frequencies_of_the_process_that_they_describe():
    rng = np.random.default_rng(0)
    table, shares = rng.dirichlet(np.ones(10), (1, 2)), np.array([0.8, 0.2])
    types = rng.choice(2, 200_000, p=shares)
    values = (rng.random((len(types), 1)) > table[0].cumsum(axis=1)[types]).sum(axis=1) + rng.random(len(types))
    # The lowest quarter are zeros, and a fifth of all drop out: 40% zeros, of which half are dropout.
    is_zero = (values < np.quantile(values, 0.25)) | (rng.random(len(types)) < 0.2)
    bins = np.where(is_zero, 0, 1 + np.searchsorted(np.quantile(values[~is_zero], np.arange(1, 10) / 10), values))
    observed = np.column_stack([np.bincount(bins[types == k]) / np.sum(types == k) for k in range(2)])
    np.testing.assert_allclose(
        entry_probabilities(table, shares, GROUPS[:1], np.array([0.4]), 0.5)[0], observed, atol=0.006
    )


def test_the_score_is_the_sum_over_all_entries():
    rng, counts = np.random.default_rng(0), random_counts(1)
    binned = bin_non_zeros(as_cells(counts), GeneGroups(np.arange(12), GROUPS, ["a", "b"]))
    table, prior = rng.dirichlet(np.ones(10), (2, 3)), np.full((60, 3), 1 / 3)
    scores, dropout, contrast = binned.explain(table, prior)
    sharp = entry_probabilities(table, prior[0], GROUPS, binned.zero_share, dropout)
    entries = faded(sharp, binned.zero_share, contrast)[np.arange(12), np.where(counts, naive_bins(counts, True), 0)]
    np.testing.assert_allclose(scores, np.log(entries).sum(axis=1))


def test_a_table_that_is_the_same_for_all_types_scores_like_no_model():
    rng, counts = np.random.default_rng(0), random_counts(2)
    binned = bin_non_zeros(as_cells(counts), GeneGroups(np.arange(12), GROUPS, ["a", "b"]))
    table = np.repeat(rng.dirichlet(np.ones(10), (2, 1)), 3, axis=1)
    scores = binned.explain(table, rng.dirichlet(np.ones(3), 60)).log_likelihood
    zero_share = (counts == 0).mean(axis=0)
    np.testing.assert_allclose(scores.T, [np.log(np.where(counts, (1 - zero_share) / 10, zero_share)).sum(axis=1)] * 3)
