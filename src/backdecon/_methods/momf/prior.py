"""What the cells say of MOMF's profiles, before the bulk is seen."""

from typing import NamedTuple, Self

import numpy as np

from backdecon._core.types import MILLION, Floats, Ints
from backdecon._reference.reference import Reference
from backdecon._reference.sampling import CellSample

_CELLS_PER_TYPE = 50
_SHARE_OF_CELLS = 0.25
_FLOOR = 1e-6


class Prior(NamedTuple):
    """A truncated normal distribution of the profiles, times the Poisson likelihood of the labelled cells.

    With each cell loaded on its own type, that likelihood depends on the pooled counts alone. These have set the panel
    already, so it gets the weight of only some of the cells. Matrices are genes x types, per million.
    """

    panel: Floats
    variance: Floats
    counts: Floats
    exposure: Floats
    """Each type's total in `counts` and in the genes left out, in millions."""

    @classmethod
    def of(cls, reference: Reference, copies: Floats | float = 1) -> Self:
        """Take the panel's standard error as σ: from counting noise, between cells or between donors, the largest.

        The bulk rewrites a profile as far as its σ allows, so a σ that is too small for one type alone moves the
        fractions. Cells that are there several times must therefore count once.
        """
        n_cells, one_count = reference.n_cells / copies, MILLION * copies / reference.totals
        panel = reference.counts * (MILLION / reference.totals)
        # A gene that was never seen in a type may yet be there, at up to one count or its level in the other types.
        unseen = one_count / (1 + one_count / panel.mean(axis=1, keepdims=True))
        variance = np.maximum((panel + unseen) * one_count, reference.variance / n_cells)
        if reference.donors is not None:
            variance = np.maximum(variance, reference.donors.variance_of_mean)
        exposure = np.minimum(_CELLS_PER_TYPE / n_cells, _SHARE_OF_CELLS) / one_count
        return cls(*(array.astype(np.float32) for array in (panel + unseen / 20, variance, panel * exposure, exposure)))

    def log_density(self, profiles: Floats) -> float:
        """Return it up to a constant."""
        change = profiles - self.panel
        terms = self.counts * np.log(profiles / self.panel) - change * (self.exposure + change / (2 * self.variance))
        return float(terms.sum(dtype=float))

    def mode(self, expected: Floats, exposure: Floats) -> Floats:
        """Maximise ``expected * log(w) - exposure * w`` plus the log-density."""
        half = (self.panel - (exposure + self.exposure) * self.variance) / 2
        product = (expected + self.counts) * self.variance
        far = np.abs(half) + np.sqrt(half**2 + product)
        # Of the two forms of the root, this takes the one that loses no digits.
        return np.maximum(np.where(half > 0, far, product / (far + _FLOOR**2)), _FLOOR)


def copies_per_cell(sample: CellSample, n_cells: Ints) -> Floats:
    """Estimate for each type how many of its cells equal a typical one, itself included, as after upsampling.

    The cells then tell as much as ``n_cells / copies`` distinct ones: Kish's effective sample size.
    """
    fingerprints = sample.counts @ np.random.default_rng(0).random(sample.counts.shape[1], np.float32)
    distinct, repeats = np.unique(
        np.column_stack([sample.type, fingerprints, sample.totals]), axis=0, return_counts=True
    )
    equal_pairs = np.bincount(distinct[:, 0].astype(int), repeats * (repeats - 1), len(n_cells))
    n_sampled = np.bincount(sample.type, minlength=len(n_cells))
    return 1 + (n_cells - 1) * equal_pairs / np.maximum(n_sampled * (n_sampled - 1), 1)
