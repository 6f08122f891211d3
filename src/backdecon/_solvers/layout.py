"""How the solvers lay their numbers out in memory."""

from functools import cache
from math import prod

import numpy as np
from numpy.typing import DTypeLike

from backdecon._core.types import Floats, Ints

_CACHE_LINE = 64


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Floats:
    """Return zeros that start on a cache line. A vector that straddles two lines takes twice as long to load."""
    buffer = np.zeros(prod(shape) + _CACHE_LINE, dtype)
    return buffer[-buffer.ctypes.data % _CACHE_LINE // buffer.itemsize :][: prod(shape)].reshape(shape)


@cache
def pair_index(k: int) -> Ints:
    """Return the position of each entry of a symmetric K x K matrix in its lower triangle, read by rows."""
    rows, columns = np.tril_indices(k)
    index = np.empty((k, k), dtype=np.intp)
    index[rows, columns] = index[columns, rows] = np.arange(len(rows))
    return index
