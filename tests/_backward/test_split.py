import numpy as np
import pandas as pd
import pytest

from backdecon._backward.split import split_cells, split_donors


@pytest.mark.parametrize("seed", range(5))
def test_each_type_is_halved_within_each_subtype(seed):
    rng = np.random.default_rng(seed)
    types, subtypes = rng.integers(-1, 5, 300), rng.integers(-1, 4, 300)
    held_out = split_cells(types, subtypes, rng)
    known = (types >= 0) & (subtypes >= 0)
    assert not held_out[~known].any()
    surplus = pd.Series(2 * held_out - 1)[known].groupby([types[known], subtypes[known]]).sum()
    assert surplus.abs().max() <= 1


def test_a_type_of_one_cell_is_learnt_from():
    assert not split_cells(np.array([0, 0, 0, 1]), np.zeros(4, int), np.random.default_rng(0))[3]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("paired", [False, True])
def test_no_donor_is_on_both_sides(seed, paired):
    rng = np.random.default_rng(seed)
    donors = rng.integers(6, size=300)
    subtypes = rng.integers(3, size=300) if paired else donors % 3
    held_out = split_donors(rng.integers(4, size=300), subtypes, donors, rng)
    assert not set(donors[held_out]) & set(donors[~held_out])
    assert set(subtypes[held_out]) == set(subtypes[~held_out]) == {0, 1, 2}


def test_a_subtype_of_one_donor_prevents_the_split():
    donors = np.arange(30) % 3
    assert split_donors(np.arange(30) % 2, donors // 2, donors, np.random.default_rng(0)) is None
