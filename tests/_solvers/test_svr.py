import numpy as np
import pytest
from sklearn.svm import NuSVR

from backdecon._solvers.svr import nu_svr


@pytest.mark.parametrize("kind", ["plain", "duplicate", "wide", "ties"])
def test_matches_libsvm_run_to_convergence(kind):
    rng = np.random.default_rng(0)
    design = rng.normal(size=(3 if kind == "wide" else 61, 4))
    if kind == "duplicate":
        design[:, 1] = design[:, 0]
    targets = rng.random((6, 4)) @ design.T + rng.standard_t(2, (6, len(design)))
    if kind == "ties":
        targets = np.maximum(targets, 0).round()
    nu = np.tile([0.25, 0.5, 0.75], 2)
    exact = [NuSVR(kernel="linear", nu=n, tol=1e-9).fit(design, y).coef_[0] for y, n in zip(targets, nu, strict=True)]
    np.testing.assert_allclose(nu_svr(design, targets, nu), exact, atol=1e-4)


def test_stopping_early_is_reported(monkeypatch):
    monkeypatch.setattr("backdecon._solvers.svr._MAX_STEPS", 1)
    with pytest.warns(UserWarning, match="not converged"):
        nu_svr(np.eye(3), np.array([[1.0, 0, -1]]), np.array([0.5]))
