"""Each type's expression in each sample: its level in the cohort, and its part of the sample's deviation."""

from typing import NamedTuple

import numpy as np

from backdecon._core.types import MILLION, Floats, Ints

from .mixture import CohortMixture, Tissue
from .regression import Terms, fit_genes

LEAST_FRACTION = 0.05
"""A type with this much of a sample's RNA would show any gene that it had in plenty."""
LEAST_SHARE = 0.1
"""A rarer type shows only the genes of which it supplies this much."""


class Imputed(NamedTuple):
    """Samples x types x genes, in log2(CPM + 1) and single precision. NaN where the bulk says nothing."""

    mean: Floats
    sd: Floats | None


def impute(tissue: Tissue, genes: Ints) -> Imputed:
    """Split all genes among the types, and return those at these positions."""
    has_fractions = ~np.isnan(tissue.fractions).any(axis=1)
    mean, sd = np.full((2, *tissue.fractions.shape, len(genes)), np.nan, dtype=np.float32)
    tissue = tissue if has_fractions.all() else tissue.of_samples(np.flatnonzero(has_fractions))
    n_samples, n_types = tissue.fractions.shape
    mixture = CohortMixture.learn(tissue, Terms(np.zeros(n_samples), np.empty((n_samples, 0))), correct_fractions=False)
    size = max(1, 2**19 // mixture.amounts.size)
    totals = np.zeros((n_types, n_samples))
    for first in range(0, len(tissue.bulk), size):
        totals += _split(mixture[first : first + size], tissue.bulk[first : first + size])[0].sum(axis=0)
    # The shared genes are as large a part of each type as the reference says, given the part that they are of the bulk.
    parts = tissue.profiles.sum(axis=0)
    usual = tissue.fractions @ parts + tissue.lacking * parts.mean()
    factors = np.minimum(parts[:, None] * tissue.bulk.sum(axis=0) / usual, MILLION) / totals

    for first in range(0, len(genes), size):
        rows = genes[first : first + size]
        part = mixture[rows]
        values, shares, own_variance = _split(part, tissue.bulk[rows])
        values *= factors
        level_variance = fit_genes(part.genes, part.amounts, part.design, [], part.level).variance[:, :-1, None]
        error = np.sqrt(own_variance + level_variance * (1 - shares) ** 2) * values / (values + 1) / np.log(2)
        is_informed = (tissue.fractions.T >= LEAST_FRACTION) | (shares >= LEAST_SHARE) & (tissue.fractions.T > 0)
        for whole, own in ((mean, np.log2(values + 1)), (sd, error)):
            whole[has_fractions, :, first : first + size] = np.where(is_informed, own, np.nan).T
    return Imputed(mean, sd)


def _split(mixture: CohortMixture, bulk: Floats) -> tuple[Floats, Floats, Floats]:
    """Return values that mix to the bulk, the shares, and the logs' variances, each genes x known types x samples.

    A deviation goes to the types by how much each varies and how much of the gene it supplies.
    """
    shares, residuals, _ = mixture.explained()
    weights, variances = mixture.genes.weights[:, None], mixture.noise.types[:, None].astype(np.float32)
    gains = variances * shares * weights * mixture.noise.samples.astype(np.float32)
    parts = shares * np.exp(gains * residuals[:, None])
    fractions = mixture.amounts / mixture.amounts.sum(axis=1, keepdims=True)
    values = parts * (bulk / parts.sum(axis=1)).astype(np.float32)[:, None] / fractions.T.astype(np.float32)
    genes = mixture.genes
    squares = (genes.weights * residuals**2).sum(axis=1) + genes.scale * genes.scale_freedom
    scale = (squares / (mixture.design.freedom + genes.scale_freedom)).astype(np.float32)[:, None, None]
    counting = np.maximum(1 / weights - (variances * shares**2).sum(axis=1, keepdims=True), 0)
    return values[:, :-1], shares[:, :-1], (scale * (variances * (1 - gains * shares) + counting))[:, :-1]
