"""Rearrange each row of a grid so that no order of its columns resembles the original."""

from itertools import combinations, permutations, product
from math import factorial

import numpy as np
from scipy.optimize import linear_sum_assignment

from backdecon._core.types import Floats, Ints

MAX_EXHAUSTIVE = 20_000
N_STARTS = 10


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

    def cost(order: Ints) -> tuple[int, float]:
        # All arrangements have one norm, so the distance is large where the best overlap is small.
        overlaps = means.T @ means[rows, order]
        overlap = overlaps[linear_sum_assignment(overlaps, maximize=True)].sum()
        return _n_lacking(levels[rows, order]) if balanced else 0, overlap

    # The first row stays as it is, since the order of whole columns does not matter.
    if factorial(n_columns) ** (n_rows - 1) <= MAX_EXHAUSTIVE:
        others = product(permutations(range(n_columns)), repeat=n_rows - 1) if n_rows > 1 else [()]
        return min((np.array([range(n_columns), *rest]) for rest in others), key=cost)

    def descend(order: Ints) -> Ints:
        lowest, improved = cost(order), True
        while improved:
            improved = False
            for row, (i, j) in product(range(n_rows), combinations(range(n_columns), 2)):
                trial = order.copy()
                trial[row, [i, j]] = order[row, [j, i]]
                if (trial_cost := cost(trial)) < lowest:
                    order, lowest, improved = trial, trial_cost, True
        return order

    rng = np.random.default_rng(0)  # the control is a function of the grid alone
    identity = np.tile(np.arange(n_columns), (n_rows, 1))
    return min((descend(rng.permuted(identity, axis=1)) for _ in range(N_STARTS)), key=cost)


def _n_lacking(levels: Ints) -> int:
    return int(np.count_nonzero(levels.max(axis=0) < 1) + np.count_nonzero(levels.min(axis=0) > -1))
