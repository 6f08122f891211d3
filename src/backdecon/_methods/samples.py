"""The bulk for methods that pass over all its genes many times."""

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from backdecon._core.types import Ints
from backdecon._matrix.bulk import Matrix
from backdecon._matrix.view import BulkView
from backdecon._solvers.batches import each_batch

_VALUES_PER_BATCH = 2**19


def by_sample(view: BulkView, genes: Ints, dtype: DTypeLike) -> Matrix:
    """Return samples x these genes, per million. A sparse bulk stays sparse, and a dense one is copied only once."""
    size = max(_VALUES_PER_BATCH // len(genes), 16)

    def read(batch: slice) -> np.ndarray:
        return view.take(batch).per_million(genes).T

    if sparse.issparse(view.bulk.values):
        parts = each_batch(lambda batch: sparse.csr_array(read(batch), dtype=dtype), view.n_samples, size, "Reading")
        return sparse.vstack(list(parts), format="csr")
    values = np.empty((view.n_samples, len(genes)), dtype)
    for i, part in enumerate(each_batch(read, view.n_samples, size, "Reading")):
        values[i * size : (i + 1) * size] = part
    return values
