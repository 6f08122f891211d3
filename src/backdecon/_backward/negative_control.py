"""Rearrange each row of a grid so that no order of its columns resembles the original."""

from collections import deque
from itertools import permutations, product
from math import factorial

import numpy as np

from backdecon._core.types import Floats, Ints

MAX_EXHAUSTIVE = 20_000
N_STARTS = 10
MAX_TRIALS = 10_000
"""Swaps that are tried in full, at up to 40 columns; fewer beyond. A large grid gains next to nothing from more."""
N_MATCHINGS = 16
TOLERANCE = 1e-10


def most_unlike(means: Floats, levels: Ints) -> Ints:
    """Return an order of the columns for each row, which maximises the distance to the nearest column order.

    Every new column gets an up and a down level, unless no arrangement but the original's own pattern has that.
    """
    order = _search(means, levels, balanced=True)
    rearranged = np.take_along_axis(levels, order, axis=1)
    if _n_lacking(rearranged) == 0 and sorted(rearranged.T.tolist()) != sorted(levels.T.tolist()):
        return order
    return _search(means, levels, balanced=False)


def _search(means: Floats, levels: Ints, *, balanced: bool) -> Ints:
    n_rows, n_columns = means.shape
    rows = np.arange(n_rows)[:, None]
    levels = levels if balanced else np.zeros_like(levels)  # then every arrangement lacks alike

    def cost(order: Ints) -> tuple[int, float]:
        return _n_lacking(levels[rows, order]), _nearest(means.T @ means[rows, order])[0]

    # The first row stays as it is, since the order of whole columns does not matter.
    if factorial(n_columns) ** (n_rows - 1) <= MAX_EXHAUSTIVE:
        others = product(permutations(range(n_columns)), repeat=n_rows - 1) if n_rows > 1 else [()]
        return min((np.array([range(n_columns), *rest]) for rest in others), key=cost)

    rng = np.random.default_rng(0)  # the control is a function of the grid alone
    identity = np.tile(np.arange(n_columns), (n_rows, 1))
    orders: list[Ints] = []
    n_trials = max(1, int(MAX_TRIALS * min(1, 40 / n_columns) ** 2))
    while len(orders) < N_STARTS and n_trials > 0:
        orders.append(rng.permuted(identity, axis=1))
        n_trials = _descend(orders[-1], means, levels, n_trials)
    return min(orders, key=cost)


def _descend(order: Ints, means: Floats, levels: Ints, n_trials: int) -> int:
    """Swap within rows, in place, until no swap helps or the trials are spent. Return how many are left.

    The overlap under any matching of columns is a lower bound on that under the best. So the matchings that were
    best of late rule out most swaps, without the search for a new one.
    """
    n_rows, n_columns = means.shape
    rows, (left, right) = np.arange(n_rows)[:, None], np.triu_indices(n_columns, 1)
    overlaps = means.T @ means[rows, order]
    lowest, matching = _nearest(overlaps)
    recent = deque([matching], N_MATCHINGS)

    def bounds(row: int, matchings: Ints) -> Floats:
        originals, values = means[row, matchings], means[row, order[row]]
        changes = (originals[:, left] - originals[:, right]) * (values[right] - values[left])
        return (overlaps[matchings, np.arange(n_columns)].sum(axis=1, keepdims=True) + changes).max(axis=0)

    row = n_idle = 0
    while n_idle < n_rows and (n_trials > 0 or _n_lacking(levels[rows, order])):
        lacking = _changes_in_lacking(levels[rows, order], row, left, right)
        # Mending the levels comes first, whatever it does to the overlap.
        mends = lacking.min() < 0
        least = np.where(lacking == lacking.min() if mends else lacking == 0, bounds(row, np.array(recent)), np.inf)
        n_idle += 1
        while mends or (n_trials > 0 and least.min() < lowest - TOLERANCE):
            pair = least.argmin()
            i, j = left[pair], right[pair]
            step = means[row] * (means[row, order[row, j]] - means[row, order[row, i]])
            trial = overlaps.copy()
            trial[:, i] += step
            trial[:, j] -= step
            overlap, matching = _nearest(trial)
            recent.append(matching)
            n_trials -= 1
            if mends or overlap < lowest - TOLERANCE:
                order[row, [i, j]], overlaps, lowest, n_idle = order[row, [j, i]], trial, overlap, 0
                break
            least = np.maximum(least, bounds(row, matching[None]))
            least[pair] = np.inf
        row = (row + 1) % n_rows
    return n_trials


def _nearest(overlaps: Floats) -> tuple[float, Ints]:
    """Return the best overlap, and each new column's original in it.

    All arrangements have one norm, so the distance is large where the best overlap is small.
    """
    from scipy.optimize import linear_sum_assignment

    columns, originals = linear_sum_assignment(overlaps.T, maximize=True)
    return overlaps[originals, columns].sum(), originals


def _changes_in_lacking(levels: Ints, row: int, left: Ints, right: Ints) -> Ints:
    """Return what each swap within a row adds to `_n_lacking`."""
    changes = np.zeros(len(left), int)
    for has_level in (levels == 1, levels == -1):
        own = has_level[row].astype(int)
        depends = (has_level.sum(axis=0) == own).astype(int)  # no other row gives the column this level
        changes += (depends[left] - depends[right]) * (own[left] - own[right])
    return changes


def _n_lacking(levels: Ints) -> int:
    return int(np.count_nonzero(levels.max(axis=0) < 1) + np.count_nonzero(levels.min(axis=0) > -1))
