"""Cells as the likelihood sees them: for each cell, its number of entries in each gene group and bin."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Protocol, Self

import numpy as np

from backdecon._core.kernels import kernel
from backdecon._core.types import Bools, Floats, GeneGroups, Ints
from backdecon._matrix.blocks import CellBlock, CellSource

from .ranks import N_BINS, Edges, bin_edges, bins_of

CELLS_PER_PRODUCT = 8192


class Explained(NamedTuple):
    """Cells under one table."""

    log_likelihood: Floats
    """Cells x types: log P(cell | type)."""
    dropout: float = np.nan
    """The share of zeros that was put down to random dropout, under that zero rule."""
    contrast: float = np.nan
    """The share of the table's contrast between types that the cells showed, under that zero rule."""


class Evidence(Protocol):
    """Binned cells, under one zero rule."""

    @property
    def uses_prior(self) -> bool:
        """Whether P(cell | type) depends on the model's composition too."""

    def take(self, cells: Ints) -> Self:
        """Keep these cells."""

    def explain(self, table: Floats, prior: Floats) -> Explained:
        """Score each cell under each type of a table, given each cell's P(type | subtype)."""


@dataclass(frozen=True)
class GroupCounts:
    """`Evidence` for the paper's two zero rules. Scoring one more table is a small matrix product."""

    counts: Ints
    """Cells x groups x (1 + bins): the zeros, then the non-zeros of each bin."""
    is_filled: Bools
    """Whether a cell has any counts at all. The others were not ranked."""
    include_zeros: bool = True
    uses_prior = False

    def take(self, cells: Ints) -> Self:
        """Keep these cells."""
        return replace(self, counts=self.counts[cells], is_filled=self.is_filled[cells])

    def explain(self, table: Floats, prior: Floats) -> Explained:
        """Score each cell under each type of a table."""
        log_table = np.log(table).transpose(0, 2, 1)
        weights = np.concatenate([log_table[:, :1] * self.include_zeros, log_table], axis=1).reshape(-1, table.shape[1])
        counts = self.counts.reshape(len(self.counts), len(weights))
        scores = np.empty((len(counts), table.shape[1]))
        for start in range(0, len(counts), CELLS_PER_PRODUCT):
            rows = slice(start, start + CELLS_PER_PRODUCT)
            np.matmul(counts[rows].astype(float), weights, out=scores[rows])
        return Explained(scores)

    def by_class(self, classes: Ints, n_classes: int) -> Floats:
        """Sum the cells of each class, leaving out those of class -1. Returns groups x classes x (1 + bins)."""
        sums = [self.counts[(classes == k) & self.is_filled].sum(axis=0, dtype=float) for k in range(n_classes)]
        return np.stack(sums, axis=1)


def count_bins(cells: CellSource, groups: GeneGroups) -> GroupCounts:
    """Rank and bin cells whose genes are those of the groups."""
    counts, is_filled = cells.reduce(partial(_count, groups, bin_edges(cells)), "Binning cells")
    return GroupCounts(np.concatenate(counts), np.concatenate(is_filled))


def _count(groups: GeneGroups, edges: Edges, blocks: Iterable[CellBlock]) -> tuple[list[Ints], list[Bools]]:
    sizes = groups.sizes
    counted, is_filled = [], []
    for block in blocks:
        counts = np.zeros((len(block.totals), len(sizes), 1 + N_BINS), np.int32)
        _add_entries(counts, groups.codes, bins_of(block, edges), block.counts.indices, block.counts.indptr)
        counts[:, :, 0] = sizes - counts.sum(axis=2)
        counted.append(counts.astype(np.min_scalar_type(sizes.max())))
        is_filled.append(block.totals > 0)
    return counted, is_filled


@kernel()
def _add_entries(
    counts: np.ndarray, groups: np.ndarray, bins: np.ndarray, genes: np.ndarray, indptr: np.ndarray
) -> None:
    for row in range(len(counts)):
        for i in range(indptr[row], indptr[row + 1]):
            counts[row, groups[genes[i]], 1 + bins[i]] += 1
