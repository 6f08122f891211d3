import numpy as np
import pytest

from backdecon._solvers.poisson import PoissonMixture


@pytest.mark.parametrize("depth", [10, 1e6, 1e9])
@pytest.mark.parametrize("kind", ["plain", "similar", "duplicate", "sparse", "wide"])
def test_reaches_the_fixed_point_of_em(kind, depth):
    rng = np.random.default_rng(0)
    profiles = rng.lognormal(0, 2, (5 if kind == "wide" else 300, 12))
    if kind == "similar":
        profiles = profiles[:, :1] * rng.lognormal(0, 0.02, profiles.shape)
    elif kind == "duplicate":
        profiles[:, 1] = profiles[:, 0]
    elif kind == "sparse":
        profiles = profiles * (rng.random(profiles.shape) < 0.1) + 1e-8
    profiles /= profiles.sum(axis=0)
    mean = profiles @ rng.dirichlet(np.full(12, 0.2), 20).T * rng.lognormal(0, 1, (len(profiles), 20))
    counts = rng.poisson(depth * mean).astype(float)

    x = PoissonMixture(profiles, 1e-14)(counts.T)
    # The residual is in pseudo-reads. A small relative change would prove nothing, since EM crawls.
    np.testing.assert_allclose(1 + x * ((counts / (profiles @ x.T)).T @ profiles), x, rtol=0, atol=1e-3)
    if kind == "duplicate":
        np.testing.assert_allclose(x[:, 0], x[:, 1], rtol=1e-3)


def test_stopping_early_is_reported(monkeypatch):
    monkeypatch.setattr("backdecon._solvers.poisson._MAX_STEPS", 1)
    with pytest.warns(UserWarning, match="not converged"):
        PoissonMixture(np.array([[0.5, 0.4], [0.5, 0.6]]), 1e-6)(np.array([[490.0, 510]]))
