"""Many small constrained least-squares problems, solved exactly from their Gram matrices.

Both solvers are the active-set method of Lawson and Hanson on a Cholesky factor that grows a row at a time.
Every threshold is relative, so the scale of a problem and of each column is immaterial.
"""

from typing import Any

import numpy as np

from backdecon._core.kernels import kernel
from backdecon._core.types import Floats, Ints

_ROUNDING = 4 * float(np.finfo(np.float64).eps)
# A column with less than this share of its squared length outside the span of the others is left out of a start.
_DEPENDENT = 1e-10
_MANY_COLUMNS = 16
_WELL_CONDITIONED = 1e6


def nnls(gram: Floats, rhs: Floats, start: Floats | None = None) -> Floats:
    """Minimise ``|S x - y|²`` over ``x >= 0``, for each of N problems.

    Parameters
    ----------
    gram
        ``SᵀS``: (K, K) if the problems share it, else (N, K, K). If it is singular, one of the minimisers is returned.
    rhs
        ``Sᵀy``: (N, K).
    start
        (N, K), such as the previous round's answer. Its zeros are a first guess at the answer's, and only save time.

    Returns
    -------
    (N, K). A problem that holds a value which is not finite gives a row of NaN.
    """
    n, k = rhs.shape
    x = None
    if gram.shape == (k, k) and start is not None and n > k >= _MANY_COLUMNS and (start > 0).mean() > 0.5:
        x = _solve_dual(gram, rhs, start)
    return _solve(gram, rhs, start, on_simplex=False) if x is None else x


def simplex_qp(gram: Floats, rhs: Floats, start: Floats | None = None) -> Floats:
    """Minimise ``|S x - y|²`` over ``x >= 0`` with ``sum(x) = 1``. Arguments and result are as in `nnls`."""
    x = _solve(gram, rhs, start, on_simplex=True)
    return x / x.sum(axis=1, keepdims=True)


def _solve_dual(gram: Floats, rhs: Floats, start: Floats) -> Floats | None:
    """Solve for the multipliers of the zeros, which are the fewer. Return None unless the inverse is accurate."""
    used = gram.diagonal() > 0
    if not (used.any() and np.isfinite(gram).all() and np.isfinite(rhs).all()):
        return None
    scale = gram.diagonal()[used] ** -0.5
    values, vectors = np.linalg.eigh(gram[np.ix_(used, used)] * scale * scale[:, None])
    if values[0] * _WELL_CONDITIONED < values[-1]:
        return None
    root = np.zeros((len(gram), len(values)))
    root[used] = scale[:, None] * vectors / np.sqrt(values)
    inverse = root @ root.T
    x = rhs @ inverse
    multipliers = _solve(inverse, -x, 1.0 * (start <= 0), on_simplex=False)
    x += multipliers @ inverse
    x *= multipliers == 0
    return np.maximum(x, 0, out=x)


def _solve(gram: Floats, rhs: Floats, start: Floats | None, *, on_simplex: bool) -> Floats:
    n, k = rhs.shape
    if gram.shape not in {(k, k), (n, k, k)}:
        raise ValueError(f"The Gram matrices have shape {gram.shape}; pass {(k, k)} or {(n, k, k)}.")
    grams = gram.reshape(-1, k, k)
    if on_simplex:
        # A constant added to every entry changes nothing on the simplex, and gives a zero column a pivot.
        diagonal = grams.diagonal(axis1=1, axis2=2)
        shortest = diagonal.min(axis=1, where=diagonal > 0, initial=np.inf)
        grams = grams + np.where(np.isfinite(shortest), shortest, 1)[:, None, None]
    x = np.ones((n, k)) if start is None else np.array(start, np.float64, order="C")
    # One dtype and layout, so that the kernel is compiled once.
    grams, rhs = (np.require(array, np.float64, ["C", "W"]) for array in (grams, rhs))
    _solve_all(grams, rhs, x, on_simplex)
    if not (np.isfinite(grams).all() and np.isfinite(rhs).all()):
        x[~(np.isfinite(grams).all(axis=(1, 2)) & np.isfinite(rhs).all(axis=1))] = np.nan
    return x


@kernel(error_model="numpy")
def _solve_all(grams: Floats, rhs: Floats, solutions: Floats, on_simplex: bool) -> None:
    """Overwrite each start in `solutions` with its problem's minimiser."""
    n, k = rhs.shape
    factor, work, free = np.empty((k, k)), np.empty((2, k)), np.empty(k, np.int64)
    target = work[0]
    for problem in range(n):
        gram, b, x = grams[problem % len(grams)], rhs[problem], solutions[problem]
        size: Any = np.int64(0)  # For a literal, numba would compile the callees a second time.
        for j in range(k):
            free[size] = j
            if x[j] > 0 and factor_row(gram, free, size, factor) > _DEPENDENT * gram[j, j]:
                size += 1
            x[j] = 0
        if on_simplex and size == 0:
            free[0] = 0
            factor_row(gram, free, size, factor)
            size = 1

        # The method is finite; the bound only ends cycles among points that are equal up to rounding.
        for _ in range(50 * k):
            # On the simplex only differences between columns matter; those from the shortest are the most accurate.
            anchor: Any = np.int64(-1)
            for i in range(size if on_simplex else 0):
                if anchor < 0 or gram[free[i], free[i]] < gram[anchor, anchor]:
                    anchor = free[i]
            solve_free(factor, b, free, size, anchor, work)
            # Walk towards the target until a coordinate reaches zero. From the start, x = 0, all that block go at once.
            step, blocking = np.inf, -1
            for i in range(size):
                if target[i] <= 0:
                    reach = x[free[i]] / (x[free[i]] - target[i]) if x[free[i]] > 0 else 0.0
                    if reach < step:
                        step, blocking = reach, i
            if blocking < 0:
                for i in range(size):
                    x[free[i]] = target[i]
                entering = _entering(gram, b, x, free, size, anchor, work)
                if entering < 0 or size == k:
                    break
                free[size] = entering
                factor_row(gram, free, size, factor)
                size += 1
                continue
            if step == 0 and blocking == size - 1 and x[free[0]] > 0:
                break  # The column that just entered cannot move: its gradient was rounding error.
            kept = 0
            for i in range(size):
                j = free[i]
                x[j] += step * (target[i] - x[j])
                if i == blocking or (x[j] <= 0 and target[i] <= 0):
                    x[j] = 0
                    continue
                free[kept] = j
                if kept < i:
                    factor_row(gram, free, kept, factor)
                kept += 1
            size = kept


@kernel(error_model="numpy")
def factor_row(gram: Floats, free: Ints, row: int, factor: Floats) -> float:
    """Fill one row of the free columns' Cholesky factor, whose diagonal is stored inverted, and return its pivot."""
    j = free[row]
    pivot = gram[j, j]
    for i in range(row):
        value = gram[j, free[i]]
        for m in range(i):
            value -= factor[row, m] * factor[i, m]
        factor[row, i] = value * factor[i, i]
        pivot -= factor[row, i] * factor[row, i]
    # With a floor under its pivot, a dependent column takes a long step that pushes another column out.
    floor = _ROUNDING * gram[j, j]
    factor[row, row] = 1 / np.sqrt(pivot if pivot > floor else floor)
    return pivot


@kernel(error_model="numpy")
def solve_free(factor: Floats, b: Floats, free: Ints, size: int, anchor: int, work: Floats) -> None:
    """Put the minimiser over the free columns, whatever its signs, into ``work[0]``."""
    on_simplex = anchor >= 0
    offset = b[anchor] if on_simplex else 0.0
    for side in range(2 if on_simplex else 1):
        for i in range(size):
            value = 1.0 if side else b[free[i]] - offset
            for m in range(i):
                value -= factor[i, m] * work[side, m]
            work[side, i] = value * factor[i, i]
    if on_simplex:
        shortfall, norm = 1.0, 0.0
        for i in range(size):
            shortfall -= work[0, i] * work[1, i]
            norm += work[1, i] * work[1, i]
        for i in range(size):
            work[0, i] += shortfall / norm * work[1, i]
    for i in range(size - 1, -1, -1):
        work[0, i] *= factor[i, i]
        for m in range(i):
            work[0, m] -= factor[i, m] * work[0, i]


@kernel(error_model="numpy")
def _entering(gram: Floats, b: Floats, x: Floats, free: Ints, size: int, anchor: int, work: Floats) -> int:
    """Return the column at zero along which the objective falls fastest, or -1 at the optimum."""
    on_simplex = anchor >= 0
    descent, magnitude, offset = work[0], work[1], b[anchor] if on_simplex else 0.0
    for j in range(len(b)):
        descent[j], magnitude[j] = b[j] - offset, abs(b[j] - offset)
    for i in range(size):
        column, weight = free[i], x[free[i]]
        given = gram[anchor, column] * weight if on_simplex else 0.0
        for j in range(len(b)):
            own = gram[column, j] * weight
            descent[j] -= own - given
            magnitude[j] += abs(own) + abs(given)
    best, entering = 0.0, -1
    for j in range(len(b)):
        if descent[j] > _ROUNDING * len(b) * magnitude[j] and x[j] <= 0 and gram[j, j] > 0:
            slope = descent[j] / np.sqrt(gram[j, j])
            if slope > best:
                best, entering = slope, j
    return entering
