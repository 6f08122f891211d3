"""The cohort's average sample against the reference. This sets each type's level, and shows the platform's effect."""

from typing import NamedTuple, Self

import numpy as np

from backdecon._core.types import Floats

from .profiles import Profiles
from .regression import Design, Samples, mismatch

PRIOR_WEIGHT = 30
"""The pull towards the reference's own composition. A type that is cut in pieces shares its part among them."""
GENES_PER_PRIOR_WEIGHT = 5
"""The pull is weaker for a small panel of genes, which it would otherwise overrule."""
FEW_CELLS = 20
"""A type of fewer cells is pulled less than its share: it is often a stray, and its profile is vague."""
_BARRIER = 0.02
_TOLERANCE = 1e-4
_MAX_ROUNDS = 40


class Average(NamedTuple):
    """The fit of the average sample."""

    design: Design
    """Its columns are the types, and last the background, which stands for whatever they lack."""
    amounts: Floats
    covariance: Floats
    """Of the types' log amounts."""
    mismatch: float
    """The variance of log expression between the platforms."""

    @classmethod
    def fit(cls, profiles: Profiles, say: Floats, average: Samples, abundance: Floats) -> Self:
        """Take the platform's effect on each gene as part of the error."""
        n_types, n_genes = profiles.mean.shape
        # The lower median over types is a gene's level in an ordinary cell, and no mixture of the types imitates it.
        ordinary = np.quantile(profiles.mean, 0.5, axis=0, method="lower")
        # Arrays, and tables that were cut to their expressed genes, show a little of every gene.
        floor = np.full(n_genes, np.median(ordinary))
        design = Design(np.column_stack([profiles.mean.T, ordinary, floor]), say)
        abundance = abundance**2 / (abundance + FEW_CELLS)
        weight = min(PRIOR_WEIGHT, n_genes / GENES_PER_PRIOR_WEIGHT)
        prior = np.r_[weight * abundance / abundance.sum() + _BARRIER, [weight / PRIOR_WEIGHT] * 2]

        amounts = np.full((1, len(prior)), (average.values + average.read).sum() / design.profiles.sum())
        for _ in range(_MAX_ROUNDS):
            expected = design.profiles @ amounts.T
            residuals = average.against(expected)
            from_cells = profiles.variance.T @ amounts[:, :n_types].T ** 2 / expected**2
            variance = mismatch(residuals.values, residuals.counting + from_cells * residuals.response**2)
            weights = residuals.weights(variance + from_cells)
            information = design.information(residuals.slope, weights)
            pull = weights * residuals.slope * residuals.values
            before, amounts = amounts, design.step(amounts, pull, information, prior)
            if np.abs(amounts - before).max() < _TOLERANCE * amounts.sum():
                break

        precision = information[0] * np.outer(amounts, amounts) + np.diag(prior)
        types, rest = np.split(amounts[0], [n_types])
        return cls(
            Design(np.column_stack([profiles.mean.T, design.profiles[:, n_types:] @ rest / rest.sum()]), say),
            np.r_[types, rest.sum()],
            np.linalg.inv(precision)[:n_types, :n_types],
            float(mismatch(residuals.values, residuals.counting)[0]),
        )
