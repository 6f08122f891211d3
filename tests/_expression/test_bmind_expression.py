from types import SimpleNamespace

import numpy as np
import pytest
from reference_data import expected, given
from regression_data import pools
from scipy import linalg

from backdecon._expression import bmind


def test_matches_a_long_chain_of_the_original():
    long_mean, long_sd = (expected(f"bmind_cts_long_{name}", "real") for name in ("mean", "sd"))
    bulk, fractions = given("bulk", "real"), expected("bmind", "real")[long_mean.columns]
    genes = expected("bmind_cts_seed1_params", "real").index
    logged = np.log2(1e6 * bulk / bulk.sum() + 1).loc[genes, fractions.index].to_numpy()
    gene, sample = zip(*long_mean.index.str.split("|"), strict=True)
    rows = fractions.index.get_indexer(sample), slice(None), genes.get_indexer(gene)

    mean, sd = bmind.bmind_expression(logged, fractions.to_numpy())
    error = mean[rows].clip(logged.min(), logged.max()) - long_mean.to_numpy()
    assert np.sqrt((error**2).mean()) < 0.05
    np.testing.assert_allclose(np.quantile(sd[rows] / long_sd.to_numpy(), [0.05, 0.95]), 1, atol=0.02)


def test_without_refinement_it_is_the_gaussian_conditional(monkeypatch):
    monkeypatch.setattr(bmind, "_PASSES", 0)
    rng = np.random.default_rng(0)
    fractions, x = rng.dirichlet(np.ones(3), 7), rng.normal(5, 1, 7)
    sigma = x.var(ddof=1) / (fractions.mean(axis=0) ** 2).sum() * np.eye(3)
    joint = np.kron(np.ones((7, 7)), np.eye(3) / 2) + np.kron(np.eye(7), sigma)
    mixing = linalg.block_diag(*fractions)
    gain = joint @ mixing.T @ np.linalg.inv(mixing @ joint @ mixing.T)

    mean, sd = bmind.bmind_expression(x[None], fractions)
    np.testing.assert_allclose(mean.ravel(), x.mean() + gain @ (x - x.mean()), rtol=1e-6)
    np.testing.assert_allclose(sd.ravel() ** 2, np.diag(joint - gain @ mixing @ joint), rtol=1e-6)


def test_intervals_cover_data_drawn_from_the_model():
    rng = np.random.default_rng(0)
    fractions = rng.dirichlet(np.full(4, 2), 80)
    truth = 6 + rng.normal(0, 0.5**0.5, (4, 100)) + rng.normal(size=(80, 4, 100))
    mean, sd = bmind.bmind_expression(np.einsum("nk,nkg->gn", fractions, truth), fractions)
    assert 0.92 < (np.abs(mean - truth) < 1.96 * sd).mean() < 0.99


@pytest.mark.parametrize(("n_samples", "k"), [(1, 3), (5, 60)])
def test_degenerate_input_still_adds_up_to_the_bulk(n_samples, k):
    rng = np.random.default_rng(0)
    fractions, logged = rng.dirichlet(np.ones(k), n_samples), rng.uniform(0, 12, (4, n_samples))
    fractions[0], logged[0] = np.eye(k)[0], 0
    mean, sd = bmind.bmind_expression(logged, fractions)
    np.testing.assert_allclose(np.einsum("nk,nkg->gn", fractions, mean), logged, atol=1e-4)
    assert np.isfinite(sd).all()


def cell_covariance(donors):
    types = pools("synthetic", "cell_type")
    reference = SimpleNamespace(counts=types.counts, totals=types.totals)
    return bmind.cell_prior(reference, donors, np.tile(np.eye(4), (300, 1, 1)))[1]


def test_with_enough_donors_the_prior_is_their_covariance():
    donors = pools("synthetic", "donor")
    logged = np.log2(1e6 * donors.counts / donors.totals + 1).reshape(300, 4, 6)
    np.testing.assert_allclose(cell_covariance(donors), [0.99 * np.cov(gene) + 0.01 * np.eye(4) for gene in logged])


@pytest.mark.parametrize("n_pools", [1, 5, 12])
def test_with_few_donors_no_gene_is_lost(n_pools):
    donors = pools("synthetic", "donor")
    kept = np.random.default_rng(0).permutation(24)[:n_pools]
    donors = type(donors)(*(values[..., kept] for values in donors))
    assert np.linalg.eigvalsh(cell_covariance(donors)).min() > 0.009
