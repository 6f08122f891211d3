"""The loadings of single cells under MOMF's Poisson likelihood, which touches only their non-zero counts."""

import numpy as np
from scipy.sparse import csr_array

from backdecon._core.fractions import normalised
from backdecon._core.kernels import kernel
from backdecon._core.types import Floats, Ints
from backdecon._solvers.layout import aligned_zeros

ROUNDS = 14
TYPES_PER_CELL = 12
"""No cell is a mixture of more types than this, so each is fitted with those that promise most."""
_HEAD_START = 8
"""EM is slow to part related types, so it starts from this power of their slopes."""
_FLOOR = np.float32(1e-12)
_loop = kernel(fastmath={"reassoc", "contract"}, error_model="numpy")


class Projection:
    """Maps counts, cells x genes, to the share of each cell's RNA that each profile (genes x types) explains."""

    def __init__(self, profiles: Floats, rounds: int = ROUNDS) -> None:
        n_genes, self._n_types = profiles.shape
        self._profiles = aligned_zeros((n_genes, self._n_types + -self._n_types % 16), np.float32)
        self._profiles[:, : self._n_types] = normalised(profiles, axis=0)
        self._even, self._rounds = self._profiles.sum(axis=1) / self._n_types + _FLOOR, rounds

    def __call__(self, counts: csr_array) -> Floats:
        """Return cells x types."""
        genes, starts = counts.indices.astype(np.int32, copy=False).view(np.uint32), counts.indptr.astype(np.int64)
        cells = counts.data.astype(np.float32, copy=False), genes, starts
        # Each cell is fitted with the types that an even mixture of all types most lacks.
        slopes = np.zeros((counts.shape[0], self._profiles.shape[1]), np.float32)
        _add_slopes(cells[0] / self._even.take(genes), genes, starts, self._profiles, slopes)
        chosen = np.argsort(-slopes[:, : self._n_types], axis=1)[:, :TYPES_PER_CELL].astype(np.uint32)
        slopes, size = np.take_along_axis(slopes, chosen, axis=1), chosen.shape[1]

        fits = np.zeros((len(chosen), size + -size % 4), np.float32)
        fits[:, :size] = normalised((slopes / (slopes[:, :1] + _FLOOR)) ** _HEAD_START + 0.01, axis=1)
        fits *= counts.sum(axis=1).reshape(-1, 1)
        gathered = np.zeros((fits.shape[1], 16 * (np.diff(starts).max(initial=0) // 16 + 1 | 1)), np.float32)
        _fit_cells(*cells, self._profiles, chosen, self._rounds, gathered, fits)
        loadings = np.zeros((len(chosen), self._n_types), np.float32)
        np.put_along_axis(loadings, chosen, fits[:, :size], axis=1)
        return normalised(loadings, axis=1)


@_loop
def _add_slopes(ratios: Floats, genes: Ints, starts: Ints, profiles: Floats, slopes: Floats) -> None:
    """Multiply a sparse matrix by the profiles, four values at a time."""
    for cell in range(len(slopes)):
        total, last = slopes[cell], starts[cell + 1]
        for i in range(starts[cell], last - 3, 4):
            a, b, c, d = genes[i], genes[i + 1], genes[i + 2], genes[i + 3]
            u, v, w, x = ratios[i], ratios[i + 1], ratios[i + 2], ratios[i + 3]
            for k in range(len(total)):
                total[k] += u * profiles[a, k] + v * profiles[b, k] + w * profiles[c, k] + x * profiles[d, k]
        for i in range(last - (last - starts[cell]) % 4, last):
            for k in range(len(total)):
                total[k] += ratios[i] * profiles[genes[i], k]


@_loop
def _fit_cells(
    counts: Floats,
    genes: Ints,
    starts: Ints,
    profiles: Floats,
    chosen: Ints,
    rounds: int,
    gathered: Floats,
    fits: Floats,
) -> None:
    """Improve each cell's fit. Its genes are gathered side by side, so that loops over them use vector instructions."""
    for cell in range(len(fits)):
        count, gene = counts[starts[cell] : starts[cell + 1]], genes[starts[cell] : starts[cell + 1]]
        for first in range(0, len(gene), 64):
            some = gene[first : first + 64]
            for j in range(chosen.shape[1]):
                row, k = gathered[j, first:], chosen[cell, j]
                for i in range(len(some)):
                    row[i] = profiles[some[i], k]
        _climb(count, gathered, fits[cell], rounds)


@_loop
def _climb(count: Floats, profiles: Floats, loading: Floats, rounds: int) -> None:
    """Take EM steps with Nesterov's momentum, four types at a time."""
    point, gain, ratio = loading.copy(), loading.copy(), count.copy()
    for step in range(rounds):
        for i in range(len(count)):
            ratio[i] = _FLOOR
        for k in range(0, len(profiles), 4):
            a, b, c, d = point[k], point[k + 1], point[k + 2], point[k + 3]
            for i in range(len(count)):
                ratio[i] += (
                    a * profiles[k, i] + b * profiles[k + 1, i] + c * profiles[k + 2, i] + d * profiles[k + 3, i]
                )
        for i in range(len(count)):
            ratio[i] = count[i] / ratio[i]
        for k in range(0, len(profiles), 4):
            a = b = c = d = np.float32(0)
            for i in range(len(count)):
                a, b = a + ratio[i] * profiles[k, i], b + ratio[i] * profiles[k + 1, i]
                c, d = c + ratio[i] * profiles[k + 2, i], d + ratio[i] * profiles[k + 3, i]
            gain[k], gain[k + 1], gain[k + 2], gain[k + 3] = a, b, c, d
        for k in range(len(profiles)):
            moved = point[k] * gain[k] + _FLOOR * (gain[k] > 0)
            point[k] = moved * min(max(moved / (loading[k] + _FLOOR), 0.25), 4) ** ((step + 1) / (step + 3))
            loading[k] = moved
