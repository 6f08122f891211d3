"""A paired bootstrap of the scores, over donors or cells and over bulk samples. Nothing is refitted.

It is the Bayesian bootstrap: each replicate gives every unit a random weight, which all models share.
"""

from typing import Literal

import numpy as np

from backdecon._core.types import Floats, Ints

from .likelihood import Marginal
from .tables import floored

N_REPLICATES = 1000
MIN_DONORS = 3
BATCHES_PER_SUBTYPE = 100


class Bootstrap:
    """The weights of all replicates."""

    def __init__(self, subtypes: Ints, donors: Ints | None, sample_subtypes: Ints, rng: np.random.Generator) -> None:
        n_subtypes = sample_subtypes.max() + 1
        self.resampled: Literal["cells", "donors"] = "donors"
        if donors is None or not _has_enough_donors(subtypes, donors):
            # Random batches of cells vary as the cells do, and cost the same for any number of them.
            self.resampled = "cells"
            order = rng.permutation(len(subtypes))
            order = order[np.argsort(subtypes[order], kind="stable")]
            donors = np.empty(len(subtypes), int)
            donors[order] = subtypes[order] * BATCHES_PER_SUBTYPE + np.arange(len(order)) % BATCHES_PER_SUBTYPE

        # A unit is a donor's cells of one subtype. A donor has one weight, in whichever subtypes it occurs.
        units, self._units, sizes = np.unique(donors * n_subtypes + subtypes, return_inverse=True, return_counts=True)
        unit_donors, unit_subtypes = np.divmod(units, n_subtypes)
        distinct, unit_donors = np.unique(unit_donors, return_inverse=True)
        weights = rng.standard_exponential((N_REPLICATES, len(distinct)))[:, unit_donors]
        self._unit_changes = np.empty_like(weights)
        for subtype in np.unique(unit_subtypes):
            own = unit_subtypes == subtype
            scale = sizes[own].sum() / (weights[:, own] @ sizes[own])
            self._unit_changes[:, own] = (weights[:, own] * scale[:, None] - 1) * _widening(own.sum())

        self._samples = [np.flatnonzero(sample_subtypes == subtype) for subtype in range(n_subtypes)]
        self._sample_weights = [rng.standard_exponential((N_REPLICATES, len(own))) for own in self._samples]

    def deviations(self, marginal: Marginal, fractions: Floats | None) -> Floats:
        """Return how far each replicate's log-likelihood lies from the observed one."""
        deviations = self._unit_changes @ np.bincount(self._units, marginal.per_cell)
        if fractions is not None:
            # To first order, a new composition changes the score through the expected number of cells of each type.
            for own, weights, expected in zip(
                self._samples, self._sample_weights, marginal.expected_cells, strict=True
            ):
                deviations += np.log(floored(weights @ np.nan_to_num(fractions[own]))) @ expected * _widening(len(own))
        return deviations - deviations.mean()


def _has_enough_donors(subtypes: Ints, donors: Ints) -> bool:
    pairs = np.unique(subtypes.astype(int) * (donors.max() + 1) + donors)
    return bool(donors.min() >= 0 and np.unique(pairs // (donors.max() + 1), return_counts=True)[1].min() >= MIN_DONORS)


def _widening(n_units: int) -> float:
    """Undo the factor (n - 1) / (n + 1) by which this bootstrap understates a variance."""
    return float(np.sqrt((n_units + 1) / max(n_units - 1, 1)))
