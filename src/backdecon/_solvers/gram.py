"""Gram matrices of one design under many sets of weights, from a table of the products of its columns."""

import numpy as np

from backdecon._types import Floats

_TABLE_ENTRIES = 2**23  # 64 MB


class WeightedGram:
    """Maps weights, genes x N, to the N matrices ``Sᵀ diag(w) S`` of a design S, genes x K.

    A small table is built once. A large one is never held whole: each call builds it a block of genes at a time.
    """

    def __init__(self, design: Floats) -> None:
        n_genes, k = design.shape
        self._columns = np.ascontiguousarray(design.T, dtype=np.float64)
        rows, columns = np.triu_indices(k)
        self._n_pairs = len(rows)
        self._pair = np.empty((k, k), dtype=np.intp)
        self._pair[rows, columns] = self._pair[columns, rows] = np.arange(self._n_pairs)
        length = max(1, _TABLE_ENTRIES // self._n_pairs)
        self._blocks = [slice(first, first + length) for first in range(0, n_genes, length)]
        self._table = self._products(slice(None)) if n_genes <= length else None

    def __call__(self, weights: Floats) -> Floats:
        """Return the Gram matrices, (N, K, K)."""
        if self._table is not None:
            packed = weights.T @ self._table.T
        else:
            packed = np.zeros((weights.shape[1], self._n_pairs))
            for genes in self._blocks:
                packed += weights[genes].T @ self._products(genes).T
        return packed.take(self._pair, axis=1)

    def _products(self, genes: slice) -> Floats:
        columns = self._columns[:, genes]
        table = np.empty((self._n_pairs, columns.shape[1]))
        for i, column in enumerate(columns):
            np.multiply(column, columns[i:], out=table[self._pair[i, i] : self._pair[i, -1] + 1])
        return table
