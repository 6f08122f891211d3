"""MOMF's published solver, ADMM, with each round fused into one pass over the rows of the data.

The paper keeps the means μ and their dual U. A round reads μ only as μ + U/ρ and only within a row, so a block of
rows can go through the end of one round and the start of the next at once, and U/ρ is the only dense state.
"""

import numpy as np
from scipy.sparse import csr_array

from backdecon._core.kernels import kernel
from backdecon._core.messages import progress
from backdecon._core.types import Floats, Ints

RHO = 2.0
_BLOCK_ENTRIES = 2**19
_TILE_ROWS = 48
"""BLAS multiplies a multiple of so many rows without a slow remainder."""


def solve_admm(data: csr_array, panel: Floats, rounds: int) -> tuple[Floats, Floats, Floats]:
    """Factor counts, rows x genes, around a panel, types x genes. Cells and bulk samples are rows alike.

    Returns the non-negative loadings, the profiles, and by round the distance between the loadings' means and μ.
    """
    counts, genes = np.asarray(data.data, np.float32), np.asarray(data.indices, np.int32)
    starts = data.indptr.astype(np.int64)
    n_rows, n_genes = data.shape
    identity = np.eye(len(panel))
    height = _TILE_ROWS * max(_BLOCK_ENTRIES // n_genes // _TILE_ROWS, 1)
    blocks = [slice(first, first + height) for first in range(0, n_rows, height)]

    # All duals are held divided by ρ.
    profiles, profiles_dual = panel, np.zeros_like(panel)
    loadings = data @ np.linalg.pinv(panel)
    positive, loadings_dual = np.maximum(loadings, 0), np.zeros_like(loadings)
    means_dual = np.zeros(data.shape)
    buffer = np.empty((height, n_genes))
    residuals = np.zeros(rounds)
    for i in progress(range(rounds), "MOMF"):
        inverse = np.linalg.inv(profiles @ profiles.T + identity)
        pulled = panel - profiles_dual
        for rows in blocks:
            block = loadings[rows]
            target = np.matmul(block, profiles, out=buffer[: len(block)])
            if i > 0:
                residuals[i] += _update_means(target, means_dual[rows], counts, genes, starts[rows.start :])
            block[:] = ((profiles @ target.T).T + positive[rows] - loadings_dual[rows]) @ inverse
            pulled += block.T @ target
        profiles = np.linalg.solve(loadings.T @ loadings + identity, pulled)
        profiles_dual += profiles - panel
        loadings_dual += loadings - positive
        positive = np.maximum(loadings + loadings_dual, 0)
    return positive, profiles, np.sqrt(residuals[1:])


@kernel(fastmath={"reassoc", "contract"}, error_model="numpy")
def _update_means(fitted: Floats, dual: Floats, counts: Floats, genes: Ints, starts: Ints) -> float:
    """Solve for μ, advance its dual, and replace `fitted` by their sum. Return the squared distance from μ."""
    distance = 0.0
    # Spreading a row's counts out lets the square roots run as vector instructions.
    dense = np.zeros(fitted.shape[1])
    for row in range(len(fitted)):
        fit, u = fitted[row], dual[row]
        for i in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            dense[np.uint32(genes[i])] = counts[i]
        for gene in range(len(dense)):
            half = (fit[gene] - u[gene] - 1 / RHO) / 2
            mean = half + np.sqrt(half * half + dense[gene] / RHO)
            gap = mean - fit[gene]
            distance += gap * gap
            u[gene] += gap
            fit[gene], dense[gene] = mean + u[gene], 0
    return distance
