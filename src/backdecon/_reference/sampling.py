"""A bounded number of cells, for the methods that need more than sums."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from backdecon._core.types import Floats, Ints
from backdecon._matrix.cells import Cells


class CellSample(NamedTuple):
    """Some cells of each type."""

    counts: csr_array
    """Cells x genes, float32."""
    totals: Floats
    """Each cell's counts over all genes, also those that are not in `counts`."""
    type: Ints

    def select(self, genes: Ints) -> "CellSample":
        """Keep the genes at these positions."""
        return self._replace(counts=self.counts[:, genes])


def sample_cells(cells: Cells, labels: Ints, per_type: int, rng: np.random.Generator) -> CellSample:
    """Read at most so many random cells of each type. Cells labelled -1 are never read."""
    drawn = [rng.permutation(np.flatnonzero(labels == k))[:per_type] for k in range(labels.max() + 1)]
    rows = np.sort(np.concatenate(drawn))
    return CellSample(*cells.take(rows), labels[rows])
