import numpy as np
import pytest
from scipy import optimize

from backdecon._solvers.nnls import nnls, simplex_qp

KINDS = ["plain", "signed", "duplicate", "zero", "wide", "collinear", "uneven", "low rank"]


def make(kind, rng, n=20):
    k = int(rng.integers(3, 14))
    design = rng.gamma(1, size=(2 if kind == "wide" else 30, k))
    if kind == "signed":
        design -= 1
    elif kind == "duplicate":
        design[:, 1] = design[:, 2] = design[:, 0]
    elif kind == "zero":
        design[:, 0] = 0
    elif kind == "collinear":
        design = design[:, :1] + 1e-4 * design
    elif kind == "uneven":
        design *= 10 ** rng.uniform(-3, 3, k)
    elif kind == "low rank":
        design = design[:, :3] @ rng.dirichlet(np.ones(3), k).T
    y = design @ rng.dirichlet(np.full(k, 0.3), n).T + rng.normal(size=(len(design), n)) * rng.choice([0, 0.1, 3], n)
    return design, y


def scipy_simplex(design, y):
    # On the simplex the residual is (S - y) x, and the constraint only fixes the length of x.
    x = optimize.nnls(np.vstack([design - y[:, None], np.ones(design.shape[1])]), np.r_[0 * y, 1], maxiter=1000)[0]
    return x / x.sum()


def scipy_nnls(design, y):
    return optimize.nnls(design, y, maxiter=1000)[0]


SOLVERS = [(nnls, scipy_nnls), (simplex_qp, scipy_simplex)]


@pytest.mark.parametrize(("solve", "oracle"), SOLVERS)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("warm", [False, True])
def test_reaches_scipys_minimum(solve, oracle, kind, warm):
    rng = np.random.default_rng(0)
    for _ in range(20):
        design, y = make(kind, rng)
        start = rng.random((y.shape[1], design.shape[1])) < rng.random() if warm else None
        x = solve(design.T @ design, y.T @ design, start)
        best = np.array([oracle(design, column) for column in y.T])
        assert (x >= 0).all()
        excess = ((design @ x.T - y) ** 2).sum(0) - ((design @ best.T - y) ** 2).sum(0)
        assert (excess <= 1e-11 * (y**2).sum(0) + 1e-14).all()
        if kind in {"plain", "signed"}:
            np.testing.assert_allclose(x, best, atol=1e-10)
        if solve is simplex_qp:
            np.testing.assert_allclose(x.sum(1), 1, atol=1e-9)


@pytest.mark.parametrize(("solve", "oracle"), SOLVERS)
@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_a_gram_matrix_for_each_problem_at_any_scale(solve, oracle, scale):
    rng = np.random.default_rng(1)
    designs, y = rng.normal(size=(30, 12, 5)), rng.normal(size=(30, 12))
    x = solve(scale * designs.mT @ designs, scale * np.einsum("ngk,ng->nk", designs, y))
    np.testing.assert_allclose(x, [oracle(*problem) for problem in zip(designs, y, strict=True)], atol=1e-10)


def test_nothing_to_fit():
    np.testing.assert_array_equal(nnls(np.zeros((3, 3)), np.zeros((2, 3))), 0)
    np.testing.assert_allclose(simplex_qp(np.zeros((3, 3)), np.zeros((2, 3))).sum(1), 1)


def test_a_target_far_from_the_simplex_gives_the_nearest_vertex():
    np.testing.assert_allclose(simplex_qp(np.eye(3), np.array([[1e18, 3e18, 2e18]])), [[0, 1, 0]])


@pytest.mark.parametrize("solve", [nnls, simplex_qp])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_problem_spoils_only_its_own_row(solve, bad):
    x = solve(np.eye(2), np.array([[bad, 1], [0.25, 0.75]]))
    np.testing.assert_allclose(x, [[np.nan, np.nan], [0.25, 0.75]])


def test_shapes_must_agree():
    with pytest.raises(ValueError, match="shape"):
        nnls(np.eye(3), np.ones((4, 2)))


@pytest.mark.parametrize("kind", ["plain", "zero", "duplicate", "uneven"])
def test_many_columns_that_are_mostly_in_use(kind):
    rng = np.random.default_rng(0)
    design = rng.gamma(1, size=(80, 20)) * (10 ** rng.uniform(-3, 3, 20) if kind == "uneven" else 1)
    y = design / design.mean(axis=0) @ rng.random((20, 50)) + rng.normal(size=(80, 50))
    if kind in {"zero", "duplicate"}:
        design[:, 3] = 0 if kind == "zero" else design[:, 4]
    x = nnls(design.T @ design, y.T @ design, rng.random((50, 20)) < 0.8)
    best = np.array([scipy_nnls(design, column) for column in y.T])
    np.testing.assert_allclose(x @ design.T, best @ design.T, atol=1e-9)
    if kind != "duplicate":
        np.testing.assert_array_equal(x > 0, best > 0)
