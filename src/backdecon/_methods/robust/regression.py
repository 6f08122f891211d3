"""Regression of log expression on the log of a mixture, with Student-t errors and a Dirichlet prior."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from backdecon._core.types import MILLION, Floats, Ints
from backdecon._methods.contract import Problem
from backdecon._solvers.gram import WeightedGram

DEGREES_OF_FREEDOM = 4
"""Tails heavy enough that a gene which the mixture cannot explain loses its say."""
SMALLEST_READ = 0.1
"""Per million. Below this, expression is stray reads and rounding, however deep the library."""
_TOLERANCE = 1e-4
_MAX_ROUNDS = 40
_LONGEST_STEP = 5


class Samples(NamedTuple):
    """Bulk samples, per million."""

    values: Floats
    """Genes x samples."""
    read: Floats
    """The value of one read in each sample."""

    @classmethod
    def of(cls, problem: Problem) -> Self:
        """Take a read's value from the depth, or else from a sample's smallest value next to zero."""
        bulk = problem.bulk
        if problem.depth is None:
            read = np.where(bulk.all(axis=0), 0, bulk.min(axis=0, where=bulk > 0, initial=np.inf))
        else:
            read = MILLION / problem.depth
        return cls(bulk, np.maximum(read, SMALLEST_READ))

    def select(self, genes: Ints) -> "Samples":
        """Keep some genes."""
        return Samples(self.values[genes], self.read)

    def take(self, samples: slice) -> "Samples":
        """Keep some samples."""
        return Samples(np.ascontiguousarray(self.values[:, samples]), self.read[samples])

    def residual(self, expected: Floats) -> Floats:
        """Return log(observed / expected), with one read added to both."""
        return np.log((self.values + self.read) / (expected + self.read))

    def counting_variance(self, expected: Floats) -> Floats:
        """Return the variance that Poisson noise gives `residual`."""
        return self.read * expected / (expected + self.read) ** 2


Errors = Callable[[Floats, Floats], tuple[Floats, Floats]]
"""Maps amounts (samples x types) and expected values (genes x samples) to residuals and their weights."""


def student_weights(residual: Floats, variance: Floats) -> Floats:
    """Return the weights at which least squares has the gradient of the Student-t likelihood."""
    return (DEGREES_OF_FREEDOM + 1) / (DEGREES_OF_FREEDOM * variance + residual**2)


def regress(design: Floats, samples: Samples, errors: Errors, prior: float, start: Floats) -> tuple[Floats, Floats]:
    """Find each sample's positive amounts of the design's columns, by Gauss-Newton steps.

    The prior adds ``prior * log(share)`` for each column. Returns the amounts, samples x types, and the precision of
    their logarithms, samples x types x types.
    """
    gram, identity = WeightedGram(design), np.eye(design.shape[1])
    amounts = start
    for _ in range(_MAX_ROUNDS):
        expected = design @ amounts.T
        residual, weights = errors(amounts, expected)
        slope = 1 / (expected + samples.read)
        shares = amounts / amounts.sum(axis=1, keepdims=True)
        # Steps are relative to the amounts, which keeps the equations well scaled however rare a type is.
        gradient = amounts * ((weights * slope * residual).T @ design) + prior * (1 - len(identity) * shares)
        information = gram(weights * slope**2) * amounts[:, :, None] * amounts[:, None, :]
        # A type that the data push towards zero gets the curvature that lands it where the prior stops it.
        curvature = information + identity * (prior + np.maximum(-gradient, 0))[:, None, :]
        step = np.linalg.solve(curvature, gradient[..., None])[..., 0]
        growth = np.clip(1 + step, 1 / _LONGEST_STEP, _LONGEST_STEP)
        amounts = amounts * growth
        if np.abs(shares * (growth - 1)).max() < _TOLERANCE:
            break
    return amounts, information + prior * identity
