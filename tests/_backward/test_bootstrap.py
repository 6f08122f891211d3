import numpy as np
import pytest

from backdecon._backward.bootstrap import Bootstrap
from backdecon._backward.evidence import Explained
from backdecon._backward.likelihood import Likelihood, Marginal

SUBTYPES = np.repeat([0, 1], 1200)


def spread(per_cell, donors, seed):
    bootstrap = Bootstrap(SUBTYPES, donors, np.array([0, 1]), np.random.default_rng(seed))
    return bootstrap.deviations(Marginal(per_cell, None, None), None).std(), bootstrap.resampled


def test_the_spread_over_cells_is_that_of_a_sum_within_subtypes():
    draws = [spread(np.random.default_rng(seed).normal(50 * SUBTYPES, 2), None, seed)[0] for seed in range(10)]
    assert np.mean(draws) == pytest.approx(2 * np.sqrt(2400), rel=0.05)


@pytest.mark.parametrize("n_donors", [3, 12])
def test_the_variance_over_donors_is_that_of_their_totals(n_donors):
    donors = SUBTYPES * n_donors + np.arange(2400) % n_donors
    draws = [spread(np.random.default_rng(seed).normal(size=2 * n_donors)[donors], donors, seed) for seed in range(150)]
    assert {resampled for _, resampled in draws} == {"donors"}
    assert np.mean([sd**2 for sd, _ in draws]) == pytest.approx(2 * n_donors * (1200 / n_donors) ** 2, rel=0.15)


def test_two_donors_a_subtype_are_too_few():
    assert spread(np.ones(2400), np.arange(2400) // 600, 0)[1] == "cells"


def test_the_spread_over_samples_is_that_of_rescoring_resampled_cohorts():
    rng = np.random.default_rng(0)
    likelihood = Likelihood(Explained(np.tile([[0, -30.0], [0, -30], [-30, 0]], (400, 1))), np.zeros(1200, int), 1)
    fractions = rng.dirichlet([2, 4], 60)
    rescored = [
        likelihood.marginal(rng.choice(fractions, 60).mean(axis=0, keepdims=True)).per_cell.sum() for _ in range(1000)
    ]
    marginal = likelihood.marginal(fractions.mean(axis=0, keepdims=True))._replace(per_cell=np.zeros(1200))
    deviations = Bootstrap(np.zeros(1200, int), None, np.zeros(60, int), rng).deviations(marginal, fractions)
    assert deviations.std() == pytest.approx(np.std(rescored), rel=0.1)
