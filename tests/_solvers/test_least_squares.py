import numpy as np

from backdecon._solvers.least_squares import least_squares


def test_matches_numpy_and_leaves_out_dependent_columns():
    rng = np.random.default_rng(0)
    designs, y = rng.normal(size=(5, 20, 4)), rng.normal(size=(5, 20))
    designs[0, :, 2] = 0
    designs[1, :, 2] = designs[1, :, 0] - 3 * designs[1, :, 1]
    x, full_rank = least_squares(designs.mT @ designs, np.einsum("ngk,ng->nk", designs, y))
    designs[1, :, 2] = 0
    np.testing.assert_allclose(x, [np.linalg.lstsq(*pair)[0] for pair in zip(designs, y, strict=True)], atol=1e-12)
    assert full_rank.tolist() == [False, False, True, True, True]
