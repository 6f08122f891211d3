import numpy as np
import pytest

from backdecon._backward.posterior import cell_priors, fit_temperature, log_posterior


@pytest.mark.parametrize("copies", [1, 5])
def test_the_temperature_is_the_number_of_times_that_one_witness_was_counted(copies):
    rng = np.random.default_rng(0)
    types = rng.choice(3, 10_000, p=[0.6, 0.3, 0.1])
    log_likelihood = -0.5 * (rng.normal(types)[:, None] - np.arange(3)) ** 2
    prior = np.tile([0.6, 0.3, 0.1], (len(types), 1))
    assert fit_temperature(copies * log_likelihood, prior, types) == pytest.approx(copies, rel=0.05)


def test_the_prior_is_not_tempered():
    posterior = np.exp(log_posterior(np.log([[1, 16.0]]), np.array([[0.8, 0.2]]), temperature=2))
    np.testing.assert_allclose(posterior, [[0.5, 0.5]])


def test_a_cell_without_a_subtype_gets_the_mean_prior():
    np.testing.assert_allclose(cell_priors(np.eye(2), np.array([0, 0, 0, 1, -1]))[3:], [[0, 1], [0.75, 0.25]])
