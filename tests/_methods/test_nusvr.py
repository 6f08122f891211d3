import numpy as np
from reference_data import expected
from regression_data import assert_matches, mixtures, signature_and_bulk

from backdecon._methods.nusvr import nusvr


def test_matches_the_original(case):
    result = nusvr(*signature_and_bulk(case))
    # The original's solver stops early, which can change the choice among three nearly equal fits.
    assert_matches(result.fractions, "cibersort", case, tolerance=0.02)
    np.testing.assert_allclose(result.rmse, expected("cibersort_fit", case)["RMSE"], atol=0.01)


def test_exact_mixtures_are_recovered_beside_samples_without_an_answer():
    signature, bulk, truth = mixtures()
    bulk[:, 0] = 7
    bulk[:, 1] = 2 * signature.sum(axis=1).max() - signature.sum(axis=1)  # Every weight is negative.
    truth[:2] = 0
    np.testing.assert_allclose(nusvr(signature, bulk).fractions, truth, atol=1e-6)
