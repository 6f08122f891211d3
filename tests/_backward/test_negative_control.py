from itertools import permutations, product

import numpy as np
import pytest

from backdecon._backward import negative_control
from backdecon._backward.negative_control import most_unlike


def distance(means, order):
    rearranged = np.take_along_axis(means, np.asarray(order), axis=1)
    return np.linalg.norm(rearranged[:, list(permutations(range(means.shape[1])))] - means[:, None], axis=(0, 2)).min()


def is_balanced(levels, order):
    rearranged = np.take_along_axis(levels, np.asarray(order), axis=1)
    return (rearranged.max(axis=0) == 1).all() and (rearranged.min(axis=0) == -1).all()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("exhaustive", [True, False])
def test_three_groups_by_four_subtypes_equal_brute_force(seed, exhaustive, monkeypatch):
    monkeypatch.setattr(negative_control, "MAX_EXHAUSTIVE", 10**6 * exhaustive)
    levels = np.array([[1, 1, 1, -1], [1, -1, -1, -1], [-1, -1, 1, 1]])
    means = 0.5 + 0.2 * levels + np.random.default_rng(seed).normal(0, 0.05, levels.shape)
    orders = [order for order in product(permutations(range(4)), repeat=3) if is_balanced(levels, order)]
    found = most_unlike(means, levels)
    assert is_balanced(levels, found)
    assert distance(means, found) == pytest.approx(max(distance(means, order) for order in orders))


def test_the_constraint_gives_way_when_only_the_original_meets_it():
    levels = np.array([[1, -1], [-1, 1]])
    assert distance(levels, most_unlike(0.5 + 0.2 * levels, levels)) > 0


def test_ten_by_ten_is_a_rearrangement_of_each_row():
    means = np.random.default_rng(0).random((10, 10))
    levels = np.sign(means - 0.5).astype(int)
    order = most_unlike(means, levels)
    assert (np.sort(order, axis=1) == np.arange(10)).all()
    assert is_balanced(levels, order)
