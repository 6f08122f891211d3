import numpy as np
import pytest
from scipy.optimize import minimize

from backdecon._expression.changes import false_discovery_rates
from backdecon._expression.noise import scale_prior
from backdecon._expression.regression import CHANGE_SD, GeneData, Terms, fit_genes


@pytest.mark.parametrize("subjects", [None, np.full(12, 2), np.array([2] * 6 + [4] * 3)])
def test_the_fit_is_the_mode_that_scipy_finds(subjects):
    rng, n = np.random.default_rng(0), 24
    x, age, amounts = np.arange(n) % 2 - 0.5, rng.normal(size=(n, 1)), rng.dirichlet([3, 3, 3], n)
    level, weights = rng.normal(size=3), rng.uniform(0.5, 2, n)

    def mixed(own):
        return np.log((amounts * np.exp(own[:3] + np.outer(x, [own[3], 0, own[3]]))).sum(axis=1))

    logged = mixed(np.append(level + 0.3, 1)) + 0.2 * age[:, 0] + rng.normal(0, 0.1, n)
    blocks = np.ones((n, 1)) if subjects is None else np.eye(len(subjects)).repeat(subjects, axis=0)
    free = np.hstack([blocks, age]) * np.sqrt(weights)[:, None]

    def loss(own):
        squares = np.linalg.lstsq(free, (logged - mixed(own)) * np.sqrt(weights))[1][0]
        prior = ((own[:3] - level) ** 2).sum() / 0.25 + (own[3] / CHANGE_SD) ** 2
        return (4 + n - free.shape[1]) * np.log(4 * 0.01 + squares) + prior

    genes = GeneData(logged[None], weights[None], level[None], np.full((1, 3), 0.25), np.array([0.01]), np.array([4]))
    fit = fit_genes(genes, amounts, Terms(x, age, subjects), [np.array([0, 2])], level[None])
    np.testing.assert_allclose(np.append(fit.level, fit.change), minimize(loss, np.append(level, 0)).x, atol=0.02)


def test_the_prior_of_the_variances_is_recovered():
    rng = np.random.default_rng(0)
    variances = 0.3 * 8 / rng.chisquare(8, 20_000) * rng.chisquare(10, 20_000) / 10
    scale, freedom = scale_prior(variances, 10, rng.random(20_000))
    assert freedom == pytest.approx(8, rel=0.1)
    assert scale.mean() == pytest.approx(0.3, rel=0.05)


def test_the_rate_is_the_mean_error_of_all_claims_as_sure():
    rates = false_discovery_rates(np.array([0.9, 1, 0.2, 0.8, 0.9]))
    np.testing.assert_allclose(rates, [0.2 / 3, 0, 0.8, 0.1, 0.2 / 3])
