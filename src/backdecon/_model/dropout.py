"""Score sparse cells against tables that came from the bulk.

A bulk table has no spike at zero, and a rank among the cells is not a rank among the bulks. So each table is read
relative to the model's own mixture of types, and a gene's zeros are part random dropout and part its lowest values.
A table that is the same for all types then scores exactly like no model.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from backdecon._blocks import CellBlock, CellSource
from backdecon._types import Floats, GeneGroups, Ints

from .evidence import Explained
from .ranks import N_BINS, Edges, bin_edges, bins_of

DROPOUT_SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)
CELLS_FOR_DROPOUT = 5000
"""One choice among five needs no more cells than this."""
TINY = 1e-12


@dataclass(frozen=True)
class BinnedNonZeros:
    """`Evidence` whose probabilities differ by gene."""

    entries: sparse.csr_array
    """Cells x (genes x bins), with a one for each non-zero, binned among the gene's non-zeros."""
    zero_share: Floats
    groups: Ints
    uses_prior = True

    def take(self, cells: Ints) -> Self:
        """Keep these cells."""
        return replace(self, entries=self.entries[cells])

    def explain(self, table: Floats, prior: Floats) -> Explained:
        """Score each cell under each type of a table, with the share of dropout that suits the model best."""
        options = [
            entry_probabilities(table, prior.mean(axis=0), self.groups, self.zero_share, dropout)
            for dropout in DROPOUT_SHARES
        ]
        some = slice(None, None, max(1, len(prior) // CELLS_FOR_DROPOUT))
        entries, log_prior = self.entries[some], np.log(prior[some])
        best = np.argmax([logsumexp(_score(entries, option) + log_prior, axis=1).sum() for option in options])
        return Explained(_score(self.entries, options[best]), DROPOUT_SHARES[best])


def bin_non_zeros(cells: CellSource, groups: GeneGroups) -> BinnedNonZeros:
    """Rank and bin cells whose genes are those of the groups."""
    edges = bin_edges(cells, among_non_zeros=True)
    (blocks,) = cells.reduce(partial(_mark_bins, edges), "Binning cells")
    return BinnedNonZeros(sparse.vstack(blocks, format="csr"), edges.zero_share, groups.codes)


def entry_probabilities(table: Floats, shares: Floats, groups: Ints, zero_share: Floats, dropout: float) -> Floats:
    """Return genes x (1 + bins) x types: the probability of a zero, then of each bin of the non-zeros."""
    lost = dropout * zero_share
    lowest = (zero_share - lost) / np.maximum(1 - lost, TINY)
    cell_ranks = lowest[:, None] + (1 - lowest[:, None]) * np.linspace(0, 1, N_BINS + 1)
    cumulative = np.empty((*cell_ranks.shape, len(shares)))
    for group, by_type in enumerate(np.pad(table.cumsum(axis=2), ((0, 0), (0, 0), (1, 0)))):
        genes, mixture = groups == group, shares @ by_type
        cumulative[genes] = np.stack([np.interp(cell_ranks[genes], mixture, own) for own in by_type], axis=2)
    probabilities = (1 - lost)[:, None, None] * np.diff(cumulative, axis=1, prepend=0)
    probabilities[:, 0] += lost[:, None]
    return probabilities


def _score(entries: sparse.csr_array, probabilities: Floats) -> Floats:
    """Start from a cell of zeros, and correct for each non-zero."""
    logs = np.log(np.maximum(probabilities, TINY))
    return logs[:, 0].sum(axis=0) + entries @ (logs[:, 1:] - logs[:, :1]).reshape(-1, logs.shape[2])


def _mark_bins(edges: Edges, blocks: Iterable[CellBlock]) -> tuple[list[sparse.csr_array]]:
    marked = []
    for block in blocks:
        columns = block.counts.indices * N_BINS + bins_of(block, edges)
        shape = len(block.totals), len(edges.values) * N_BINS
        marked.append(sparse.csr_array((np.ones(len(columns), np.int8), columns, block.counts.indptr), shape))
    return (marked,)
