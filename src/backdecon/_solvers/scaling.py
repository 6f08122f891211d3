"""Rescaling of columns that leaves the degenerate ones at zero."""

import numpy as np

from backdecon._core.types import Floats


def z_scores(columns: Floats) -> Floats:
    """Centre each column and divide it by its standard deviation. A constant column becomes zeros."""
    # Unlike its mean, the first value leaves a constant column without rounding error.
    centred = np.subtract(columns, columns[:1], dtype=np.float64)
    centred -= centred.mean(axis=0)
    spread = np.sqrt(np.einsum("ij,ij->j", centred, centred) / max(len(columns) - 1, 1))
    centred *= 1 / np.where(spread > 0, spread, 1)
    return centred
