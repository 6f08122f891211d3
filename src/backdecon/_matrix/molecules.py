"""Recover counts from normalised cells: a cell's values are whole multiples of what one molecule became."""

import numpy as np
from scipy.sparse import csr_array

from backdecon._core.kernels import kernel
from backdecon._core.types import Floats

MAX_SMALLEST_COUNT = 30
"""In a deep cell with few genes, the smallest count need not be one."""
COMMON = 0.3
"""Most genes of a droplet are seen once, so at least this share of its values are equal."""
DECIMALS = (0.1, 0.01, 0.001)
TOLERANCE = 0.05
MISFITS = 0.1
"""The share of values that may miss a whole number, as large ones do once the logarithms were rounded."""


def are_recoverable(cells: csr_array) -> bool:
    """Tell whether nearly every cell is its counts times a factor."""
    ones = one_molecule(cells.data, cells.indptr)[cells.max(axis=1).toarray().ravel() > 0]
    # Any values that were rounded to a few decimals are multiples of the last one.
    are_rounded = np.isclose(ones[:, None], DECIMALS, rtol=1e-4).any(axis=1)
    return bool(len(ones) and np.mean(ones > 0) >= 0.97 and are_rounded.mean() < 0.5)


def one_molecule(data: np.ndarray, indptr: np.ndarray) -> Floats:
    """Return for each row the value that stands for a count of one, or zero if there is none."""
    return _largest_divisors(data.astype(np.float32, copy=False), indptr.astype(np.int32, copy=False))


def usual_small_value(data: np.ndarray, indptr: np.ndarray) -> Floats:
    """Return each row's lower tercile. Most genes of a droplet are seen once, so this is about one molecule."""
    rows = (row[row > 0] for row in np.split(data, indptr[1:-1]))
    return np.array([np.partition(row, len(row) // 3)[len(row) // 3] if len(row) else 1.0 for row in rows], float)


def are_mostly_single(cells: csr_array) -> bool:
    """Tell whether many values lie near `usual_small_value`, as they do if it stands for one molecule."""
    return bool(np.mean(np.abs(_in_molecules(cells) - 1) < 0.25) > 0.35)


def nearness_to_counts(cells: csr_array) -> float:
    """Score up to 1 how well the values above one molecule gather at two, three and so on, if only roughly."""
    multiples = _in_molecules(cells)
    larger = multiples[multiples > 1.25]
    return float(np.cos(2 * np.pi * larger[larger < 8.5]).sum() / max(len(larger), 1))


def lowest_steps(cells: csr_array) -> tuple[float, float]:
    """Return a typical cell's smallest value, and the ratio of the next to it. Counts give 1 and 2.

    Both are NaN unless many of a cell's genes share the smallest value, as those with one molecule do.
    """
    steps = []
    for row in np.split(cells.data, cells.indptr[1:-1]):
        values, n_genes = np.unique(row, return_counts=True)
        if len(values) > 2 and n_genes[0] > max(10, COMMON * len(row)):
            steps.append((values[0], values[1] / values[0]))
    first, ratio = np.median(steps, axis=0) if len(steps) > cells.shape[0] / 2 else (np.nan, np.nan)
    return first, ratio


def _in_molecules(cells: csr_array) -> Floats:
    return cells.data / np.repeat(usual_small_value(cells.data, cells.indptr), np.diff(cells.indptr))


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
        # A value that many genes share is a few molecules. A finer step would be that of rounding.
        is_common = np.sum(values == smallest) > max(10, COMMON * len(values))
        for count in range(1, (3 if is_common else MAX_SMALLEST_COUNT) + 1):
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
