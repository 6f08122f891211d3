"""Regression of log expression on the log of a mixture, with Student-t errors and a Dirichlet prior."""

from typing import NamedTuple

import numpy as np

from backdecon._core.types import Floats, Ints
from backdecon._solvers.gram import WeightedGram

DEGREES_OF_FREEDOM = 4
"""Tails heavy enough that a gene which the mixture cannot explain loses its say."""
OFFSET = 4
"""Reads that are added before the logarithm. It makes that linear where counts are low, and the fit a Poisson one."""
LEAST_MISMATCH = 0.1**2
"""No bulk is taken to agree with its reference to better than a tenth."""
MANY_COLUMNS = 30
_MEDIAN_SQUARE = 0.55  # of a Student-t variable with four degrees of freedom
_LONGEST_STEP = 5


class Residuals(NamedTuple):
    """Samples against their expected values. Matrices are genes x samples."""

    values: Floats
    """Log observed less log expected."""
    slope: Floats
    """Of the log expected value, by the expected value."""
    counting: Floats
    """The variance from Poisson noise."""
    response: Floats
    """Of the log expected value, by a factor on it: near one, but for genes with few reads."""
    one_read: Floats
    """The square of what one read adds."""

    def weights(self, variance: Floats | float) -> Floats:
        """Return the weights at which least squares has the gradient of the Student-t likelihood.

        `variance` is that of log expression itself. A read or two is no outlier, however little was expected.
        """
        total = variance * self.response**2 + self.counting + 1e-12
        outlying = self.values**2 / (total + OFFSET * self.one_read)
        return (DEGREES_OF_FREEDOM + 1) / (total * (DEGREES_OF_FREEDOM + outlying))


class Samples(NamedTuple):
    """Bulk samples, per million."""

    values: Floats
    """Genes x samples."""
    read: Floats
    """The value of one read in each sample."""

    def select(self, genes: Ints | slice) -> "Samples":
        """Keep some genes."""
        return Samples(self.values[genes], self.read)

    def against(self, expected: Floats) -> Residuals:
        """Compare with expected values."""
        slope = 1 / (expected + OFFSET * self.read)
        response, one_read = expected * slope, self.read * slope
        counting = response * one_read
        # Noise lowers the mean of a logarithm by half its variance.
        values = np.log((self.values + OFFSET * self.read) * slope) + counting / 2
        return Residuals(values, slope, counting, response, one_read**2)


def mismatch(residuals: Floats, known_variance: Floats) -> Floats:
    """Return each sample's variance between the platforms: what counting bulk and cells does not account for."""
    excess = np.median(residuals**2, axis=0) / _MEDIAN_SQUARE - np.median(known_variance, axis=0)
    return np.maximum(excess, LEAST_MISMATCH)


class Design:
    """Profiles, genes x columns, in which samples are mixed, and the say that each gene has."""

    def __init__(self, profiles: Floats, say: Floats) -> None:
        self.profiles, self.say = profiles, say
        self._weighted = profiles * say[:, None]
        self._gram = WeightedGram(profiles * np.sqrt(say)[:, None], np.float32 if self.is_large else np.float64)

    @property
    def is_large(self) -> bool:
        """Whether the information costs far more than the rest of a step."""
        return self.profiles.shape[1] > MANY_COLUMNS

    def information(self, slope: Floats, weights: Floats) -> Floats:
        """Return the precision of the amounts, samples x columns x columns."""
        return self._gram(weights * slope**2)

    def step(self, amounts: Floats, pull: Floats, information: Floats, prior: Floats) -> Floats:
        """Move each sample's positive amounts, samples x columns, by one Gauss-Newton step.

        `pull` is the gradient by the expected values. The prior adds ``prior * log(share)`` for each column.
        """
        shares = amounts / amounts.sum(axis=1, keepdims=True)
        # Steps are relative to the amounts, which keeps the equations well scaled however rare a type is.
        gradient = amounts * (pull.T @ self._weighted) + prior - prior.sum() * shares
        curvature, diagonal = information * amounts[:, :, None] * amounts[:, None, :], np.arange(len(prior))
        # A type that the data push towards zero gets the curvature that lands it where the prior stops it.
        curvature[:, diagonal, diagonal] += prior + np.maximum(-gradient, 0)
        step = np.linalg.solve(curvature, gradient[..., None])[..., 0]
        return amounts * np.clip(1 + step, 1 / _LONGEST_STEP, _LONGEST_STEP)
