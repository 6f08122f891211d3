"""Labelled cells reduced to sufficient statistics: all that a method or a marker rule sees of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from backdecon._core.types import MILLION, Floats, Ints


@dataclass(frozen=True, kw_only=True)
class Pools:
    """Counts pooled over the cells that share a type and a donor, or a type and a state. Empty pools are absent."""

    counts: Floats
    """Genes x pools."""
    totals: Floats
    """Each pool's counts over all genes, also those that are not in `counts`."""
    n_cells: Ints
    type: Ints
    """Each pool's cell type."""
    member: Ints
    """Each pool's donor or state."""

    def variance_of_mean(self, n_types: int) -> Floats:
        """Return the variance of each type's pooled CPM, with the pools as the sampled units; zero for a single one."""
        variance = np.zeros((len(self.counts), n_types))
        for k in np.unique(self.type):
            counts, totals = self.counts[:, self.type == k], self.totals[self.type == k]
            if (n := len(totals)) > 1:
                excess = counts - counts.sum(axis=1, keepdims=True) * totals / totals.sum()
                variance[:, k] = (excess**2).sum(axis=1) * (MILLION / totals.sum()) ** 2 * n / (n - 1)
        return variance


class CellSample(NamedTuple):
    """A bounded number of cells, for the methods that need more than sums."""

    counts: csr_array
    """Cells x genes, float32."""
    totals: Floats
    """Each cell's counts over all genes, also those that are not in `counts`."""
    type: Ints


@dataclass(frozen=True, kw_only=True)
class Reference:
    """Statistics per gene and cell type. Matrices are genes x types."""

    n_cells: Ints
    mean: Floats
    """Mean of the cells' counts per million."""
    variance: Floats
    """Variance of the cells' counts per million; zero for a type of one cell."""
    n_detected: Floats
    """Number of cells in which the gene is not zero."""
    counts: Floats
    """Pooled counts."""
    totals: Floats
    """Each type's pooled counts over all genes, also those that are not in `counts`."""
    genes_per_cell: Floats
    """Mean number of genes detected in a cell, over all genes."""
    cell_size: Floats
    """RNA per cell, up to a common factor: the mean total count, where the cells are counts."""
    donors: Pools | None = None
    states: Pools | None = None
    sample_cells: Callable[[int, np.random.Generator], CellSample]
    """Read at most so many random cells of each type."""

    def select(self, genes: Ints) -> Self:
        """Keep the genes at these positions."""

        def select_pools(pools: Pools | None) -> Pools | None:
            return pools and replace(pools, counts=pools.counts[genes])

        def sample_cells(per_type: int, rng: np.random.Generator) -> CellSample:
            sample = self.sample_cells(per_type, rng)
            return sample._replace(counts=sample.counts[:, genes])

        return replace(
            self,
            mean=self.mean[genes],
            variance=self.variance[genes],
            n_detected=self.n_detected[genes],
            counts=self.counts[genes],
            donors=select_pools(self.donors),
            states=select_pools(self.states),
            sample_cells=sample_cells,
        )
