"""bMIND's expression per cell type and sample, in closed form.

For each gene, on the log scale, a sample is x = fᵀ(μ + b) with fractions f, type means μ ~ N(m, I/2), its own
deviations b ~ N(0, Σ), and Σ inverse-Wishart about V₀. The original samples this model, with a noise term that drifts
to zero. Without that term, μ and b are Gaussian given Σ, and Σ is refined from their moments.
"""

import numpy as np

from backdecon._core.types import MILLION, Floats
from backdecon._reference.reference import Pools, Reference
from backdecon._solvers.batches import map_batches
from backdecon._solvers.gram import WeightedGram

from .imputation import Imputed

_MEAN_PRECISION = 2.0
_DEGREES_OF_FREEDOM = 50
_PASSES = 30
_LEAST_VARIANCE = 1e-4  # so that a constant gene has a posterior
_LEAST_SHRINKAGE = 0.01  # so that a type may vary in a gene that no donor's cells express
_BATCH_ENTRIES = 2**17


def bmind_expression(
    logged: Floats, fractions: Floats, reference: Reference | None = None, donors: Pools | None = None
) -> Imputed:
    """Split log2(CPM + 1), genes x samples, among the types. The prior is from `reference`, or else from the bulk."""
    (n_samples, k), n_genes = fractions.shape, len(logged)
    mean, sd = np.empty((2, n_samples, k, n_genes), dtype=np.float32)
    gram = WeightedGram(fractions)

    def solve(genes: slice) -> None:
        prior = _bulk_prior(logged[genes], fractions)
        if reference is not None:
            pools = donors and donors._replace(counts=donors.counts[genes])
            prior = cell_prior(reference.select(np.arange(n_genes)[genes]), pools, prior[1])
        posterior = _posterior(logged[genes], fractions, gram, *prior)
        mean[:, :, genes], sd[:, :, genes] = (values.transpose(1, 2, 0) for values in posterior)

    map_batches(solve, n_genes, max(1, _BATCH_ENTRIES // (k * max(n_samples, k))), "bmind")
    return Imputed(mean, sd)


def _bulk_prior(logged: Floats, fractions: Floats) -> tuple[Floats, Floats]:
    n_samples, k = fractions.shape
    variance = np.maximum(logged.var(axis=1, ddof=min(1, n_samples - 1)), _LEAST_VARIANCE)
    by_type = variance / (fractions.mean(axis=0) ** 2).sum()
    return logged.mean(axis=1, keepdims=True).repeat(k, axis=1), by_type[:, None, None] * np.eye(k)


def cell_prior(reference: Reference, donors: Pools | None, fallback: Floats) -> tuple[Floats, Floats]:
    """Return the types' means, genes x types, and their covariance over donors, genes x types x types.

    K types need K + 1 donors for a covariance of full rank. The diagonal `fallback` stands in for missing ones.
    """
    mean = _logged(reference.counts, reference.totals)
    return mean, fallback if donors is None else _donor_covariance(donors, fallback)


def _donor_covariance(donors: Pools, fallback: Floats) -> Floats:
    n_genes, k, _ = fallback.shape
    logged, membership = _logged(donors.counts, donors.totals), np.eye(k)[donors.type]
    n_donors = membership.sum(axis=0)
    shrinkage = np.clip(1 - (n_donors - 1) / k, _LEAST_SHRINKAGE, 1)
    # A donor who lacks a type counts as typical in it, which keeps the covariance positive semi-definite.
    deviations = np.zeros((n_genes, k, donors.member.max(initial=0) + 1))
    deviations[:, donors.type, donors.member] = logged - (logged @ membership / np.maximum(n_donors, 1))[:, donors.type]
    deviations *= np.sqrt((1 - shrinkage) / np.maximum(n_donors - 1, 1))[:, None]
    return deviations @ deviations.mT + shrinkage * fallback


def _logged(counts: Floats, totals: Floats) -> Floats:
    return np.log2(counts * (MILLION / totals) + 1)


def _posterior(
    logged: Floats, fractions: Floats, gram: WeightedGram, prior_mean: Floats, prior_covariance: Floats
) -> tuple[Floats, Floats]:
    """Return means and standard deviations, genes x samples x types."""
    n_samples, k = fractions.shape
    # An inverse-Wishart distribution has a mean only if its degrees of freedom exceed K + 1.
    freedom = max(_DEGREES_OF_FREEDOM, 2 * (k + 1))
    sigma = prior_covariance
    for remaining in range(_PASSES, -1, -1):
        sigma_f = fractions @ sigma
        precision = 1 / np.einsum("gnk,nk->gn", sigma_f, fractions)
        mu_covariance = np.linalg.inv(gram(precision.T) + _MEAN_PRECISION * np.eye(k))
        evidence = _MEAN_PRECISION * prior_mean + (precision * logged) @ fractions
        mu = np.einsum("gkl,gl->gk", mu_covariance, evidence)
        residual = logged - mu @ fractions.T
        mu_covariance_f = fractions @ mu_covariance
        # The variance of the mixed mean, less that of the sample about it.
        surplus = np.einsum("gnk,nk->gn", mu_covariance_f, fractions) - 1 / precision
        if remaining:
            scatter = n_samples * sigma + sigma @ gram(((residual**2 + surplus) * precision**2).T) @ sigma
            sigma = (freedom * prior_covariance + (scatter + scatter.mT) / 2) / (freedom + n_samples - k - 1)

    gain = sigma_f * precision[:, :, None]
    variance = (sigma + mu_covariance).diagonal(axis1=1, axis2=2)[:, None]
    variance = variance + gain * (gain * surplus[:, :, None] - 2 * mu_covariance_f)
    return mu[:, None] + gain * residual[:, :, None], np.sqrt(np.maximum(variance, 0))
