"""The solver inside the original deconf program, whose departures from NNLS are part of that method's results.

It starts from the previous answer but treats every variable as bound, so a problem with no positive gradient comes
back untouched. Where several variables block a step, it rounds the step's length down to a whole number.
"""

from typing import Any

import numpy as np

from backdecon._core.kernels import kernel
from backdecon._core.types import Floats

from .nnls import factor_row, solve_free


def inexact_nnls(design: Floats, targets: Floats, previous: Floats) -> Floats:
    """Improve `previous`, (N, K), as coefficients of `design`, (M, K), for the columns of `targets`, (M, N).

    A problem that runs out of steps can return negative values.
    """
    tolerance = 10 * 2.2204e-16 * np.abs(design).sum(axis=0).max() * design.size
    solutions = np.ascontiguousarray(previous * (previous >= 0).all(axis=1, keepdims=True))
    _improve_all(design.T @ design, targets.T @ design, solutions, tolerance)
    return solutions


@kernel(error_model="numpy")
def _improve_all(gram: Floats, rhs: Floats, solutions: Floats, tolerance: float) -> None:
    n, k = rhs.shape
    factor, work, free, is_free = np.empty((k, k)), np.empty((2, k)), np.empty(k, np.int64), np.empty(k, np.bool_)
    target = work[0]
    # Not literals, for which numba would compile the callees a second time.
    size: Any
    no_anchor: Any = np.int64(-1)
    for problem in range(n):
        b, x = rhs[problem], solutions[problem]
        is_free[:] = False
        size, steps = np.int64(0), 0
        while steps <= 3 * k:
            entering, steepest = -1, tolerance
            for j in range(k):
                if not is_free[j]:
                    descent = b[j]
                    for m in range(k):
                        descent -= gram[j, m] * x[m]
                    if descent > steepest:
                        entering, steepest = j, descent
            if entering < 0:
                break
            free[size], is_free[entering] = entering, True
            factor_row(gram, free, size, factor)
            size += 1

            while True:
                solve_free(factor, b, free, size, no_anchor, work)
                step, n_blocking = np.inf, 0
                for i in range(size):
                    if target[i] <= tolerance:
                        step = min(step, x[free[i]] / (x[free[i]] - target[i]))
                        n_blocking += 1
                steps += n_blocking > 0
                if n_blocking == 0 or steps > 3 * k:
                    break
                if n_blocking > 1:
                    step = np.floor(step)
                for j in range(k):
                    x[j] *= 1 - step
                kept = 0
                for i in range(size):
                    j = free[i]
                    x[j] += step * target[i]
                    if abs(x[j]) < tolerance:
                        is_free[j] = False
                        continue
                    free[kept] = j
                    if kept < i:
                        factor_row(gram, free, kept, factor)
                    kept += 1
                size = kept

            x[:] = 0
            for i in range(size):
                x[free[i]] = target[i]
