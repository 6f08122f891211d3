"""MOMF's likelihood of the bulk, with the residual term that the paper leaves unspecified estimated from the data.

A value per million has the mean ``μ = platform * (profiles @ fractions)`` and the variance ``(μ + μ²/KNEE) / weight``:
Poisson noise for faint genes and gamma noise for strong ones. For counts this is a negative binomial likelihood. As
its scale is estimated and not read off the counts, it serves equally for TPM and for microarray intensities.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from backdecon._solvers.gram import WeightedGram
from backdecon._solvers.nnls import nnls
from backdecon._types import MILLION, Floats

KNEE = MILLION / 1_000
"""No gene, however strong, carries more information than a thousandth of the reads would under Poisson noise."""
_START_STEPS = 10
_STEP_LENGTH = 0.9
_FLOOR = 1e-12


@dataclass(frozen=True)
class BulkModel:
    """The bulk and its noise. Profiles are genes x types, and fractions types x samples."""

    values: Floats
    """Genes x samples, per million, float32."""
    platform: Floats
    """Genes x 1: the factor by which the bulk's protocol sees a gene more than the cells' does."""
    weights: Floats
    """Per sample, the number of Poisson reads that it is worth, in millions."""

    @classmethod
    def estimate(cls, bulk: Floats, panel: Floats, variance: Floats) -> tuple[Self, Floats]:
        """Fit the bulk to a fixed panel, and return the noise that the residuals show, with the fractions."""
        model = cls(bulk.astype(np.float32), np.ones((len(bulk), 1)), np.ones(bulk.shape[1]))
        fractions = np.full((panel.shape[1], bulk.shape[1]), 1 / panel.shape[1])
        for _ in range(_START_STEPS):
            fractions = model.scoring_step(panel, fractions)
        platform, spread = _platform(bulk.mean(axis=1), panel, variance, fractions.mean(axis=1))
        model = replace(model, platform=platform)
        # Samples that share an error are not independent witnesses: divide by the design effect of a cluster.
        weights = _weights(model.values, model.means(panel, fractions), fractions) / (1 + spread * bulk.shape[1])
        return replace(model, weights=weights), fractions

    def means(self, profiles: Floats, fractions: Floats) -> Floats:
        """Return μ."""
        return (self.platform * profiles).astype(np.float32) @ fractions.astype(np.float32)

    def scoring_step(self, profiles: Floats, fractions: Floats) -> Floats:
        """Move the fractions most of the way of a Fisher scoring step, which is fast but may go downhill."""
        design, precision = self.platform * profiles, 1 / _variance(self.means(profiles, fractions))
        target = nnls(WeightedGram(design)(precision), (precision * self.values).T @ design, fractions.T).T
        return np.maximum(fractions + _STEP_LENGTH * (target - fractions), _FLOOR)

    def em_step(self, profiles: Floats, fractions: Floats) -> Floats:
        """Move the fractions by a multiplicative step, which never goes downhill."""
        design, (ratio, damping) = self.platform * profiles, self._ratios(profiles, fractions)
        return np.maximum(fractions * (design.T @ ratio) / (design.T @ damping), _FLOOR)

    def statistics(self, profiles: Floats, fractions: Floats) -> tuple[Floats, Floats, float]:
        """Return the reads expected from each gene and type, their exposure, and the log-likelihood."""
        ratio, damping = self._ratios(profiles, fractions)
        weighted = (fractions * self.weights).T.astype(np.float32)
        expected, exposure = self.platform * profiles * (ratio @ weighted), self.platform * (damping @ weighted)
        terms = (self.values + KNEE) * np.log(damping)
        terms -= self.values * np.log(ratio + _FLOOR)
        return expected, exposure, terms.sum(axis=0, dtype=float) @ self.weights

    def _ratios(self, profiles: Floats, fractions: Floats) -> tuple[Floats, Floats]:
        means = self.means(profiles, fractions)
        return self.values / means, (self.values + KNEE) / (means + KNEE)


def _variance(means: Floats) -> Floats:
    return means * (1 + means / KNEE)


def _platform(bulk: Floats, panel: Floats, variance: Floats, fractions: Floats) -> tuple[Floats, float]:
    """Return the part of the mean sample's misfit that the panel's uncertainty does not explain, and its log-variance.

    All samples share this misfit. Left in, it would be counted once for each, and one type's profile would be
    rewritten into the whole tissue's.
    """
    fitted = panel @ fractions
    uncertainty = variance @ fractions**2 / fitted**2
    misfit = np.log((bulk / fitted + uncertainty) / (1 + uncertainty))
    # Genes known to within a third count alike; less certain ones fade out.
    trust = (uncertainty + 0.1) ** -2
    spread = max(np.average((misfit - np.average(misfit, weights=trust)) ** 2 - uncertainty, weights=trust), 0)
    return np.exp(misfit * spread / (spread + uncertainty))[:, None], spread


def _weights(bulk: Floats, means: Floats, fractions: Floats) -> Floats:
    """Return the inverse of each sample's Pearson dispersion, at most one.

    Residuals are taken around the best profiles for these fractions, so that errors of the panel do not pass for noise.
    Those around the panel add one sample's worth, which is all there is unless samples outnumber types.
    """
    share = 1 / bulk.shape[1]
    weights = np.ones(bulk.shape[1])
    # The second pass keeps the noise of shallow samples out of the residuals of deep ones.
    for _ in range(2):
        inverse = np.linalg.pinv(fractions * np.sqrt(weights), rtol=1e-6) * np.sqrt(weights)[:, None]
        refitted = (bulk @ inverse.astype(np.float32)) @ fractions.astype(np.float32)
        squares = (bulk - refitted) ** 2 + share * (bulk - means) ** 2
        # The gene's mean keeps the variance from vanishing where a fit does.
        variance = _variance(0.9 * np.maximum(refitted, means) + 0.1 * bulk.mean(axis=1, keepdims=True))
        freedom = 1 - np.einsum("nk,kn->n", inverse, fractions) + share
        weights = 1 / np.maximum((squares / variance).mean(axis=0, dtype=float) / freedom, 1)
    return weights
