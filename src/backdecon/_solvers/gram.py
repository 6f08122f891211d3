"""Gram matrices of one design under many sets of weights, from a table of the products of its columns."""

from functools import cache

import numpy as np

from backdecon._core.types import Floats, Ints

_TABLE_ENTRIES = 2**23  # 64 MB


class WeightedGram:
    """Maps weights, genes x N, to the N matrices ``Sᵀ diag(w) S`` of a design S, genes x K.

    A small table is built once. A large one is never held whole: each call builds it a block of genes at a time.
    """

    def __init__(self, design: Floats) -> None:
        n_genes, k = design.shape
        self._columns = np.ascontiguousarray(design.T, dtype=np.float64)
        self._n_pairs = k * (k + 1) // 2
        length = max(1, _TABLE_ENTRIES // self._n_pairs)
        self._blocks = [slice(first, first + length) for first in range(0, n_genes, length)]
        self._table = self._products(slice(None)) if n_genes <= length else None

    def __call__(self, weights: Floats) -> Floats:
        """Return the Gram matrices, (N, K, K)."""
        return self.packed(weights).T.take(pair_index(len(self._columns)), axis=1)

    def packed(self, weights: Floats) -> Floats:
        """Return only the distinct entries, pairs x N, in the order of `pair_index`."""
        if self._table is not None:
            return self._table @ weights
        packed = np.zeros((self._n_pairs, weights.shape[1]))
        for genes in self._blocks:
            packed += self._products(genes) @ weights[genes]
        return packed

    def _products(self, genes: slice) -> Floats:
        columns = self._columns[:, genes]
        table = np.empty((self._n_pairs, columns.shape[1]))
        first = 0
        for i, column in enumerate(columns, start=1):
            np.multiply(column, columns[:i], out=table[first : first + i])
            first += i
        return table


@cache
def pair_index(k: int) -> Ints:
    """Return the position of each entry of a symmetric K x K matrix in its lower triangle, read by rows."""
    rows, columns = np.tril_indices(k)
    index = np.empty((k, k), dtype=np.intp)
    index[rows, columns] = index[columns, rows] = np.arange(len(rows))
    return index
