"""Virtual cells drawn from a model, and real cells in the same bins."""

from typing import NamedTuple

import numpy as np

from backdecon._core.types import Floats, Ints
from backdecon._matrix.blocks import CellBlock

from .ranks import N_BINS, Edges, bins_of

VALUES_PER_DRAW = 250_000


class Recipe(NamedTuple):
    """All that it takes to draw cells from a model. Bin 0 is for zeros, where the model keeps them apart."""

    composition: Floats
    """Subtypes x types."""
    probabilities: Floats
    """Genes x (1 + bins) x types."""

    def draw(self, subtypes: Ints, rng: np.random.Generator) -> tuple[Ints, Ints]:
        """Draw a type for a cell of each of these subtypes, then its bin of each gene. Returns both."""
        types = (rng.random((len(subtypes), 1)) >= self.composition.cumsum(axis=1)[subtypes, :-1]).sum(axis=1)
        n_genes = len(self.probabilities)
        bins = np.empty((len(types), n_genes), np.uint8)
        for k, thresholds in enumerate(self.probabilities.cumsum(axis=1)[:, :-1].T.astype(np.float32, order="C")):
            cells = np.flatnonzero(types == k)
            for rows in np.array_split(cells, 1 + len(cells) * n_genes // VALUES_PER_DRAW):
                uniform = rng.random((len(rows), 1, n_genes), np.float32)
                bins[rows] = (uniform >= thresholds).sum(axis=1, dtype=np.uint8)
        return types, bins


def by_gene(table: Floats, groups: Ints) -> Floats:
    """Give each gene its group's table, in which zeros belong to the first bin."""
    return np.pad(table, ((0, 0), (0, 0), (1, 0))).transpose(0, 2, 1)[groups]


def real_bins(block: CellBlock, edges: Edges, *, zeros_apart: bool) -> Ints:
    """Return cells x genes, numbered like the bins of virtual cells."""
    counts = block.counts
    bins = np.full(counts.shape, 0 if zeros_apart else 1, np.uint8)
    bins[np.repeat(np.arange(len(bins)), np.diff(counts.indptr)), counts.indices] = 1 + bins_of(block, edges)
    return bins


def as_ranks(bins: Ints, zero_share: Floats | None) -> Floats:
    """Return the highest rank of each bin. Given the genes' shares of zeros, the bins are those of the non-zeros."""
    below = np.float32(0) if zero_share is None else zero_share.astype(np.float32)
    ranks = bins * ((1 - below) / N_BINS)
    ranks += below
    ranks *= bins > 0
    return ranks
