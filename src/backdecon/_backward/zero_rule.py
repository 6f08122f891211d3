"""The paper's test of whether zeros carry signal, in closed form."""

import numpy as np

from backdecon._core.types import Floats, Ints

STANDARD_DEVIATIONS = 6
SHARE_OF_GRID = 0.25


def zero_z_scores(zeros: Ints, classes: Ints, n_classes: int) -> Floats:
    """Compare the zeros of each gene group and class of cells with all permutations of the cells.

    A permuted count is a sum, without replacement, of the class's number of per-cell counts (cells x groups).
    """
    n = np.bincount(classes, minlength=n_classes)
    observed = np.array([np.bincount(classes, group, n_classes) for group in zeros.T])
    mean, variance = np.array([[group.mean(), group.var()] for group in zeros.T]).T
    spread = np.sqrt(np.outer(variance, n * (len(classes) - n) / max(len(classes) - 1, 1)))
    return np.divide(observed - np.outer(mean, n), spread, out=np.zeros_like(spread), where=spread > 0)


def zeros_are_informative(z_scores: Floats) -> bool:
    """Tell whether enough of the grid is enriched or depleted."""
    return bool(np.mean(np.abs(z_scores) > STANDARD_DEVIATIONS) >= SHARE_OF_GRID)
