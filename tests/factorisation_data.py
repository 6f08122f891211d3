"""Inputs that the tests of the factorisation methods share."""

import numpy as np
from reference_data import expected, given

from backdecon._matrix.bulk import Bulk
from backdecon._matrix.view import BulkView
from backdecon._methods.contract import Problem
from backdecon._methods.factorisation import Factors


def marker_bulk(case):
    """The bulk that the original programs factored."""
    return given("bulk", case).loc[given("signature", case).index].to_numpy(float)


def stored_factors(name, case, suffix=""):
    return Factors(expected(f"{name}_W{suffix}", case).to_numpy(), expected(f"{name}_H{suffix}", case).to_numpy().T)


def mixtures(n_types=3, n_genes=90, n_samples=30, seed=0):
    """Return noisy mixtures of types with markers of their own, the true profiles and the true fractions."""
    rng = np.random.default_rng(seed)
    profiles = rng.gamma(2, size=(n_genes, n_types))
    profiles[np.arange(n_genes), np.arange(n_genes) % n_types] *= 30
    profiles *= 1e6 / profiles.sum(axis=0)
    fractions = rng.dirichlet(np.full(n_types, 0.5), n_samples)
    return profiles @ fractions.T * rng.lognormal(0, 0.05, (n_genes, n_samples)), profiles, fractions


def view_of(bulk):
    """Show genes x samples as they are."""
    genes, samples = map(np.arange, bulk.shape)
    return BulkView(Bulk(bulk.T, np.full(len(samples), 1e6), None, genes), genes, samples)


def problem_of(bulk, n_types=3, *, genes=None, signature=None, seed=0):
    return Problem(
        genes=np.array([f"g{i}" for i in range(len(bulk))]) if genes is None else genes,
        view=view_of(bulk),
        types=[f"c{k}" for k in range(n_types)],
        signature=signature,
        reference=None,
        rng=np.random.default_rng(seed),
    )
