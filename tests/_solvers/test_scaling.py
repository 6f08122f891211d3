import numpy as np
from scipy import stats

from backdecon._core.fractions import normalised
from backdecon._solvers.scaling import z_scores


def test_z_scores_match_scipy_and_are_zero_for_a_constant():
    values = np.random.default_rng(0).random((7, 3))
    values[:, 0] = 0.1
    np.testing.assert_array_equal(z_scores(values)[:, 0], 0)
    np.testing.assert_allclose(z_scores(values)[:, 1:], stats.zscore(values[:, 1:], ddof=1))


def test_shares_of_nothing_are_zero():
    np.testing.assert_array_equal(normalised(np.array([[1.0, 3], [0, 0]]), axis=1), [[0.25, 0.75], [0, 0]])
