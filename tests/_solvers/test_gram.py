import numpy as np
import pytest

from backdecon._solvers.gram import WeightedGram


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-13), (np.float32, 1e-5)])
@pytest.mark.parametrize("shape", [(1, 1), (53, 4), (1025, 7), (2049, 33)])
def test_matches_the_definition(shape, dtype, tolerance):
    rng = np.random.default_rng(0)
    design, weights = rng.normal(size=shape), rng.normal(size=(shape[0], 7))
    exact = np.array([design.T * column @ design for column in weights.T])
    np.testing.assert_allclose(WeightedGram(design, dtype)(weights), exact, atol=tolerance * np.abs(exact).max())


def test_a_weight_that_is_not_finite_spoils_only_its_own_matrix():
    weights = np.ones((1500, 2))
    weights[700, 0] = np.nan
    np.testing.assert_array_equal(WeightedGram(np.ones((1500, 3)), np.float32)(weights)[1], 1500)
