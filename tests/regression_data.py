"""Inputs and comparisons for the methods that regress the bulk on a reference."""

import numpy as np
from reference_data import expected, given

from backdecon._reference.donors import DonorSums
from backdecon._reference.reference import Pools


def signature_and_bulk(case, *, cpm=False):
    """Return the signature, and the bulk's rows for its genes."""
    signature, bulk = given("signature", case), given("bulk", case).astype(float)
    if cpm:
        bulk *= 1e6 / bulk.sum()
    return signature.to_numpy(), bulk.loc[signature.index].to_numpy()


def assert_matches(fractions, name, case, tolerance=1e-8):
    """Compare fractions, in the bulk's order of samples and the signature's order of types, with an original's."""
    original = expected(name, case).loc[given("bulk", case).columns, given("signature", case).columns]
    np.testing.assert_allclose(fractions, original, rtol=0, atol=tolerance)


def mixtures(seed=0, n_genes=120, n_types=4, n_samples=6):
    """Return a signature with markers for each type, exact mixtures of it, and their fractions."""
    rng = np.random.default_rng(seed)
    signature = rng.lognormal(4, 1, (n_genes, n_types))
    signature[np.arange(n_genes), np.arange(n_genes) % n_types] *= 10
    fractions = rng.dirichlet(np.full(n_types, 2), n_samples)
    return signature, signature @ fractions.T, fractions


def pools(case, by):
    """Pool the cells' counts by type and by a second column, with types in the signature's order."""
    counts, meta = given("sc_counts", case).T, given("sc_meta", case)
    types = given("signature", case).columns.get_indexer(meta["cell_type"])
    groups = counts.groupby([types, meta[by].factorize()[0]])
    pooled = groups.sum().astype(float)
    return Pools(
        counts=pooled.to_numpy().T,
        totals=pooled.sum(axis=1).to_numpy(),
        n_cells=groups.size().to_numpy(),
        type=pooled.index.get_level_values(0).to_numpy(),
        member=pooled.index.get_level_values(1).to_numpy(),
    )


def donor_statistics(donors):
    sums = DonorSums(donors.type.max() + 1, len(donors.counts))
    sums.add(donors)
    return sums.statistics()


def whole_bulk(case):
    """Return the bulk's counts, with genes in the cells' order."""
    return given("bulk", case).loc[given("sc_counts", case).index].to_numpy(float, copy=True)
