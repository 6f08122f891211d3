"""MOMF's Poisson likelihood of single cells, which touches only their non-zero counts."""

import numpy as np
from scipy.sparse import csr_array

from backdecon._core.kernels import kernel
from backdecon._core.types import Floats, Ints
from backdecon._solvers.scaling import shares

PROJECTION_ROUNDS = 50
_FLOOR = np.float32(1e-12)


def update_cells(counts: csr_array, profiles: Floats, loadings: Floats, rounds: int) -> tuple[Floats, Floats, float]:
    """Take EM steps on the loadings, cells x types, under fixed profiles, genes x types.

    Returns the new loadings and, for those, the counts expected from each gene and type, and the log-likelihood.
    """
    loadings = loadings.astype(np.float32, order="C")
    totals = profiles.sum(axis=0)
    ratios = np.empty(counts.nnz, np.float32)
    _update_loadings(
        counts.data.astype(np.float32, copy=False),
        counts.indices.astype(np.int32, copy=False),
        counts.indptr.astype(np.int64),
        np.ascontiguousarray(profiles, np.float32),
        totals.astype(np.float32),
        loadings,
        rounds,
        ratios,
    )
    expected = profiles * (csr_array((ratios, counts.indices, counts.indptr), counts.shape).T @ loadings)
    # Up to a constant: the log of a count over its mean has fewer digits to lose than the log of the mean.
    log_likelihood = -np.sum(counts.data * np.log(ratios), dtype=float) - (loadings @ totals).sum()
    return loadings, expected, log_likelihood


def project(profiles: Floats, counts: csr_array) -> Floats:
    """Return the share of each cell's RNA that each profile explains, cells x types."""
    known = profiles.any(axis=1)
    start = np.ones((counts.shape[0], profiles.shape[1]))
    loadings, _, _ = update_cells(counts[:, known], profiles[known], start, PROJECTION_ROUNDS)
    return shares(loadings, axis=1)


@kernel(fastmath={"reassoc", "contract"}, error_model="numpy")
def _update_loadings(
    counts: Floats,
    genes: Ints,
    starts: Ints,
    profiles: Floats,
    totals: Floats,
    loadings: Floats,
    rounds: int,
    ratios: Floats,
) -> None:
    """Update `loadings` in place, and leave each count's ratio to its mean in `ratios`."""
    n_types = len(totals)
    # A cell's genes are gathered side by side, so that the loops over them become vector instructions.
    gathered = np.empty((n_types, len(profiles)), np.float32)
    for cell in range(len(loadings)):
        first, last = starts[cell], starts[cell + 1]
        count, gene, ratio, loading = counts[first:last], genes[first:last], ratios[first:last], loadings[cell]
        for i in range(len(gene)):
            for k in range(n_types):
                gathered[k, i] = profiles[np.uint32(gene[i]), k]
        for step in range(rounds + 1):
            for i in range(len(gene)):
                ratio[i] = _FLOOR
            for k in range(n_types):
                weight = loading[k]
                for i in range(len(gene)):
                    ratio[i] += weight * gathered[k, i]
            for i in range(len(gene)):
                ratio[i] = count[i] / ratio[i]
            if step == rounds:
                break
            for k in range(n_types):
                total = np.float32(0)
                for i in range(len(gene)):
                    total += ratio[i] * gathered[k, i]
                loading[k] = max(loading[k] * total / totals[k], _FLOOR)
