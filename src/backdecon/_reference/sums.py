"""Reduce labelled cells to a `Reference`, in one pass."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from backdecon._core.kernels import kernel
from backdecon._core.messages import listed, logger
from backdecon._core.types import MILLION, Bools, Floats, Ints, Labels
from backdecon._matrix.blocks import CellBlock
from backdecon._matrix.cells import Cells

from .reference import CellSample, Pools, Reference


@dataclass(frozen=True)
class _Pooling:
    """Cells grouped by stratum (half and type) and by donor or state."""

    codes: Ints
    stratum: Ints
    member: Ints

    @classmethod
    def of(cls, strata: Ints, members: Labels) -> "_Pooling":
        known = (strata >= 0) & (members.codes >= 0)
        pairs, inverse = np.unique(strata[known] * len(members.names) + members.codes[known], return_inverse=True)
        codes = np.full(len(strata), -1)
        codes[known] = inverse
        return cls(codes, *np.divmod(pairs, len(members.names)))


@dataclass(frozen=True)
class Summary:
    """Sums over the cells of each type, kept apart for the training and the held-out half."""

    cells: Cells
    n_types: int
    strata: Ints
    """Per cell its type, plus `n_types` if it is held out; -1 if it is unlabelled or empty."""
    moments: Floats
    """Strata x genes x (CPM, squared CPM, detections, counts)."""
    totals: Floats
    n_detected: Ints
    pools: dict[str, tuple[_Pooling, Floats]]

    def reference(self, *, training_only: bool = False) -> Reference:
        """Describe all labelled cells, or the training half."""
        n_strata = self.n_types if training_only else len(self.moments)
        used = np.flatnonzero((self.strata >= 0) & (self.strata < n_strata))
        types = self.strata[used] % self.n_types
        n_cells = np.bincount(types, minlength=self.n_types)
        sums = self.moments[:n_strata].reshape(-1, self.n_types, *self.moments.shape[1:]).sum(axis=0)
        first, second, n_detected, counts = (np.ascontiguousarray(moment) for moment in sums.T)

        def per_type(values: np.ndarray) -> np.ndarray:
            return np.bincount(types, values[used], self.n_types)

        def sample_cells(per_type: int, rng: np.random.Generator) -> CellSample:
            drawn = [rng.permutation(used[types == k])[:per_type] for k in range(self.n_types)]
            rows = np.sort(np.concatenate(drawn))
            return CellSample(*self.cells.take(rows), self.strata[rows] % self.n_types)

        pools = {name: self._merged(*pool, used) for name, pool in self.pools.items()}
        return Reference(
            n_cells=n_cells,
            mean=first / n_cells,
            variance=np.maximum(second - first**2 / n_cells, 0) / np.maximum(n_cells - 1, 1),
            n_detected=n_detected,
            counts=counts,
            totals=per_type(self.totals),
            genes_per_cell=per_type(self.n_detected) / n_cells,
            cell_size=per_type(self._sizes()) / n_cells,
            donors=pools.get("donors"),
            states=pools.get("states"),
            sample_cells=sample_cells,
        )

    def _sizes(self) -> np.ndarray:
        if self.cells.are_counts:
            return self.totals
        return self.n_detected if self.cells.total_counts is None else self.cells.total_counts

    def _merged(self, pooling: _Pooling, counts: Floats, used: Ints) -> Pools:
        """Join the halves of each pool, as far as they are used."""
        used = used[pooling.codes[used] >= 0]
        n_cells = np.bincount(pooling.codes[used], minlength=len(counts))
        totals = np.bincount(pooling.codes[used], self.totals[used], len(counts))
        filled = np.flatnonzero(n_cells)
        pairs = np.column_stack([pooling.stratum % self.n_types, pooling.member])[filled]
        pairs, merged = np.unique(pairs, axis=0, return_inverse=True)
        join = sparse.csr_array((np.ones(len(filled), int), (merged.ravel(), filled)), (len(pairs), len(counts)))
        return Pools(
            counts=(join @ counts).T, totals=join @ totals, n_cells=join @ n_cells, type=pairs[:, 0], member=pairs[:, 1]
        )


def summarise(
    cells: Cells,
    types: Labels,
    *,
    donors: Labels | None = None,
    states: Labels | None = None,
    held_out: Bools | None = None,
) -> Summary:
    """Sum the cells by type. Unlabelled and empty cells are left out."""
    n_types = len(types.names)
    strata = types.codes if held_out is None else np.where(types.codes < 0, -1, types.codes + n_types * held_out)
    poolings = {name: _Pooling.of(strata, by) for name, by in {"donors": donors, "states": states}.items() if by}
    fold = partial(_fold, strata, n_types * (1 if held_out is None else 2), list(poolings.values()), cells.n_genes)
    moments, totals, n_detected, *pooled = cells.reduce(fold, "Summing cells")
    totals, n_detected = np.concatenate(totals), np.concatenate(n_detected)

    if n_empty := np.count_nonzero(totals == 0):
        logger.info(f"Leaving out {n_empty:,} cells without any counts")
        strata = np.where(totals == 0, -1, strata)
    if lost := [name for k, name in enumerate(types.names) if not np.any(strata == k)]:
        raise ValueError(f"No cell with any counts is left to describe the types {listed(lost)}. Remove empty cells.")
    pools = dict(zip(poolings, zip(poolings.values(), pooled, strict=True), strict=True))
    return Summary(cells, n_types, strata, moments, totals, n_detected, pools)


def _fold(strata: Ints, n_strata: int, poolings: list[_Pooling], n_genes: int, blocks: Iterable[CellBlock]) -> tuple:
    moments = np.zeros((n_strata, n_genes, 4))
    pooled = [np.zeros((len(pooling.member), n_genes)) for pooling in poolings]
    totals, n_detected = [], []
    for block in blocks:
        arrays = block.counts.data, block.counts.indices, block.counts.indptr
        _add_moments(moments, strata[block.rows], block.totals, *arrays)
        for sums, pooling in zip(pooled, poolings, strict=True):
            _add_counts(sums, pooling.codes[block.rows], *arrays)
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
