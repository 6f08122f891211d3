"""Many small unconstrained least-squares problems, some of which may be singular."""

import numpy as np

from backdecon._core.kernels import kernel
from backdecon._core.types import Bools, Floats

from .layout import aligned_zeros

DEPENDENT = 1e-12
"""A column with less than this share of its squared length outside the span of the earlier ones depends on them."""
_LANE_BYTES = 256


def least_squares(gram: Floats, rhs: Floats) -> tuple[Floats, Bools]:
    """Solve the normal equations (N, K, K) and (N, K), and say which problems have full rank.

    As in R's regressions, a column that is zero or depends on earlier ones gets the coefficient zero.
    LAPACK's batched solvers would raise for the whole batch instead.
    """
    rows, columns = np.tril_indices(rhs.shape[1])
    x, independence = packed_least_squares(np.vstack([gram[:, rows, columns].T, rhs.T]), rhs.shape[1])
    return x.T.copy(), independence > DEPENDENT


def packed_least_squares(equations: Floats, k: int) -> tuple[Floats, Floats]:
    """Solve N problems in their own precision. A column holds a Gram matrix's lower triangle by rows, then its rhs.

    Returns the solutions, K x N, and for each problem the least share of a column that the earlier ones do not span.
    """
    n = equations.shape[1]
    lanes = min(n, _LANE_BYTES // equations.itemsize)
    x, independence = np.empty((k, n)), np.ones(n)
    if n:
        _solve(
            np.ascontiguousarray(equations), aligned_zeros((len(equations), lanes), equations.dtype), x, independence
        )
    return x, independence


@kernel(fastmath={"contract"}, error_model="numpy")
def _solve(equations: Floats, factor: Floats, solutions: Floats, independence: Floats) -> None:
    """Factor many problems side by side, so that each step of Cholesky's method is one vector operation.

    The right-hand side rides along as row K, which does the forward substitution. The diagonal is stored inverted.
    """
    (k, n), lanes = solutions.shape, factor.shape[1]
    for first in range(0, n, lanes):
        width = min(lanes, n - first)
        for at in range(len(factor)):
            source = equations[at, first:]
            for p in range(width):
                factor[at, p] = source[p]
        for i in range(k + 1):
            row = factor[i * (i + 1) // 2 :]
            for j in range(min(i + 1, k)):
                above, entry = factor[j * (j + 1) // 2 :], row[j]
                for m in range(0, j - j % 4, 4):
                    for p in range(lanes):
                        entry[p] -= (
                            row[m, p] * above[m, p]
                            + row[m + 1, p] * above[m + 1, p]
                            + row[m + 2, p] * above[m + 2, p]
                            + row[m + 3, p] * above[m + 3, p]
                        )
                for m in range(j - j % 4, j):
                    for p in range(lanes):
                        entry[p] -= row[m, p] * above[m, p]
                if j < i:
                    for p in range(lanes):
                        entry[p] *= above[j, p]
                    continue
                for p in range(width):
                    share = entry[p] / equations[i * (i + 3) // 2, first + p]
                    independence[first + p] = min(independence[first + p], share if share > 0 else 0.0)
                    entry[p] = 1 / np.sqrt(entry[p]) if share > DEPENDENT else 0.0
                entry[width:] = 0
        x = factor[k * (k + 1) // 2 :]
        for j in range(k - 1, -1, -1):
            row = factor[j * (j + 1) // 2 :]
            for p in range(width):
                x[j, p] *= row[j, p]
                solutions[j, first + p] = x[j, p]
            for m in range(j):
                for p in range(lanes):
                    x[m, p] -= row[m, p] * x[j, p]
