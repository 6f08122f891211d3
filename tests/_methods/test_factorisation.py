import numpy as np
import pytest
from factorisation_data import mixtures, problem_of
from scipy.optimize import linear_sum_assignment

from backdecon._methods import METHODS


@pytest.fixture(params=["nmf", "deconf_fast", "deconf_original", "rad"])
def fit(request):
    return METHODS[request.param].fit


def test_components_follow_the_true_types(fit):
    bulk, _, fractions = mixtures()
    result = fit(problem_of(bulk))

    correlation = np.corrcoef(result.fractions.T, fractions.T)[:3, 3:]
    assert correlation[linear_sum_assignment(correlation, maximize=True)].mean() > 0.9
    assert result.fractions.min() >= 0
    assert result.signature.min() >= 0
    np.testing.assert_allclose(result.signature.sum(axis=0), 1e6, rtol=0.1)


def test_order_of_genes_and_samples_does_not_matter(fit):
    problem = problem_of(mixtures()[0])
    rng = np.random.default_rng(1)
    genes, samples = rng.permutation(90), rng.permutation(30)
    result = fit(problem)
    shuffled = fit(problem_of(problem.bulk[genes][:, samples], genes=problem.genes[genes]))

    np.testing.assert_array_equal(shuffled.fractions, result.fractions[samples])
    np.testing.assert_array_equal(shuffled.signature, result.signature[genes])


def test_silent_genes_get_zeros_and_leave_the_rest_alone(fit):
    bulk, _, _ = mixtures()
    result, padded = fit(problem_of(bulk)), fit(problem_of(np.pad(bulk, [(0, 1), (0, 0)])))

    np.testing.assert_array_equal(padded.fractions, result.fractions)
    np.testing.assert_array_equal(padded.signature, np.pad(result.signature, [(0, 1), (0, 0)]))


@pytest.mark.parametrize("seed", range(10))
def test_small_sparse_counts_give_finite_factors(fit, seed):
    rng = np.random.default_rng(seed)
    result = fit(problem_of(rng.poisson(0.7, rng.integers(6, 20, 2)) * 1e4, seed=seed))

    assert np.isfinite(result.fractions).all()
    assert np.isfinite(result.signature).all()


def test_refuses_fewer_expressed_genes_than_types(fit):
    with pytest.raises(ValueError, match="only 2 of the 7 genes used, too few for 3 types"):
        fit(problem_of(np.pad(mixtures()[0][:2], [(0, 5), (0, 0)])))
