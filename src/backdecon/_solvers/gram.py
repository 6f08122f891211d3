"""Gram matrices of one design under many sets of weights."""

import numpy as np
from numpy.typing import DTypeLike

from backdecon._core.kernels import kernel
from backdecon._core.types import Floats

from .layout import aligned_zeros, pair_index

_TABLE_ENTRIES = 2**19
_TILE = 4
_BLOCK_BYTES = 4096


class WeightedGram:
    """Maps weights, genes x N, to the N matrices ``Sᵀ diag(w) S`` of a design S, genes x K.

    With `dtype` float32 the sums are twice as fast, and good to six digits.
    """

    def __init__(self, design: Floats, dtype: DTypeLike = np.float64) -> None:
        n_genes, self._k = design.shape
        self._table = None
        if dtype == np.float64 and n_genes * self._k**2 <= 2 * _TABLE_ENTRIES:
            # A small job is one product with a table of the columns' products, and need not wait for numba to load.
            columns = np.ascontiguousarray(design.T, np.float64)
            self._table = np.concatenate([column * columns[: i + 1] for i, column in enumerate(columns)])
            return
        n_blocks = -(-n_genes * np.dtype(dtype).itemsize // _BLOCK_BYTES)
        # An odd number of cache lines keeps the rows of a block from evicting each other.
        length = 16 * (-(-n_genes // (16 * n_blocks)) | 1)
        self._blocks = aligned_zeros((-(-n_genes // length), -(-self._k // _TILE) * _TILE, length), dtype)
        for block, first in zip(self._blocks, range(0, n_genes, length), strict=True):
            block[: self._k, : n_genes - first] = design[first : first + length].T

    def __call__(self, weights: Floats) -> Floats:
        """Return the Gram matrices, (N, K, K), in double precision."""
        if self._table is not None:
            return (self._table @ weights).T.take(pair_index(self._k), axis=1)
        _, height, length = self._blocks.shape
        grams = np.zeros((weights.shape[1], height, height))
        scratch = aligned_zeros((_TILE, length), self._blocks.dtype)
        _add_blocks(self._blocks, np.require(weights.T, scratch.dtype, ["C", "W"]), scratch, grams)
        return grams[:, : self._k, : self._k]


@kernel(fastmath={"reassoc", "contract"})
def _add_blocks(blocks: Floats, weights: Floats, scaled: Floats, grams: Floats) -> None:
    """Fill each matrix in tiles of 4 x 4, whose sums stay in registers while a block of genes goes by."""
    n_blocks, height, length = blocks.shape
    for block in range(n_blocks):
        columns = blocks[block]
        for problem in range(len(weights)):
            weight, gram = weights[problem, block * length : (block + 1) * length], grams[problem]
            for i in range(0, height, _TILE):
                for row in range(_TILE):
                    for g in range(len(weight)):
                        scaled[row, g] = weight[g] * columns[i + row, g]
                    scaled[row, len(weight) :] = 0
                for j in range(0, i + 1, _TILE):
                    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = d0 = d1 = d2 = d3 = blocks.dtype.type(0)
                    for g in range(length):
                        a, b, c, d = scaled[0, g], scaled[1, g], scaled[2, g], scaled[3, g]
                        s0, s1, s2, s3 = columns[j, g], columns[j + 1, g], columns[j + 2, g], columns[j + 3, g]
                        a0, a1, a2, a3 = a0 + a * s0, a1 + a * s1, a2 + a * s2, a3 + a * s3
                        b0, b1, b2, b3 = b0 + b * s0, b1 + b * s1, b2 + b * s2, b3 + b * s3
                        c0, c1, c2, c3 = c0 + c * s0, c1 + c * s1, c2 + c * s2, c3 + c * s3
                        d0, d1, d2, d3 = d0 + d * s0, d1 + d * s1, d2 + d * s2, d3 + d * s3
                    for at, total in enumerate((a0, a1, a2, a3, b0, b1, b2, b3, c0, c1, c2, c3, d0, d1, d2, d3)):
                        gram[i + at // _TILE, j + at % _TILE] += total
    for gram in grams:
        for i in range(height):
            for j in range(i):
                gram[j, i] = gram[i, j]
