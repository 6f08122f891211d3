"""Reduce labelled cells to a `Reference`."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from backdecon._core.kernels import kernel
from backdecon._core.messages import listed, logger, progress, warn
from backdecon._core.threads import thread_map
from backdecon._core.types import MILLION, Bools, Floats, Ints, Labels
from backdecon._matrix.blocks import CellBlock
from backdecon._matrix.cells import Cells
from backdecon._solvers.batches import map_batches

from .donors import DonorSums
from .purified import are_purified, as_purified
from .reference import Pools, Reference

FEW_CELLS = 5
POOLED_VALUES = 2**24
"""The most pools x genes that a pass over cells on disk holds. Further pools get a pass over their own cells alone."""
POOLED_IN_CACHE = 2**20
"""The same for a part of the cells in memory."""
CELLS_PER_PART = 4096
VALUES_IN_CACHE = 2**16


def summarise(
    cells: Cells,
    genes: pd.Index,
    types: Labels,
    *,
    donors: Labels | None = None,
    states: Labels | None = None,
    purified: bool | None = None,
) -> Reference:
    """Sum the cells by type. Unlabelled and empty cells are left out."""
    return summarise_halves(cells, genes, types, None, donors=donors, states=states, purified=purified)[0]


def summarise_halves(
    cells: Cells,
    genes: pd.Index,
    types: Labels,
    held_out: Bools | None,
    *,
    donors: Labels | None = None,
    states: Labels | None = None,
    purified: bool | None = None,
) -> list[Reference]:
    """Describe the cells that are not held out and then, if any are, all cells. One pass serves both."""
    n_types, n_halves = len(types.names), 1 if held_out is None else 2
    half = np.zeros(cells.n_cells, int) if held_out is None else held_out.astype(int)
    summing = _Summing(cells, types, donors, half, n_halves, _pool_codes(types, donors), _pool_codes(types, states))
    moments = np.zeros((n_types, n_halves, cells.n_genes, 4))
    state_sums = np.zeros((summing.state_pools.max() + 1, n_halves, cells.n_genes))
    donor_sums = [DonorSums(n_types, cells.n_genes) for _ in range(n_halves if donors else 0)]
    totals, n_detected = np.zeros(cells.n_cells), np.zeros(cells.n_cells, int)
    parts = summing.parts()
    # A pass over cells on disk has threads or a cluster of its own.
    for part in progress((thread_map if cells.are_in_memory else map)(summing.sum, parts), "Summing cells", len(parts)):
        totals[part.rows], n_detected[part.rows] = part.totals, part.n_detected
        for k, own in zip(part.types, part.moments, strict=True):
            moments[k] += own
        state_sums[part.states] += part.state_sums
        for sums, own_sums in zip(donor_sums, part.donor_sums, strict=True):
            sums.include(part.types, own_sums)
    uses = [(types.codes >= 0) & (totals > 0) & (half <= last) for last in range(n_halves)]
    _check_types(types, uses, totals)

    references = []
    for last, used in enumerate(uses):
        if last:
            moments[:, 0] += moments[:, last]
        reference = _describe(cells, genes, types, used, moments[:, 0], totals, n_detected)
        codes = np.where(used, summing.state_pools, -1)
        pools = states and _pools(_up_to(last, state_sums), codes, totals, types.codes, states.codes)
        references.append(replace(reference, states=pools, donors=donor_sums[last].statistics() if donors else None))

    if are_purified(references[-1]) if purified is None else purified:
        return [as_purified(reference) for reference in references]
    cells.storage.sizes.report()
    if tiny := [name for name, n in zip(types.names, references[-1].n_cells, strict=True) if n < FEW_CELLS]:
        warn(f"The types {listed(tiny)} have under {FEW_CELLS} cells, so their profiles are noisy. Consider merging.")
    return references


def pool_cells(cells: Cells, types: Labels, members: Labels) -> Pools:
    """Sum the cells of each type and donor. This holds genes x pools, so it is for few of either."""
    codes = _pool_codes(types, members)
    _, totals, _, sums = cells.reduce(partial(_fold, (codes, 0), [(codes, codes.max() + 1)], cells.n_genes), "Pooling")
    totals = np.concatenate(totals)
    return _pools(sums, np.where(totals > 0, codes, -1), totals, types.codes, members.codes)


class _Part(NamedTuple):
    """The sums over some cells, for the types and states that they have."""

    rows: Ints
    totals: Floats
    n_detected: Ints
    types: Ints
    moments: Floats
    """Types x halves x genes x (CPM, squared CPM, detections, counts)."""
    states: Ints
    state_sums: Floats
    donor_sums: list[DonorSums]
    """Of the first half, and of both."""


@dataclass(frozen=True)
class _Summing:
    """Labelled cells, summed in parts that hold whole pools of one type and donor. So no array has all donors."""

    cells: Cells
    types: Labels
    donors: Labels | None
    half: Ints
    n_halves: int
    donor_pools: Ints
    state_pools: Ints

    def parts(self) -> list[Ints]:
        """Cells in memory go type by type, so that their sums stay in the processor's cache; others as few passes."""
        pool_values = self.n_halves * self.cells.n_genes
        if not self.cells.are_in_memory:
            passes = np.maximum(self.donor_pools, 0) // max(1, POOLED_VALUES // pool_values)
            return [np.flatnonzero(passes == turn) for turn in np.unique(passes)]
        parts = []
        order = np.lexsort((self.half, self.donor_pools, self.types.codes))
        for rows in np.split(order, np.searchsorted(self.types.codes[order], np.arange(len(self.types.names))))[1:]:
            pools = self.donor_pools[rows]
            is_first = np.diff(pools, prepend=-1) != 0
            may_cut = np.flatnonzero(is_first | (pools < 0))
            load = is_first.cumsum() * (pool_values / POOLED_IN_CACHE) + np.arange(len(rows)) / CELLS_PER_PART
            parts += np.split(rows, may_cut[1:][np.diff(load[may_cut] // 1) > 0])
        return [rows for rows in parts if len(rows)]

    def sum(self, rows: Ints) -> _Part:
        """Read these cells."""
        n_halves, n_genes = self.n_halves, self.cells.n_genes
        (types, own_types), (states, own_states), (pools, own_pools) = (
            _renumbered(codes[rows]) for codes in (self.types.codes, self.state_pools, self.donor_pools)
        )

        def by_half(codes: Ints, present: Ints) -> tuple[Ints, int]:
            of_all = np.empty(self.cells.n_cells, int)  # only these rows are looked up
            of_all[rows] = np.where(codes < 0, -1, codes * n_halves + self.half[rows])
            return of_all, len(present) * n_halves

        fold = partial(
            _fold, by_half(own_types, types), [by_half(own_states, states), by_half(own_pools, pools)], n_genes
        )
        is_all = len(rows) == self.cells.n_cells and not self.cells.are_in_memory
        moments, totals, n_detected, *sums = self.cells.reduce(fold, "Summing cells", None if is_all else rows)
        totals, n_detected = np.concatenate(totals), np.concatenate(n_detected)
        state_sums, pool_sums = (own.reshape(-1, n_halves, n_genes) for own in sums)

        donor_sums = []
        for last in range(n_halves if self.donors else 0):
            used = np.where((totals > 0) & (self.half[rows] <= last), own_pools, -1)
            donor_sums.append(DonorSums(len(types), n_genes))
            donor_sums[-1].add(_pools(_up_to(last, pool_sums), used, totals, own_types, own_pools))
        moments = moments.reshape(-1, n_halves, n_genes, 4)
        return _Part(rows, totals, n_detected, types, moments, states, state_sums, donor_sums)


def _renumbered(codes: Ints) -> tuple[Ints, Ints]:
    """Return the codes that occur, and each cell's position among them; -1 stays."""
    present = np.unique(codes[codes >= 0])
    return present, np.where(codes < 0, -1, np.searchsorted(present, codes))


def _up_to(last: int, by_half: Floats) -> Floats:
    """Return the sums of the first half, or of both."""
    return by_half[:, 0] + by_half[:, 1] if last else by_half[:, 0]


def _check_types(types: Labels, uses: list[Bools], totals: Floats) -> None:
    if n_empty := np.count_nonzero((totals == 0) & (types.codes >= 0)):
        logger.info(f"Leaving out {n_empty:,} cells without any counts")
    n_cells = np.bincount(types.codes[uses[0]], minlength=len(types.names))
    if lost := [name for name, n in zip(types.names, n_cells, strict=True) if n == 0]:
        raise ValueError(f"No cell with any counts is left to describe the types {listed(lost)}. Remove empty cells.")


def _describe(
    cells: Cells, genes: pd.Index, types: Labels, used: Bools, moments: Floats, totals: Floats, n_detected: Ints
) -> Reference:
    """Turn types x genes x (CPM, squared CPM, detections, counts) into statistics."""
    n_cells = np.bincount(types.codes[used], minlength=len(types.names))
    mean, variance, detected, counts = (np.empty((len(genes), len(n_cells))) for _ in range(4))

    def describe_genes(some: slice) -> None:
        first, second, detected[some], counts[some] = moments[:, some].T
        mean[some] = first / n_cells
        variance[some] = np.maximum(second - first**2 / n_cells, 0) / np.maximum(n_cells - 1, 1)

    map_batches(describe_genes, len(genes), max(1, VALUES_IN_CACHE // len(n_cells)), "Describing types")

    def per_type(values: np.ndarray) -> np.ndarray:
        return np.bincount(types.codes[used], values[used], len(types.names))

    return Reference(
        genes=genes,
        types=types.names,
        kind="cells",
        n_cells=n_cells,
        mean=mean,
        variance=variance,
        n_detected=detected,
        counts=counts,
        totals=per_type(totals),
        genes_per_cell=per_type(n_detected) / n_cells,
        are_counts=cells.are_counts,
        cell_size=per_type(totals) / n_cells,
        size_source=cells.storage.sizes.source,
        labels=np.where(used, types.codes, -1),
    )


def _pool_codes(types: Labels, members: Labels | None) -> Ints:
    """Give each pair of donor and type a code, by donor, since files tend to hold a donor's cells together."""
    codes = np.full(len(types.codes), -1)
    if members is not None:
        known = (types.codes >= 0) & (members.codes >= 0)
        pairs = members.codes[known].astype(int) * len(types.names) + types.codes[known]
        codes[known] = np.unique(pairs, return_inverse=True)[1]
    return codes


def _pools(sums: Floats, codes: Ints, totals: Floats, types: Ints, members: Ints) -> Pools:
    """Describe those rows of pools x genes that any cell belongs to."""
    rows = np.flatnonzero(codes >= 0)
    filled, first, inverse, n_cells = np.unique(codes[rows], return_index=True, return_inverse=True, return_counts=True)
    counts = sums if len(filled) == len(sums) else sums[filled]
    first = rows[first]
    return Pools(counts.T, np.bincount(inverse, totals[rows]).astype(float), n_cells, types[first], members[first])


def _fold(
    strata: tuple[Ints, int], groupings: list[tuple[Ints, int]], n_genes: int, blocks: Iterable[CellBlock]
) -> tuple:
    """Sum the moments of strata and the counts of groups. Both are given as a code per cell, and their number."""
    moments = np.zeros((strata[1], n_genes, 4))
    pooled = [np.zeros((n_groups, n_genes)) for _, n_groups in groupings]
    totals, n_detected = [], []
    for block in blocks:
        arrays = block.counts.data, block.counts.indices, block.counts.indptr
        _add_moments(moments, strata[0][block.rows], block.totals, *arrays)
        for sums, (codes, n_groups) in zip(pooled, groupings, strict=True):
            if n_groups:
                _add_counts(sums, codes[block.rows], *arrays)
        totals.append(block.totals)
        n_detected.append(block.n_detected)
    return moments, totals, n_detected, *pooled


@kernel()
def _add_moments(
    moments: np.ndarray,
    strata: np.ndarray,
    totals: np.ndarray,
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
) -> None:
    # Cells of one stratum in turn keep its sums in the processor's cache.
    for stratum in range(len(moments)):
        sums = moments[stratum].ravel()
        for row in range(len(strata)):
            if strata[row] != stratum or totals[row] == 0:
                continue
            factor = MILLION / totals[row]
            for i in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                at, count = 4 * np.int64(np.uint32(indices[i])), np.float64(data[i])
                value = count * factor
                # All four are read before any is written, so that they move as one vector.
                first, second, detected, total = sums[at], sums[at + 1], sums[at + 2], sums[at + 3]
                sums[at], sums[at + 1] = first + value, second + value * value
                sums[at + 2], sums[at + 3] = detected + 1.0, total + count


@kernel()
def _add_counts(sums: np.ndarray, pools: np.ndarray, data: np.ndarray, indices: np.ndarray, indptr: np.ndarray) -> None:
    for row in range(len(pools)):
        if pools[row] >= 0:
            pool = sums[pools[row]]
            for i in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                pool[np.uint32(indices[i])] += data[i]
