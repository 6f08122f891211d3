"""Reduce labelled cells to a `Reference`."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from backdecon._core.kernels import kernel
from backdecon._core.messages import listed, logger, warn
from backdecon._core.types import MILLION, Bools, Floats, Ints, Labels
from backdecon._matrix.blocks import CellBlock
from backdecon._matrix.cells import Cells

from .donors import DonorSums
from .purified import are_purified, as_purified
from .reference import COUNTED_SIZES, Pools, Reference

FEW_CELLS = 5
POOLED_VALUES = 2**24
"""The most pools x genes that are held at a time. Further pools get a pass over their own cells alone."""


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
    state_pools, donor_pools = (_pool_codes(types, members) for members in (states, donors))
    wave, place = np.divmod(donor_pools, max(1, POOLED_VALUES // (n_halves * cells.n_genes)))

    def by_half(codes: Ints) -> Ints:
        return np.where(codes < 0, -1, codes * n_halves + half)

    def pools_of(sums: Floats, codes: Ints, members: Labels) -> list[Pools]:
        sums = sums.reshape(-1, n_halves, cells.n_genes)
        counts = [sums[:, 0], sums.sum(axis=1)] if n_halves > 1 else [sums[:, 0]]
        return [_pools(own, np.where(used, codes, -1), totals, types, members) for own, used in zip(counts, uses)]  # noqa: B905

    def n_sums(codes: Ints) -> int:
        return (codes.max() + 1) * n_halves

    first_wave = np.where(wave == 0, place, -1)
    groupings = [(by_half(codes), n_sums(codes)) for codes in (state_pools, first_wave)]
    fold = partial(_fold, (by_half(types.codes), n_types * n_halves), groupings, cells.n_genes)
    moments, totals, n_detected, state_sums, donor_sums = cells.reduce(fold, "Summing cells")
    totals, n_detected = np.concatenate(totals), np.concatenate(n_detected)
    uses = [(types.codes >= 0) & (totals > 0) & (half <= last) for last in range(n_halves)]
    _check_types(types, uses, totals)

    moments = moments.reshape(n_types, n_halves, cells.n_genes, 4)
    references = [
        _describe(cells, genes, types, used, moments[:, : last + 1].sum(axis=1), totals, n_detected)
        for last, used in enumerate(uses)
    ]
    if states is not None:
        pooled = pools_of(state_sums, state_pools, states)
        references = [replace(own, states=pools) for own, pools in zip(references, pooled, strict=True)]
    if donors is not None:
        running = [DonorSums(n_types, cells.n_genes) for _ in uses]
        for turn in range(wave.max() + 1):
            codes, rows = np.where(wave == turn, place, -1), np.flatnonzero(wave == turn)
            if turn:
                donor_sums = _sum_groups(cells.rows(rows), by_half(codes)[rows], n_sums(codes))[0]
            for sums, pools in zip(running, pools_of(donor_sums, codes, donors), strict=True):
                sums.add(pools)
        references = [replace(own, donors=sums.statistics()) for own, sums in zip(references, running, strict=True)]

    if are_purified(references[-1]) if purified is None else purified:
        return [as_purified(reference) for reference in references]
    if tiny := [name for name, n in zip(types.names, references[-1].n_cells, strict=True) if n < FEW_CELLS]:
        warn(f"The types {listed(tiny)} have under {FEW_CELLS} cells, so their profiles are noisy. Consider merging.")
    return references


def pool_cells(cells: Cells, types: Labels, members: Labels) -> Pools:
    """Sum the cells of each type and donor. This holds genes x pools, so it is for few of either."""
    codes = _pool_codes(types, members)
    sums, totals = _sum_groups(cells, codes, codes.max() + 1)
    return _pools(sums, np.where(totals > 0, codes, -1), totals, types, members)


def _check_types(types: Labels, uses: list[Bools], totals: Floats) -> None:
    if n_empty := np.count_nonzero(totals == 0):
        logger.info(f"Leaving out {n_empty:,} cells without any counts")
    n_cells = np.bincount(types.codes[uses[0]], minlength=len(types.names))
    if lost := [name for name, n in zip(types.names, n_cells, strict=True) if n == 0]:
        raise ValueError(f"No cell with any counts is left to describe the types {listed(lost)}. Remove empty cells.")


def _describe(
    cells: Cells, genes: pd.Index, types: Labels, used: Bools, moments: Floats, totals: Floats, n_detected: Ints
) -> Reference:
    """Turn types x genes x (CPM, squared CPM, detections, counts) into statistics."""
    n_cells = np.bincount(types.codes[used], minlength=len(types.names))
    first, second, detected, counts = (np.ascontiguousarray(moment) for moment in moments.T)

    def per_type(values: np.ndarray) -> np.ndarray:
        return np.bincount(types.codes[used], values[used], len(types.names))

    sizes, size_source = _sizes(cells, totals, n_detected)
    return Reference(
        genes=genes,
        types=types.names,
        kind="cells",
        n_cells=n_cells,
        mean=first / n_cells,
        variance=np.maximum(second - first**2 / n_cells, 0) / np.maximum(n_cells - 1, 1),
        n_detected=detected,
        counts=counts,
        totals=per_type(totals),
        genes_per_cell=per_type(n_detected) / n_cells,
        are_counts=cells.are_counts,
        cell_size=per_type(sizes) / n_cells,
        size_source=size_source,
        labels=np.where(used, types.codes, -1),
    )


def _sizes(cells: Cells, totals: Floats, n_detected: Ints) -> tuple[np.ndarray, str]:
    if cells.are_counts:
        return totals, COUNTED_SIZES
    if cells.total_counts is not None:
        return cells.total_counts, "the cells' recorded totals"
    return n_detected, "a guess from the numbers of detected genes"


def _pool_codes(types: Labels, members: Labels | None) -> Ints:
    """Give each pair of donor and type a code, by donor, since files tend to hold a donor's cells together."""
    codes = np.full(len(types.codes), -1)
    if members is not None:
        known = (types.codes >= 0) & (members.codes >= 0)
        pairs = members.codes[known].astype(int) * len(types.names) + types.codes[known]
        codes[known] = np.unique(pairs, return_inverse=True)[1]
    return codes


def _pools(sums: Floats, codes: Ints, totals: Floats, types: Labels, members: Labels) -> Pools:
    """Describe those rows of pools x genes that any cell belongs to."""
    rows = np.flatnonzero(codes >= 0)
    filled, first, inverse, n_cells = np.unique(codes[rows], return_index=True, return_inverse=True, return_counts=True)
    counts = sums if len(filled) == len(sums) else sums[filled]
    first = rows[first]
    return Pools(
        counts.T, np.bincount(inverse, totals[rows]).astype(float), n_cells, types.codes[first], members.codes[first]
    )


def _sum_groups(cells: Cells, codes: Ints, n_groups: int) -> tuple[Floats, Floats]:
    """Return groups x genes, and each cell's total."""
    _, totals, _, sums = cells.reduce(partial(_fold, (codes, 0), [(codes, n_groups)], cells.n_genes), "Summing donors")
    return sums, np.concatenate(totals)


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
