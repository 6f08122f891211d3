"""The two comparisons that `robust` makes: of each sample with the reference, then with the other samples."""

from typing import NamedTuple, Self

import numpy as np

from backdecon._core.types import Floats

from .profiles import Profiles
from .regression import Samples, regress, student_weights

PRIOR_WEIGHT = 20
"""The pull towards equal shares, for all types together, so that splitting a type does not strengthen it."""
GENES_PER_PRIOR_WEIGHT = 5
"""The pull is weaker for a small panel of genes, which it would otherwise overrule."""
GENES_PER_SAMPLING_ERROR = 16
"""Genes err together, since the same cells give them all. So many count as one in the intervals."""
GENES_PER_PLATFORM_ERROR = 2.5
"""The same for the mismatch of platforms. Both are set so that the intervals cover mixtures of held-out cells."""
BARRIER = 0.2
"""The prior of the second stage, which only keeps amounts positive."""
LEAST_MISMATCH = 0.1**2
"""No bulk is taken to agree with its reference to better than a tenth."""
LEAST_SCATTER = 0.05**2
PRIOR_SAMPLES = 4
"""The weight, in samples, of the typical gene's scatter in the estimate of each gene's own."""
TILT_VARIANCE = 0.1**2
_MEDIAN_SQUARE = 0.55  # of a Student-t variable with four degrees of freedom


def mismatch(residual: Floats, known_variance: Floats) -> Floats:
    """Return each sample's variance between the platforms: what counting bulk and cells does not account for."""
    excess = np.median(residual**2, axis=0) / _MEDIAN_SQUARE - np.median(known_variance, axis=0)
    return np.maximum(excess, LEAST_MISMATCH)


def against_reference(profiles: Profiles, samples: Samples) -> tuple[Floats, Floats]:
    """Fit each sample alone, with the platform's effect on each gene as part of the error.

    Returns the amounts, and the precision of their logarithms.
    """

    def compare(amounts: Floats, expected: Floats) -> tuple[Floats, Floats]:
        from_cells = profiles.variance @ amounts.T**2 / (expected + samples.read) ** 2
        return samples.residual(expected), samples.counting_variance(expected) + from_cells

    def errors(amounts: Floats, expected: Floats) -> tuple[Floats, Floats]:
        residual, known = compare(amounts, expected)
        return residual, student_weights(residual, known + mismatch(residual, known))

    n_genes, n_columns = profiles.mean.shape
    prior = min(PRIOR_WEIGHT, n_genes / GENES_PER_PRIOR_WEIGHT) / (n_columns - 1)
    level = (samples.values + samples.read).sum(axis=0) / profiles.mean.sum()
    start = np.repeat(level[:, None], n_columns, axis=1)
    amounts, precision = regress(profiles.mean, samples, errors, prior, start)
    residual, known = compare(amounts, profiles.mean @ amounts.T)
    sampling, platform = np.median(known, axis=0), mismatch(residual, known)
    together = (GENES_PER_SAMPLING_ERROR * sampling + GENES_PER_PLATFORM_ERROR * platform) / (sampling + platform)
    return amounts, precision / together[:, None, None]


class Cohort(NamedTuple):
    """What the samples show about each gene when they are taken together. All are columns of genes."""

    platform: Floats
    """The factor between the bulk's platform and the reference's."""
    scatter: Floats
    """The variance between samples that neither composition nor counting explains."""
    abundance: Floats
    """Standardised log expression."""

    @classmethod
    def learn(cls, profiles: Profiles, samples: Samples, amounts: Floats) -> Self:
        """Estimate from the residuals of two or more samples."""
        mixture, freedom = profiles.mean @ amounts.T, len(amounts) - 1
        spread = np.median(mismatch(samples.residual(mixture), samples.counting_variance(mixture)))
        effect, scatter = np.zeros((len(mixture), 1)), np.full((len(mixture), 1), spread)
        for _ in range(3):
            expected = mixture * np.exp(effect)
            residual, counting = samples.residual(expected), samples.counting_variance(expected)
            weights, slope = 1 / (scatter + counting), expected / (expected + samples.read)
            step = (_total(weights * slope * residual) - effect / spread) / (_total(weights * slope**2) + 1 / spread)
            effect = effect + step
            squares = (residual - slope * step) ** 2 * len(amounts) / freedom - counting
            own = np.maximum(_total(weights**2 * squares) / _total(weights**2), 0)
            scatter = (freedom * own + PRIOR_SAMPLES * max(np.median(own), LEAST_SCATTER)) / (freedom + PRIOR_SAMPLES)
        abundance = np.log((expected + samples.read).mean(axis=1, keepdims=True))
        return cls(np.exp(effect), scatter, (abundance - abundance.mean()) / (abundance.std() or 1))


def _total(values: Floats) -> Floats:
    return values.sum(axis=1, keepdims=True)


def against_cohort(profiles: Profiles, cohort: Cohort, samples: Samples, start: Floats) -> Floats:
    """Fit again on the bulk's own platform, trusting the genes that follow composition from sample to sample."""

    def errors(_: Floats, expected: Floats) -> tuple[Floats, Floats]:
        residual = samples.residual(expected)
        weights = student_weights(residual, cohort.scatter + samples.counting_variance(expected))
        # Libraries differ in how they favour abundant genes over faint ones, which is no change of composition.
        tilt = cohort.abundance.T @ (weights * residual) / (cohort.abundance.T**2 @ weights + 1 / TILT_VARIANCE)
        return residual - cohort.abundance * tilt, weights

    return regress(profiles.mean * cohort.platform, samples, errors, BARRIER, start)[0]
