import numpy as np
import pytest
from factorisation_data import marker_bulk, mixtures, problem_of, stored_factors
from reference_data import expected

from backdecon._methods import deconf

RUNS = [("synthetic", ""), ("real", ""), ("real", "_start2"), ("real", "_start3")]


@pytest.mark.parametrize(("case", "run"), RUNS)
@pytest.mark.parametrize("version", ["deconf_fast", "deconf_original"])
def test_matches_the_original(version, case, run):
    name = version + run
    start = stored_factors(name, case, "0")
    result = getattr(deconf, version)(marker_bulk(case), start.profiles if version == "deconf_fast" else start)

    assert result.rounds == len(expected(f"{name}_trace", case))
    np.testing.assert_allclose(result.weights.T, expected(name, case), atol=1e-6)
    np.testing.assert_allclose(result.profiles, expected(f"{name}_W", case), atol=1e-6)


@pytest.mark.parametrize("shape", [(40, 15), (15, 40), (30, 2)])
def test_residual_norm_is_the_largest_singular_value(shape):
    rng = np.random.default_rng(0)
    profiles, weights = rng.random((shape[0], 2)), rng.random((2, shape[1]))
    data = rng.random(shape)

    norm = deconf._SpectralResidual(data)(profiles, weights)
    assert norm == pytest.approx(np.linalg.norm(data - profiles @ weights, 2))
    assert deconf._SpectralResidual(profiles @ weights)(profiles, weights) < 1e-6


def test_fast_version_draws_again_until_every_component_is_used():
    bulk, _, _ = mixtures(n_types=2, n_samples=12)
    for seed in range(5):
        assert deconf.fit_fast(problem_of(bulk, 6, seed=seed)).fractions.any(axis=0).all()


def test_fast_version_says_when_no_start_works(monkeypatch):
    monkeypatch.setattr(deconf, "MAX_STARTS", 3)
    bulk = np.ones((20, 12))
    bulk[0] = 1e6
    with pytest.raises(ValueError, match=r"3 starts, .* left at least \d of 10 components unused"):
        deconf.fit_fast(problem_of(bulk, 10))


def test_fast_version_soon_gives_up_far_too_many_components():
    bulk, _, _ = mixtures(n_types=2, n_samples=60)
    with pytest.raises(ValueError, match="In each of 10 starts"):
        deconf.fit_fast(problem_of(bulk, 60))
