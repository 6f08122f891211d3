"""How the model sees cells: as blocks of rows, over which it folds."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np
from scipy.sparse import csr_array

from backdecon._core.types import MILLION, Floats, Ints

Rows: TypeAlias = slice | Ints
Sums = TypeVar("Sums", bound=tuple)
"""What a fold returns. Those of different rows are joined with ``+``, item by item: arrays add up, lists line up."""


class CellBlock(NamedTuple):
    """Some cells, on the linear scale."""

    rows: Rows
    """Their positions: a slice, in a pass over all cells."""
    counts: csr_array
    """Cells x selected genes, float32, without stored zeros or duplicates."""
    totals: Floats
    """Each cell's total over all genes, which is its size."""
    n_detected: Ints
    """Each cell's number of non-zeros among all genes."""

    def per_million(self) -> Floats:
        """Return the non-zeros as counts per million, in single precision."""
        # Dividing first gives equal ratios the same value, whatever the totals.
        shares = self.counts.data / np.repeat(self.totals, np.diff(self.counts.indptr))
        return (shares * MILLION).astype(np.float32)


class CellSource(Protocol):
    """Cells in memory, on disk or in a dask array."""

    @property
    def n_genes(self) -> int:
        """The number of selected genes."""

    def reduce(self, fold: Callable[[Iterable[CellBlock]], Sums], description: str) -> Sums:
        """Pass over all cells once. The fold may be run on several ranges of rows, in other threads or processes."""
