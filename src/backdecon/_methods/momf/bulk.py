"""MOMF's likelihood of the bulk, with the residual term that the paper leaves unspecified estimated from the data.

A value per million has the mean ``μ = platform * (profiles @ fractions)`` and the variance ``(μ + μ²/KNEE) / weight``:
Poisson noise for faint genes and gamma noise for strong ones. For counts this is a negative binomial likelihood. As
its scale is estimated and not read off the counts, it serves equally for TPM and for microarray intensities.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import reduce
from operator import iadd
from typing import Self, TypeVar

import numpy as np

from backdecon._core.messages import progress
from backdecon._core.types import MILLION, Floats
from backdecon._matrix.bulk import Matrix, dense
from backdecon._solvers.batches import each_batch
from backdecon._solvers.gram import WeightedGram
from backdecon._solvers.nnls import nnls

T = TypeVar("T")

KNEE = MILLION / 1_000
"""No gene, however strong, carries more information than a thousandth of the reads would under Poisson noise."""
_SAMPLES_PER_BATCH = 50
_START_STEPS = 8
_STEP_LENGTH = 0.9
_RIDGE = 1e-5  # outweighs the rounding errors of single precision
_FLOOR = 1e-12


@dataclass(frozen=True)
class BulkModel:
    """The bulk and its noise. Profiles are genes x types, and fractions types x samples.

    Every step goes through the samples in batches, so that only `values` has the size of the cohort.
    """

    values: Matrix
    """Samples x genes, per million, float32."""
    platform: Floats
    """Genes x 1: the factor by which the bulk's protocol sees a gene more than the cells' does."""
    weights: Floats
    """Per sample, the number of Poisson reads that it is worth, in millions."""

    @classmethod
    def estimate(cls, values: Matrix, panel: Floats, variance: Floats) -> tuple[Self, Floats]:
        """Fit the bulk to a fixed panel, and return the noise that the residuals show, with the fractions."""
        n_samples = values.shape[0]
        model = cls(values, np.ones((len(panel), 1)), np.ones(n_samples))
        fractions = np.full((panel.shape[1], n_samples), 1 / panel.shape[1])
        for step in progress(range(_START_STEPS), "Fitting the panel"):
            if step in (0, 1, 3):
                curvature = model.curvature(panel, fractions)
            fractions = model.scoring_step(panel, fractions, curvature)
        average = values.mean(axis=0, dtype=float)
        platform, spread = _platform(average, panel, variance, fractions.mean(axis=1))
        model = replace(model, platform=platform)
        # The second pass keeps the noise of shallow samples out of the residuals of deep ones.
        for _ in range(2):
            model = replace(model, weights=1 / np.maximum(model._dispersion(panel, fractions, average), 1))
        # Samples that share an error are not independent witnesses: divide by the design effect of a cluster.
        return replace(model, weights=model.weights / (1 + spread * n_samples)), fractions

    def curvature(self, profiles: Floats, fractions: Floats) -> Floats:
        """Return each sample's expected information about its fractions. It is costly, and changes slowly."""
        gram = WeightedGram(self.platform * profiles, np.float32)
        ridge = 1 + _RIDGE * np.eye(len(fractions), dtype=np.float32)

        def information(_: slice, __: Floats, means: Floats) -> Floats:
            return gram(1 / _variance(means).T).astype(np.float32) * ridge

        return np.concatenate(list(self._map(information, self._design(profiles), fractions)))

    def scoring_step(self, profiles: Floats, fractions: Floats, curvature: Floats) -> Floats:
        """Move the fractions most of the way of a Fisher scoring step, which is fast but may go downhill."""
        design = self._design(profiles)

        def solve(batch: slice, values: Floats, means: Floats) -> Floats:
            gram, start = curvature[batch].astype(float), fractions[:, batch].T
            slope = (values - means) / _variance(means) @ design
            return nnls(gram, slope + np.vecdot(gram, start[:, None]), start)

        target = np.concatenate(list(self._map(solve, design, fractions))).T
        return np.maximum(fractions + _STEP_LENGTH * (target - fractions), _FLOOR)

    def em_step(self, profiles: Floats, fractions: Floats) -> Floats:
        """Move the fractions by a multiplicative step, which never goes downhill."""
        design = self._design(profiles)

        def factors(_: slice, values: Floats, means: Floats) -> Floats:
            ratio, damping = _ratios(values, means)
            return (ratio @ design) / (damping @ design)

        return np.maximum(fractions * np.concatenate(list(self._map(factors, design, fractions))).T, _FLOOR)

    def statistics(self, profiles: Floats, fractions: Floats) -> tuple[Floats, Floats, float]:
        """Return the reads expected from each gene and type, their exposure, and the log-likelihood."""
        design, weighted = self._design(profiles), (fractions * self.weights).T.astype(np.float32)

        def sums(batch: slice, values: Floats, means: Floats) -> tuple[Floats, Floats, float]:
            ratio, damping = _ratios(values, means)
            terms = (values + KNEE) * np.log(damping)
            terms -= values * np.log(ratio + _FLOOR)
            log_likelihood = terms.sum(axis=1, dtype=float) @ self.weights[batch]
            return ratio.T @ weighted[batch], damping.T @ weighted[batch], log_likelihood

        ratio, damping, log_likelihood = reduce(lambda a, b: tuple(map(iadd, a, b)), self._map(sums, design, fractions))
        return design * ratio, self.platform.astype(np.float32) * damping, log_likelihood

    def _dispersion(self, panel: Floats, fractions: Floats, average: Floats) -> Floats:
        """Return each sample's Pearson dispersion.

        Residuals are taken around the best profiles for these fractions, so that errors of the panel do not pass for
        noise. Those around the panel add one sample's worth, which is all there is unless samples outnumber types.
        """
        share, roots = 1 / len(self.weights), np.sqrt(self.weights)
        inverse = np.linalg.pinv(fractions * roots, rtol=1e-6) * roots[:, None]
        best = inverse.T.astype(np.float32) @ self.values

        def mean_square(batch: slice, values: Floats, means: Floats) -> Floats:
            refitted = fractions[:, batch].T.astype(np.float32) @ best
            squares = (values - refitted) ** 2 + share * (values - means) ** 2
            # The gene's mean keeps the variance from vanishing where a fit does.
            return (squares / _variance(0.9 * np.maximum(refitted, means) + 0.1 * average)).mean(axis=1)

        freedom = 1 - np.einsum("nk,kn->n", inverse, fractions) + share
        return np.concatenate(list(self._map(mean_square, self._design(panel), fractions))) / freedom

    def _design(self, profiles: Floats) -> Floats:
        return np.multiply(self.platform, profiles, dtype=np.float32)

    def _map(self, function: Callable[[slice, Floats, Floats], T], design: Floats, fractions: Floats) -> Iterable[T]:
        """Apply a function to each batch of samples, with their values and their μ."""

        def apply(batch: slice) -> T:
            return function(batch, dense(self.values[batch]), fractions[:, batch].T.astype(np.float32) @ design.T)

        return each_batch(apply, len(self.weights), _SAMPLES_PER_BATCH, "Samples")


def _ratios(values: Floats, means: Floats) -> tuple[Floats, Floats]:
    return values / means, (values + KNEE) / (means + KNEE)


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
