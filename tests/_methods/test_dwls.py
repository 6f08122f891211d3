import numpy as np
import pytest
from factorisation_data import view_of
from reference_data import expected
from regression_data import assert_matches, mixtures, signature_and_bulk
from scipy.optimize import nnls

from backdecon._methods import dwls
from backdecon._methods.contract import Problem
from backdecon._methods.dwls_subsets import gene_subsets


@pytest.mark.parametrize(
    ("case", "name", "factor"), [("synthetic", "dwls", 1), ("real", "dwls", 1), ("real", "dwls_bulk_x1000", 1000)]
)
def test_matches_the_original(case, name, factor):
    signature, bulk = signature_and_bulk(case)
    result = dwls.dwls(signature, bulk * factor)
    assert_matches(result.fractions, name, case)
    np.testing.assert_array_equal(np.column_stack([result.dampening, result.rounds]), expected(f"{name}_trace", case))


def test_subsets_are_the_originals(case):
    drawn = expected("dwls_subsets", case).to_numpy()
    subsets = gene_subsets(2 * drawn.shape[1])
    np.testing.assert_array_equal([np.flatnonzero(subset) for subset in subsets.T], np.sort(drawn))


def test_hard_samples_leave_the_others_alone():
    signature, bulk, truth = mixtures()
    signature[:10, 1:] = 0
    bulk = signature @ truth.T
    bulk[:, 0] = truth[0] = 0
    bulk[:, 1], truth[1] = signature[:, 1], [0, 1, 0, 0]  # Its fit is exactly zero in ten genes.
    np.testing.assert_allclose(dwls.dwls(signature, bulk).fractions, truth, atol=1e-8)


def test_too_few_genes_to_choose_a_cap_are_reported():
    signature, bulk, truth = mixtures(n_genes=6)
    problem = Problem(
        genes=np.array(list("fedcba")),
        view=view_of(bulk),
        types=list("ABCD"),
        signature=signature,
        reference=None,
        rng=np.random.default_rng(0),
    )
    with pytest.warns(UserWarning, match="6 samples without weights"):
        result = dwls.fit(problem)
    np.testing.assert_allclose(result.fractions, truth, atol=1e-8)


@pytest.mark.parametrize("kind", ["plain", "near twins", "in parts"])
def test_many_types_get_the_cap_that_plain_regressions_choose(kind, monkeypatch):
    signature, bulk, _ = mixtures(n_genes=400, n_types=26, n_samples=2)
    rng = np.random.default_rng(0)
    bulk *= rng.lognormal(0, 0.3, bulk.shape)
    if kind == "near twins":
        signature[:, 1] = signature[:, 0] * rng.lognormal(0, 1e-4, 400)
    elif kind == "in parts":
        monkeypatch.setattr("backdecon._methods.dwls_cap._EQUATION_BYTES", 2**18)

    def spread(sample, weights):
        design, target = signature * np.sqrt(weights)[:, None], sample * np.sqrt(weights)
        factors = [(*np.linalg.qr(design[half]), target[half]) for half in gene_subsets(400).T]
        fits = np.array([np.linalg.solve(r, q.T @ y) for q, r, y in factors])
        return (fits / fits.sum(axis=1, keepdims=True)).var(axis=0).mean()

    for sample, chosen in zip(bulk.T, dwls.dwls(signature, bulk).dampening, strict=True):
        fitted = signature @ nnls(signature, sample)[0]
        weights = (fitted.max() / fitted) ** 2
        caps = 2.0 ** np.arange(np.ceil(np.log2(weights.max())))
        assert chosen == 1 + np.argmin([spread(sample, np.minimum(weights, cap)) for cap in caps])
