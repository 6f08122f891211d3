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
        loadings = np.zeros((counts.shape[0], self._n_types), np.float32)
        genes, starts = counts.indices.astype(np.int32, copy=False).view(np.uint32), counts.indptr.astype(np.int64)
        values = counts.data.astype(np.float32, copy=False)
        _fit_cells(values, genes, starts, self._profiles, self._even, self._rounds, loadings)
        return normalised(loadings, axis=1)


@_loop
def _fit_cells(
    counts: Floats, genes: Ints, starts: Ints, profiles: Floats, even: Floats, rounds: int, out: Floats
) -> None:
    """Fit each cell with the types that an even mixture of all types most lacks."""
    size = min(out.shape[1], TYPES_PER_CELL)
    longest = np.diff(starts).max() if len(out) else 0
    # A cell's genes are gathered side by side, so that the loops over them become vector instructions.
    gathered = np.zeros((size + -size % 4, 16 * (longest // 16 + 1 | 1)), np.float32)
    pull, ratio = np.empty(profiles.shape[1], np.float32), np.empty(longest, np.float32)
    for cell in range(len(out)):
        count, gene = counts[starts[cell] : starts[cell + 1]], genes[starts[cell] : starts[cell + 1]]
        for i in range(len(gene)):
            ratio[i] = count[i] / even[gene[i]]
        _sum_rows(profiles, gene, ratio, pull)
        chosen = np.argsort(-pull[: out.shape[1]])[:size].astype(np.uint32)
        for first in range(0, len(gene), 64):
            some = gene[first : first + 64]
            for j, k in enumerate(chosen):
                row = gathered[j, first:]
                for i in range(len(some)):
                    row[i] = profiles[some[i], k]
        loading = np.zeros(len(gathered), np.float32)
        for j, k in enumerate(chosen):
            loading[j] = (pull[k] / (pull[chosen[0]] + _FLOOR)) ** _HEAD_START + 0.01
        loading *= count.sum() / loading.sum()
        _climb(count, gathered, loading, rounds, ratio[: len(gene)])
        for j, k in enumerate(chosen):
            out[cell, k] = loading[j]


@_loop
def _sum_rows(matrix: Floats, rows: Ints, weights: Floats, total: Floats) -> None:
    total[:] = 0
    for i in range(0, len(rows) - 3, 4):
        a, b, c, d = rows[i], rows[i + 1], rows[i + 2], rows[i + 3]
        u, v, w, x = weights[i], weights[i + 1], weights[i + 2], weights[i + 3]
        for k in range(len(total)):
            total[k] += u * matrix[a, k] + v * matrix[b, k] + w * matrix[c, k] + x * matrix[d, k]
    for i in range(len(rows) - len(rows) % 4, len(rows)):
        for k in range(len(total)):
            total[k] += weights[i] * matrix[rows[i], k]


@_loop
def _climb(count: Floats, profiles: Floats, loading: Floats, rounds: int, ratio: Floats) -> None:
    """Take EM steps with Nesterov's momentum, four types at a time."""
    point, gain = loading.copy(), np.empty(len(profiles), np.float32)
    for step in range(rounds):
        ratio[:] = _FLOOR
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
