"""Ranks and bins.

A zero has rank 0, and any other value the share of cells at or below it. Bin i of I is ((i - 1)/I, i/I]. So a value
lies above bin i exactly if it is at least the sorted value at position floor(i N / I), and only those edges are needed.
"""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from backdecon._core.kernels import kernel
from backdecon._core.types import Bools, Floats, Ints
from backdecon._matrix.blocks import CellBlock, CellSource

N_BINS = 10
N_BUCKETS = 1024
BUCKET_SHIFT = 17
"""Positive floats sort like their bits. Dropping this many leaves 64 buckets for each doubling."""
FIRST_BUCKET = int(np.float32(4).view(np.int32)) >> BUCKET_SHIFT


class Edges(NamedTuple):
    """The bins of each gene."""

    values: Floats
    """Genes x (bins - 1): the least counts per million above each bin."""
    zero_share: Floats


def bin_edges(cells: CellSource, *, among_non_zeros: bool = False) -> Edges:
    """Find exact edges without holding the values: a histogram tells where to look, and a second pass looks."""
    histogram, n_cells = cells.reduce(partial(_count_buckets, cells.n_genes), "Ranking cells")
    n_values = histogram.sum(axis=1, keepdims=True)
    n_ranked = n_values if among_non_zeros else n_cells
    positions = np.arange(1, N_BINS) * n_ranked // N_BINS - (n_ranked - n_values)
    is_positive = (positions >= 0) & (n_values > 0)

    # Positions in the non-zeros of all genes, laid end to end.
    positions = (positions + n_values.cumsum()[:, None] - n_values)[is_positive]
    filled = np.flatnonzero(histogram)
    sizes = histogram.ravel()[filled]
    buckets = np.searchsorted(sizes.cumsum(), positions, side="right")
    is_skipped = np.ones(len(filled), bool)
    is_skipped[buckets] = False
    wanted = np.zeros(histogram.shape, bool)
    wanted.ravel()[filled[buckets]] = True

    keys, repeats = _tally(*cells.reduce(partial(_collect, wanted), "Finding bin edges"))
    found = keys[np.searchsorted(repeats.cumsum(), positions - (sizes * is_skipped).cumsum()[buckets], side="right")]
    edges = np.zeros(is_positive.shape, np.float32)
    edges[is_positive] = found.astype(np.uint32).view(np.float32)
    return Edges(edges, 1 - n_values[:, 0] / n_cells)


def bins_of(block: CellBlock, edges: Edges) -> Ints:
    """Return the bin of each non-zero, counted from 0."""
    return _count_edges_reached(block.per_million(), block.counts.indices, edges.values)


def count_at_or_below(values: Floats, population: Floats) -> Ints:
    """Rank genes x columns among the same genes x samples, as whole numbers; a zero has rank 0."""
    rows = zip(np.sort(population, axis=1), values, strict=True)
    return np.array([ordered.searchsorted(row, side="right") for ordered, row in rows]) * (values > 0)


def _count_buckets(n_genes: int, blocks: Iterable[CellBlock]) -> tuple[Ints, int]:
    histogram, n_cells = np.zeros((n_genes, N_BUCKETS), np.int32), 0
    for block in blocks:
        _add_to_buckets(histogram, block.per_million().view(np.int32), block.counts.indices)
        n_cells += int(np.count_nonzero(block.totals))
    return histogram, n_cells


def _collect(wanted: Bools, blocks: Iterable[CellBlock]) -> tuple[list[Ints], list[Ints]]:
    """Tally the values in the wanted buckets. Ratios of counts repeat, so the tally stays small at any size."""
    keys: list[Ints] = [np.empty(0, np.int64)]
    repeats: list[Ints] = [np.empty(0, np.int64)]
    for block in blocks:
        found = _keys_in_buckets(wanted, block.per_million().view(np.int32), block.counts.indices)
        distinct, counts = np.unique(found, return_counts=True)
        keys.append(distinct)
        repeats.append(counts)
        if sum(map(len, keys)) > 2 * len(keys[0]) + 1_000_000:
            keys, repeats = ([merged] for merged in _tally(keys, repeats))
    return keys, repeats


def _tally(keys: list[Ints], repeats: list[Ints]) -> tuple[Ints, Ints]:
    distinct, inverse = np.unique(np.concatenate(keys), return_inverse=True)
    return distinct, np.bincount(inverse, np.concatenate(repeats)).astype(np.int64)


@kernel()
def _bucket(bits: int) -> int:
    return min(max((bits >> BUCKET_SHIFT) - FIRST_BUCKET, 0), N_BUCKETS - 1)


@kernel()
def _add_to_buckets(histogram: np.ndarray, bits: np.ndarray, genes: np.ndarray) -> None:
    for i in range(len(bits)):
        histogram[genes[i], _bucket(bits[i])] += 1


@kernel()
def _keys_in_buckets(wanted: np.ndarray, bits: np.ndarray, genes: np.ndarray) -> np.ndarray:
    """Pack gene and value into one number, which sorts by gene and then by value."""
    keys, n = np.empty(len(bits) + 1, np.int64), 0
    for i in range(len(bits)):
        keys[n] = (np.int64(genes[i]) << 32) | bits[i]
        n += wanted[genes[i], _bucket(bits[i])]
    return keys[:n]


@kernel()
def _count_edges_reached(values: np.ndarray, genes: np.ndarray, edges: np.ndarray) -> np.ndarray:
    bins = np.empty(len(values), np.uint8)
    for i in range(len(values)):
        gene, reached = np.uint32(genes[i]), 0
        for edge in range(N_BINS - 1):
            reached += values[i] >= edges[gene, edge]
        bins[i] = reached
    return bins
