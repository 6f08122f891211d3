"""Recover counts from normalised cells: a cell's values are whole multiples of what one molecule became."""

import numpy as np
from scipy.sparse import csr_array

from backdecon._core.kernels import kernel
from backdecon._core.types import Floats

MAX_SMALLEST_COUNT = 30
"""In a deep cell with few genes, the smallest count need not be one."""
TOLERANCE = 0.05
MISFITS = 0.1
"""The share of values that may miss a whole number, as large ones do once the logarithms were rounded."""


def are_recoverable(cells: csr_array) -> bool:
    """Tell whether nearly every cell is its counts times a factor."""
    is_telling = cells.max(axis=1).toarray().ravel() > 0
    return bool(is_telling.any() and np.mean(one_molecule(cells.data, cells.indptr)[is_telling] > 0) >= 0.97)


def one_molecule(data: np.ndarray, indptr: np.ndarray) -> Floats:
    """Return for each row the value that stands for a count of one, or zero if there is none."""
    return _largest_divisors(data.astype(np.float32, copy=False), indptr.astype(np.int32, copy=False))


def usual_small_value(data: np.ndarray, indptr: np.ndarray) -> Floats:
    """Return each row's lower tercile. Most genes of a droplet are seen once, so this is about one molecule."""
    rows = (row[row > 0] for row in np.split(data, indptr[1:-1]))
    return np.array([np.partition(row, len(row) // 3)[len(row) // 3] if len(row) else 1.0 for row in rows], float)


def are_mostly_single(cells: csr_array) -> bool:
    """Tell whether many values lie near `usual_small_value`, as they do if it stands for one molecule."""
    multiples = cells.data / np.repeat(usual_small_value(cells.data, cells.indptr), np.diff(cells.indptr))
    return bool(np.mean(np.abs(multiples - 1) < 0.25) > 0.35)


@kernel(fastmath={"reassoc", "nsz"})
def _largest_divisors(data: np.ndarray, indptr: np.ndarray) -> np.ndarray:
    divisors = np.zeros(len(indptr) - 1)
    for row in range(len(divisors)):
        values = data[indptr[row] : indptr[row + 1]]
        smallest = np.inf
        for i in range(len(values)):
            if 0 < values[i] < smallest:
                smallest = values[i]
        if smallest == np.inf:
            continue
        for count in range(1, MAX_SMALLEST_COUNT + 1):
            factor, n_larger, n_misfits = count / smallest, 0, 0
            for i in range(len(values)):
                multiple = values[i] * factor
                # The smallest values fit on any scale, so they are no evidence.
                n_larger += values[i] > smallest
                n_misfits += abs(multiple - np.rint(multiple)) > TOLERANCE
            if n_misfits <= MISFITS * n_larger:
                divisors[row] = smallest / count
                break
    return divisors
