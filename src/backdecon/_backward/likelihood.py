"""The likelihood of cells under one table, for any composition."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from backdecon._core.types import Floats, Ints

from .evidence import Explained

MAX_ROUNDS = 500
TOLERANCE = 1e-7
"""Per cell, on the log-likelihood that the best composition can still gain."""


class Marginal(NamedTuple):
    """Cells under one model."""

    per_cell: Floats
    """log P(cell | subtype)."""
    expected_cells: Floats
    """Subtypes x types: the sum of the posteriors."""
    assigned: Ints


class Likelihood:
    """P(cell | type) for cells that are sorted by subtype."""

    def __init__(self, explained: Explained, subtypes: Ints, n_subtypes: int) -> None:
        self.log_likelihood, self.dropout, self.contrast = explained
        self.subtypes = subtypes
        self._offset = self.log_likelihood.max(axis=1)
        # Relative to each cell's best type, so that nothing underflows that matters.
        self._relative = self.log_likelihood - self._offset[:, None]
        np.exp(np.maximum(self._relative, -300, out=self._relative), out=self._relative)
        self._by_subtype = np.split(self._relative, np.searchsorted(subtypes, np.arange(1, n_subtypes)))

    def marginal(self, composition: Floats) -> Marginal:
        """Sum over the types, given P(type | subtype)."""
        mixtures, expected, assigned = [], [], []
        for relative, shares in zip(self._by_subtype, composition, strict=True):
            mixtures.append(relative @ shares)
            expected.append(shares * ((1 / mixtures[-1]) @ relative))
            assigned.append((relative * shares).argmax(axis=1))
        return Marginal(self._offset + np.log(np.concatenate(mixtures)), np.array(expected), np.concatenate(assigned))

    def joint(self, composition: Floats, types: Ints) -> float:
        """Return the log-likelihood of the cells together with their known types."""
        own = np.take_along_axis(self.log_likelihood, types[:, None], axis=1)
        return float(own.sum() + np.log(composition[self.subtypes, types]).sum())

    @cached_property
    def best_total(self) -> float:
        """The log-likelihood under the best composition of each subtype."""
        fitted = np.array([_fit_shares(relative) for relative in self._by_subtype])
        return float(self.marginal(fitted).per_cell.sum())

    @cached_property
    def pooled(self) -> Floats:
        """The best composition that is the same for all subtypes."""
        return np.tile(_fit_shares(self._relative), (len(self._by_subtype), 1))


def _fit_shares(relative: Floats) -> Floats:
    """Maximise the likelihood over the shares of the types, by EM."""
    shares = np.full(relative.shape[1], 1 / relative.shape[1])
    for _ in range(MAX_ROUNDS if len(relative) else 0):
        factor = (1 / (relative @ shares)) @ relative / len(relative)
        shares = np.maximum(shares * factor, 1e-100)
        # The likelihood is concave, so its gradient bounds what is left to gain.
        if factor.max() - 1 < TOLERANCE:
            break
    return shares
