import numpy as np
import pytest
from scipy.stats import rankdata

from backdecon._backward.hypotheses import NAMED, make_grid, of_levels
from backdecon._core.types import GeneGroups, Labels

LEVELS = np.array([[1, 1, -1], [-1, 0, 1]])
SUBTYPES = np.repeat([0, 1, 2], [10, 20, 15])
GROUPS = np.repeat([0, 1], 6)
BULK = np.random.default_rng(0).lognormal(2 * LEVELS[GROUPS][:, SUBTYPES], 0.5)


@pytest.fixture
def grid():
    return make_grid(BULK, GeneGroups(np.arange(12), GROUPS, ["g", "h"]), Labels(SUBTYPES, list("ABC")), 0.4)


def test_the_grid_holds_mean_ranks_and_the_planted_levels(grid):
    ranks = rankdata(BULK, "max", axis=1) / 45
    np.testing.assert_allclose(
        grid.mean_ranks, [[ranks[g == GROUPS][:, s == SUBTYPES].mean() for s in range(3)] for g in range(2)]
    )
    np.testing.assert_array_equal(grid.levels, LEVELS)


def test_under_m1_a_type_is_its_subtypes_samples(grid):
    hypothesis = NAMED["M1"](grid)
    np.testing.assert_allclose(grid.signature(hypothesis)[:, 1], BULK[:, SUBTYPES == 1].mean(axis=1))
    bins = np.ceil(rankdata(BULK, axis=1)[:6, SUBTYPES == 1] * 10 / 45).astype(int)
    np.testing.assert_allclose(
        grid.table(hypothesis)[0, 1], np.bincount(bins.ravel(), minlength=11)[1:] / 120, atol=0.002
    )


def test_under_m2_a_gene_takes_the_up_or_down_subtypes_of_its_own_group(grid):
    signature = grid.signature(NAMED["M2"](grid))
    np.testing.assert_allclose(signature[0], [BULK[0, SUBTYPES < 2].mean(), BULK[0, SUBTYPES == 2].mean()])
    np.testing.assert_allclose(signature[6], [BULK[6, SUBTYPES == 0].mean(), BULK[6, SUBTYPES == 2].mean()])


def test_neutral_is_the_neutral_subtypes_or_else_all(grid):
    signature = grid.signature(of_levels(grid, np.array([[0, 1], [0, 1]]), ["x", "y"]))
    np.testing.assert_allclose(signature[[0, 6], 0], [BULK[0].mean(), BULK[6, SUBTYPES == 1].mean()])


def test_a_flat_group_still_has_an_up_and_a_down_subtype():
    flat = make_grid(
        np.ones((2, 45)), GeneGroups(np.arange(2), np.arange(2), ["g", "h"]), Labels(SUBTYPES, list("ABC")), 1
    )
    assert all({-1, 1} <= set(row) for row in flat.levels)
