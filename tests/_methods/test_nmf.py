import numpy as np
import pytest
from factorisation_data import marker_bulk, stored_factors
from reference_data import expected
from scipy.special import kl_div

from backdecon._methods.nmf import nmf


@pytest.mark.parametrize(("precision", "tolerance"), [(np.float64, 1e-6), (np.float32, 1e-4)])
@pytest.mark.parametrize("batch", [3, 64])
def test_matches_the_original(case, precision, tolerance, batch, monkeypatch):
    monkeypatch.setattr("backdecon._methods.nmf._BATCH_ENTRIES", 1)
    monkeypatch.setattr("backdecon._methods.nmf._SMALLEST_BATCH", batch)
    bulk = marker_bulk(case)
    profiles, weights, rounds = nmf(bulk.astype(precision), stored_factors("brunet", case, "0"))

    original = expected("brunet_objective", case).iloc[0]
    shares = weights.T * profiles.sum(axis=0)
    assert rounds == original["iterations"]
    assert kl_div(bulk, profiles @ weights).sum() == pytest.approx(original["objective"], rel=tolerance)
    np.testing.assert_allclose(shares / shares.sum(axis=1, keepdims=True), expected("brunet", case), atol=tolerance)
