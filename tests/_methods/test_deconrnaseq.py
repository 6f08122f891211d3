import numpy as np
from regression_data import assert_matches, mixtures, signature_and_bulk

from backdecon._methods.deconrnaseq import deconrnaseq


def test_matches_the_original(case):
    assert_matches(deconrnaseq(*signature_and_bulk(case)), "deconrnaseq", case)


def test_matches_the_original_without_scaling():
    assert_matches(deconrnaseq(*signature_and_bulk("real"), scale=False), "deconrnaseq_noscale", "real")


def test_constant_columns_spoil_nothing():
    signature, bulk, _ = mixtures()
    signature[:, 0] = bulk[:, 0] = 0.1
    fractions = deconrnaseq(signature, bulk)
    np.testing.assert_array_equal(fractions[0], 0)
    np.testing.assert_allclose(fractions[1:].sum(axis=1), 1)
