"""Score sparse cells against tables that came from the bulk.

A bulk table has no spike at zero, and a rank among the cells is not a rank among the bulks. So each table is read
relative to the model's own mixture of types, and a gene's zeros are part random dropout and part its lowest values.
A table that is the same for all types then scores exactly like no model. A cell is also far noisier than a bulk, so
only a part of the table's contrast between the types is expected of it.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Self

import numpy as np
from scipy import sparse

from backdecon._core.types import Floats, GeneGroups, Ints
from backdecon._matrix.blocks import CellBlock, CellSource

from .evidence import Explained
from .ranks import N_BINS, Edges, bin_edges, bins_of

DROPOUT_SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)
CONTRASTS = (0.0625, 0.125, 0.25, 0.375, 0.5, 0.75, 1.0)
CELLS_FOR_CHOICE = 2500
"""Two choices on coarse grids need no more cells than this."""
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
        """Score each cell under each type of a table, with the dropout and the contrast that suit the model best."""
        some = slice(None, None, max(1, len(prior) // CELLS_FOR_CHOICE))
        entries, log_prior = self.entries[some].astype(float), np.log(prior[some])
        sharp = cache(partial(entry_probabilities, table, prior.mean(axis=0), self.groups, self.zero_share))

        @cache
        def fit(dropout: float, contrast: float) -> float:
            scores = _score(entries, faded(sharp(dropout), self.zero_share, contrast)) + log_prior
            return float(np.logaddexp.reduce(scores, axis=1).sum())

        dropout, contrast = _climb(fit, DROPOUT_SHARES, CONTRASTS)
        return Explained(_score(self.entries, faded(sharp(dropout), self.zero_share, contrast)), dropout, contrast)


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


def faded(probabilities: Floats, zero_share: Floats, contrast: float) -> Floats:
    """Let an entry follow its cell's type with this probability, and otherwise be like that of any cell."""
    of_any_cell = np.column_stack([zero_share, np.outer(1 - zero_share, np.full(N_BINS, 1 / N_BINS))])
    return contrast * probabilities + (1 - contrast) * of_any_cell[:, :, None]


def _climb(height: Callable[[float, float], float], xs: Sequence[float], ys: Sequence[float]) -> tuple[float, float]:
    """Walk uphill from the middle of a grid."""
    here = len(xs) // 2, len(ys) // 2
    while True:
        i, j = here
        steps = [(i, j), (i - 1, j), (i + 1, j), (i, j - 1), (i, j + 1)]
        inside = [(x, y) for x, y in steps if 0 <= x < len(xs) and 0 <= y < len(ys)]
        here = max(inside, key=lambda step: height(xs[step[0]], ys[step[1]]))
        if here == (i, j):
            return xs[i], ys[j]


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
