"""The user's cells as checked, linear row blocks over chosen genes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from backdecon._core.kernels import kernel
from backdecon._core.messages import listed
from backdecon._core.types import Bools, Floats, Ints

from .blocks import CellBlock, Rows, Sums
from .cache import Persisted, Spool, keep
from .rows import RawRows, reduce_rows
from .scale import Scale, check_same_scale
from .sizes import Sizes
from .storage import Storage


@dataclass(frozen=True)
class _Cleaner:
    """Turns stored rows into a `CellBlock`. It holds no matrix, so that it can travel to a dask worker."""

    columns: Ints
    """For each stored column its position among the selected genes, or -1."""
    n_genes: int
    is_gene: Bools | None
    """For each stored column whether it counts towards a cell's total, unless all do."""
    scale: Scale
    sizes: Sizes
    slot: str

    def fold(self, fold: Callable[[Iterable[CellBlock]], Sums], raw: Iterable[RawRows]) -> Sums:
        return fold(map(self.clean, raw))

    def clean(self, raw: RawRows) -> CellBlock:
        data = raw.data if self.is_gene is None else np.where(self.is_gene[raw.indices], raw.data, 0)
        data = self.scale.linear(data).astype(np.float32, copy=False)
        indices, indptr = raw.indices.astype(np.int32, copy=False), raw.indptr.astype(np.int32, copy=False)
        totals, n_detected, n_negative = _summarise_rows(data, indptr)
        self._check(raw.rows, data, indptr, valid=np.isfinite(totals) & (n_negative == 0))
        if self.sizes.rule != "keep":
            data = self.sizes.restored(raw.rows, data, indptr, totals, n_detected)
            totals, n_detected, _ = _summarise_rows(data, indptr)
        *arrays, repeats = _select_columns(data, indices, indptr, self.columns, self.n_genes)
        counts = sparse.csr_array(tuple(arrays), shape=(len(totals), self.n_genes))
        if repeats:
            counts.sum_duplicates()
        return CellBlock(raw.rows, counts, totals, n_detected)

    def _check(self, rows: Rows, data: np.ndarray, indptr: np.ndarray, valid: np.ndarray) -> None:
        positions = np.r_[rows]
        if not valid.all():
            raise ValueError(
                f"{self.slot} holds negative, missing or infinite values, first in the cells at positions "
                f"{listed(np.sort(positions[~valid]))}. Remove them, or name the counts with `layer=`."
            )
        check_same_scale(self.scale, data, indptr, positions, self.slot)


class Totals(NamedTuple):
    """The margins of the cells' matrix."""

    per_gene: Floats
    cells_per_gene: Ints
    per_cell: Floats
    """Over all genes, also those that are not selected."""


@dataclass(frozen=True)
class Cells:
    """A `CellSource` over the user's matrix."""

    storage: Storage
    columns: Ints
    """For each gene of the storage its position among the selected genes, or -1."""
    n_genes: int
    held: Spool | Persisted | None = None

    @property
    def n_cells(self) -> int:
        """The number of rows."""
        return len(self.storage.obs)

    @property
    def are_counts(self) -> bool:
        """Whether the values are counts, stored or recovered."""
        return self.storage.sizes.are_counts

    @property
    def are_in_memory(self) -> bool:
        """Whether reading the cells in any order costs no more than reading them in turn."""
        return self.held is None and isinstance(self.storage.matrix, np.ndarray | sparse.spmatrix | sparse.sparray)

    def require_counts(self, purpose: str) -> None:
        """Refuse normalised values."""
        if not self.are_counts:
            raise ValueError(
                f"{purpose} needs raw counts, and {self.storage.slot} is normalised. Name them with `layer=`."
            )

    def select(self, genes: Ints) -> Self:
        """Keep the genes at these positions, in this order."""
        if np.array_equal(genes, np.arange(self.n_genes)):
            return self
        positions = np.full(self.n_genes + 1, -1)  # the extra item maps -1 to itself
        positions[genes] = np.arange(len(genes))
        return replace(self, columns=positions[self.columns], n_genes=len(genes), held=None)

    def reduce(self, fold: Callable[[Iterable[CellBlock]], Sums], description: str, rows: Ints | None = None) -> Sums:
        """Pass once over all cells, or over those at these positions, which must ascend unless `are_in_memory`."""
        if self.held is not None and rows is None:
            return self.held.reduce(fold, description)
        return reduce_rows(self.storage.matrix, partial(self._cleaner.fold, fold), description, rows)

    def cached(self) -> Self:
        """Prepare for several passes, so that the user's matrix is read only once for all of them."""
        return self if self.held is not None else replace(self, held=keep(self.storage.matrix, self._cleaner.clean))

    def take(self, rows: Ints) -> tuple[sparse.csr_array, Floats]:
        """Read the counts and totals of some cells, given in ascending order, without a pass over the others."""
        counts, totals = self.reduce(_keep, "Sampling cells", rows)
        return sparse.vstack(counts, format="csr"), np.concatenate(totals)

    def totals(self) -> Totals:
        """Sum over cells and over genes."""
        per_gene, cells_per_gene, per_cell = self.reduce(partial(_add_up, self.n_genes), "Counting")
        return Totals(per_gene, cells_per_gene, np.concatenate(per_cell))

    def project(self, function: Callable[[sparse.csr_array], Floats]) -> Floats:
        """Compute a row of numbers for each cell."""
        return np.concatenate(self.reduce(partial(_apply, function), "Projecting cells")[0])

    @cached_property
    def _cleaner(self) -> _Cleaner:
        storage = self.storage
        columns = np.full(len(storage.is_gene), -1, np.int32)
        columns[storage.is_gene] = self.columns
        is_gene = None if storage.is_gene.all() else storage.is_gene
        return _Cleaner(columns, self.n_genes, is_gene, storage.scale, storage.sizes, storage.slot)


def _keep(blocks: Iterable[CellBlock]) -> tuple[list, list]:
    kept = [(block.counts.copy(), block.totals) for block in blocks]
    return [counts for counts, _ in kept], [totals for _, totals in kept]


def _add_up(n_genes: int, blocks: Iterable[CellBlock]) -> tuple[Floats, Ints, list[Floats]]:
    sums, n_cells, totals = np.zeros(n_genes), np.zeros(n_genes, int), []
    for block in blocks:
        sums += np.bincount(block.counts.indices, block.counts.data, n_genes)
        n_cells += np.bincount(block.counts.indices, minlength=n_genes)
        totals.append(block.totals)
    return sums, n_cells, totals


def _apply(function: Callable[[sparse.csr_array], Floats], blocks: Iterable[CellBlock]) -> tuple[list[Floats]]:
    return ([function(block.counts) for block in blocks],)


@kernel(fastmath={"reassoc"})
def _summarise_rows(data: np.ndarray, indptr: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    n_rows = len(indptr) - 1
    totals, n_detected, n_negative = np.empty(n_rows), np.empty(n_rows, np.int32), np.empty(n_rows, np.int32)
    for row in range(n_rows):
        values = data[indptr[row] : indptr[row + 1]]
        total, positive, negative = 0.0, 0, 0
        for i in range(len(values)):
            total += values[i]
            positive += values[i] > 0
            negative += values[i] < 0
        totals[row], n_detected[row], n_negative[row] = total, positive, negative
    return totals, n_detected, n_negative


@kernel()
def _select_columns(
    data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, columns: np.ndarray, n_genes: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
    """Keep the non-zeros of the selected columns, and tell whether any row has a gene twice."""
    kept_data, kept_indices = np.empty(len(data) + 1, np.float32), np.empty(len(data) + 1, np.int32)
    kept_indptr = np.zeros(len(indptr), np.int32)
    last_row = np.full(n_genes, -1, np.int32)
    n, repeats = np.uint64(0), False
    for row in range(len(indptr) - 1):
        first = n
        # Unsigned positions spare the test for negative indices, and writing always spares an unpredictable branch.
        for i in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            gene = columns[np.uint32(indices[i])]
            kept_data[n], kept_indices[n] = data[i], gene
            n += np.uint64((gene >= 0) & (data[i] != 0))
        for i in range(first, n):
            gene = np.uint32(kept_indices[i])
            repeats |= last_row[gene] == row
            last_row[gene] = row
        kept_indptr[row + 1] = n
    return kept_data[:n], kept_indices[:n], kept_indptr, repeats
