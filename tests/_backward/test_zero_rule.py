import numpy as np

from backdecon._backward.zero_rule import zero_z_scores, zeros_are_informative


def test_the_closed_form_agrees_with_real_permutations():
    rng = np.random.default_rng(0)
    classes = np.repeat([0, 1, 2], [20, 50, 130])
    zeros = rng.binomial(30, 0.5 + 0.05 * (classes[:, None] == [0, 2]))
    members = classes[:, None] == np.arange(3)
    permuted = np.array([rng.permutation(zeros).T @ members for _ in range(10_000)])
    z_scores = (zeros.T @ members - permuted.mean(axis=0)) / permuted.std(axis=0)
    np.testing.assert_allclose(zero_z_scores(zeros, classes, 3), z_scores, rtol=0.03, atol=0.03)


def test_zeros_count_once_a_quarter_of_the_grid_lies_beyond_six_deviations():
    assert zeros_are_informative(np.array([[-6.1, 0], [0, 0]]))
    assert not zeros_are_informative(np.array([[5.9, 5.9], [5.9, 5.9]]))
    assert not zeros_are_informative(np.array([[50, 0, 0], [0, 0, 0]]))


def test_data_without_zeros_give_no_evidence():
    assert not zero_z_scores(np.zeros((10, 2), int), np.arange(10) % 2, 2).any()
