"""Each sample against the others, on the bulk's own platform, trusting the genes that follow composition."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from backdecon._core.fractions import normalised
from backdecon._core.types import Floats
from backdecon._solvers.batches import map_batches

from .average import Average
from .regression import Design, Residuals, Samples

ROUNDS = 15
"""Of learning. Each lets the cohort correct the average's fit a little more; very many would fit its noise."""
PLATFORM_VARIANCE = 2**2
"""Wide, so that it only holds a gene that hardly any sample shows."""
PRIOR_SAMPLES = 25
"""The weight, in samples, of the typical gene's scatter in the estimate of each gene's own."""
LEAST_SCATTER = 0.05**2
TILT_VARIANCE = 0.1**2
MOST_CONCENTRATION = 30
"""Samples are pulled towards the average as far as they resemble each other, but no harder than this."""
GENES_PER_PROGRAMME = 25
"""Genes rise and fall together between people, so in the intervals so many count as one."""
BARRIER = 0.01
SAMPLES_PER_BATCH = 64
_STEPS = 4
_SETTLED = 0.004  # the share of a sample that one round moves between the types
_RENEWAL = 3  # with many types, the information serves so many steps; five can be unstable
MOMENTUM = 0.8
"""Genes and samples are fitted in turn, which creeps. So the genes' factors keep this much of their last move."""


@dataclass
class Cohort:
    """What the samples show when they are taken together. Arrays of genes are columns."""

    design: Design
    average: Floats
    """The amounts of the design's columns."""
    platform: Floats
    """The log factor between the bulk's platform and the reference's."""
    scatter: Floats
    """The variance between samples that neither composition nor counting explains."""
    abundance: Floats
    """Standardised log expression."""
    prior: Floats
    drift: Floats | float = 0
    """The last move of `platform`."""

    @classmethod
    def learn(cls, fit: Average, average: Samples, samples: Samples) -> tuple[Self, Floats]:
        """Improve the genes' factors and the samples' amounts in turn. Returns the amounts too."""
        level, mixture = average.values + average.read, fit.design.profiles @ fit.amounts[:, None]
        platform, abundance = np.log(level / (mixture + average.read)), np.log(level)
        spread = np.mean(np.log((samples.values + samples.read) / (average.values + samples.read)) ** 2)
        cohort = cls(
            fit.design,
            fit.amounts,
            platform,
            np.full_like(platform, spread + LEAST_SCATTER),
            (abundance - abundance.mean()) / (abundance.std() or 1),
            np.full(len(fit.amounts), BARRIER),
        )
        amounts = np.tile(fit.amounts, (len(samples.read), 1))
        information: dict[int, Floats] = {}

        def improved(amounts: Floats, *, learns: bool = False, renews: bool = True) -> Floats:
            cohort._pull_towards_average(amounts)
            residuals = cohort._residuals(samples, amounts)
            if renews or not fit.design.is_large:
                information.clear()
            return cohort._step(amounts, cohort._learn_genes(residuals) if learns else residuals, information)

        for _ in range(_STEPS):
            amounts = improved(amounts)
        settled = _SETTLED * max(1, len(fit.amounts) / 15)  # each further type adds a little unrest
        for done in range(ROUNDS):
            before, amounts = amounts, improved(amounts, learns=True, renews=done % _RENEWAL == 0)
            if np.abs(normalised(amounts) - normalised(before)).sum(axis=1).mean() < settled:
                break
        else:
            for done in range(ROUNDS, ROUNDS + _STEPS):
                amounts = improved(amounts, renews=done % _RENEWAL == 0)
        cohort.average = amounts.mean(axis=0)
        return cohort, amounts

    def amounts(self, samples: Samples) -> Floats:
        """Fit samples that it has not learned from. A fixed number of steps keeps each free of its batch."""
        amounts = np.tile(self.average, (len(samples.read), 1))
        for _ in range(2 * _STEPS):
            amounts = self._step(amounts, self._residuals(samples, amounts), {})
        return amounts

    def noise(self, reads: Floats) -> tuple[Floats, Floats]:
        """Return the covariance of the amounts in a sample of the median depth, and each sample's multiple of it."""
        amounts, depths = self.average[None], np.geomspace(reads.min(), reads.max(), 9)
        depths = np.r_[np.median(reads), depths]
        expected = np.exp(self.platform) * (self.design.profiles @ amounts.T)
        residuals = self._residuals(Samples(expected, depths), amounts)
        weights = residuals.weights(GENES_PER_PROGRAMME * self.scatter)
        precision = self.design.information(residuals.slope, weights) + np.diag((self.prior + 1) / self.average**2)
        covariance = np.linalg.inv(precision)[:, :-1, :-1]
        sizes = np.trace(covariance, axis1=1, axis2=2)
        return covariance[0], np.interp(np.log(reads), np.log(depths[1:]), sizes[1:] / sizes[0])

    def _residuals(self, samples: Samples, amounts: Floats) -> Residuals:
        factor = np.exp(self.platform)
        residuals = samples.against((self.design.profiles * factor) @ amounts.T)
        return residuals._replace(slope=residuals.slope * factor)

    def _step(self, amounts: Floats, residuals: Residuals, information: dict[int, Floats]) -> Floats:
        """Move all samples. Each batch's `information` is kept under its first sample, since it changes slowly."""

        def step(batch: slice) -> Floats:
            own = Residuals(*(values[:, batch] for values in residuals))
            weights, tilted = own.weights(self.scatter), self.abundance * own.response
            # Libraries differ in how they favour abundant genes over faint ones, which is no change of composition.
            weighted = weights * tilted
            tilt = _sums(weighted, own.values, "s") / (_sums(weighted, tilted, "s") + 1 / TILT_VARIANCE)
            if batch.start not in information:
                information[batch.start] = self.design.information(own.slope, weights)
            pull = weights * own.slope * (own.values - tilted * tilt)
            return self.design.step(amounts[batch], pull, information[batch.start], self.prior)

        return np.concatenate(map_batches(step, len(amounts), SAMPLES_PER_BATCH, "robust"))

    def _learn_genes(self, residuals: Residuals) -> Residuals:
        """Update each gene's factor and scatter, and return what is left of the residuals."""
        response, n_samples = residuals.response, residuals.values.shape[1]
        weights = response / (self.scatter * response**2 + residuals.counting + 1e-12)
        pull = _sums(weights, residuals.values, "g") - self.platform / PLATFORM_VARIANCE
        step = np.clip(pull / (_sums(weights, response, "g") + 1 / PLATFORM_VARIANCE), -1, 1)
        left = residuals.values - response * step
        carried = MOMENTUM * self.drift
        self.drift = step + carried
        excess = left**2 * (n_samples / max(n_samples - 1, 1)) - residuals.counting
        weights = weights**2
        own = np.maximum(_sums(weights, excess, "g") / (_sums(weights, response**2, "g") + 1e-12), 0)
        typical = max(np.median(own), LEAST_SCATTER)
        self.platform = self.platform + self.drift
        self.scatter = ((n_samples - 1) * own + PRIOR_SAMPLES * typical) / (n_samples - 1 + PRIOR_SAMPLES)
        return residuals._replace(values=left - response * carried)

    def _pull_towards_average(self, amounts: Floats) -> None:
        """Set the prior to a Dirichlet distribution about the average's fit, with the samples' variance."""
        shares = normalised(amounts)
        mean, variance = shares.mean(axis=0), shares.var(axis=0).sum()
        concentration = np.clip((1 - mean @ mean) / (variance + 1e-12) - 1, 0, MOST_CONCENTRATION)
        self.prior = BARRIER + concentration * normalised(self.average)


def _sums(left: Floats, right: Floats, kept: str) -> Floats:
    """Sum the products for each gene ("g"), as a column, or for each sample ("s")."""
    sums = np.einsum(f"gs,gs->{kept}", left, right)
    return sums[:, None] if kept == "g" else sums
