"""The one pass over a matrix. Memory, files and dask are three sources of row blocks, and nothing more."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from backdecon._core.messages import progress
from backdecon._core.threads import thread_map
from backdecon._core.types import Ints

from .blocks import Rows, Sums

VALUES_PER_BLOCK = 2_000_000
BLOCKS_PER_RUN = 8
MAX_VALUES_PER_CHUNK = 100_000_000

Block = TypeVar("Block")
Place = TypeVar("Place")


class RawRows(NamedTuple):
    """Rows as stored, in CSR form."""

    rows: Rows
    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray


def is_dask(matrix: object) -> bool:
    """Tell whether this is a dask array, without importing dask."""
    return "dask.array" in sys.modules and isinstance(matrix, sys.modules["dask.array"].Array)


def is_by_gene(matrix: Any) -> bool:
    """Tell whether a matrix on disk is stored in whole columns, and cannot be read as one chunk."""
    if is_dask(matrix):
        return matrix.numblocks[0] == 1 < matrix.numblocks[1] and matrix.size > MAX_VALUES_PER_CHUNK
    return _is_csc_file(matrix) and _n_values(matrix) > MAX_VALUES_PER_CHUNK


def _is_csr(matrix: Any) -> bool:
    return sparse.issparse(matrix) and matrix.format == "csr"


def _is_csc_file(matrix: Any) -> bool:
    return not sparse.issparse(matrix) and getattr(matrix, "format", None) == "csc"


def by_rows(matrix: Any) -> Any:
    """Return the matrix in a form whose rows can be read in turn."""
    if _is_csc_file(matrix):
        matrix = matrix.to_memory()
    if sparse.issparse(matrix):
        return matrix.tocsr()
    return matrix.rechunk({1: -1}) if is_dask(matrix) else matrix


def scattered_rows(matrix: Any, n: int) -> Ints:
    """Choose about so many rows from first to last; with dask, from a few chunks, since each is read whole."""
    n_rows = matrix.shape[0]
    n_runs = 4 if is_dask(matrix) else n
    starts = np.linspace(0, max(n_rows - n // n_runs, 0), n_runs).astype(int)
    rows = np.unique(starts[:, None] + np.arange(n // n_runs))
    return rows[rows < n_rows]


def read_rows(matrix: Any, rows: Ints) -> sparse.csr_array:
    """Copy a few rows, given in ascending order."""
    if _is_csr(matrix):
        return sparse.csr_array(_read(matrix, rows)[1:], shape=(len(rows), matrix.shape[1]))
    return sparse.csr_array(_in_memory((matrix if sparse.issparse(matrix) else by_rows(matrix))[rows]))


def reduce_rows(
    matrix: Any, fold: Callable[[Iterable[RawRows]], Sums], description: str, rows: Ints | None = None
) -> Sums:
    """Fold over ranges of all rows or of these, and join the results in the order of the rows."""
    if is_dask(matrix):
        return join_tasks(chunk_tasks(matrix, fold, rows))
    places = spans(matrix) if rows is None else np.array_split(rows, -(-len(rows) // _rows_per_block(matrix)) or 1)
    return fold_in_threads(fold, partial(_read, matrix), places, description)


def fold_in_threads(
    fold: Callable[[Iterable[Block]], Sums], read: Callable[[Place], Block], places: Sequence[Place], description: str
) -> Sums:
    """Read and fold runs of consecutive blocks. The runs depend on the data alone, and so do the rounding errors."""
    n_runs = 1 << ((len(places) - 1) // BLOCKS_PER_RUN).bit_length()  # a power of two spreads evenly over most machines
    runs = [places[i * len(places) // n_runs : (i + 1) * len(places) // n_runs] for i in range(n_runs)]
    return reduce(_add, progress(thread_map(lambda run: fold(map(read, run)), runs), description, n_runs))


def join(*parts: Sums) -> Sums:
    """Add up the results of folds."""
    return reduce(_add, parts)


def _add(left: Sums, right: Sums) -> Sums:
    return tuple(a + b for a, b in zip(left, right, strict=True))  # type: ignore[return-value]


def spans(matrix: Any) -> list[slice]:
    """Cut the rows into blocks of a bounded number of stored values."""
    n_rows, step = matrix.shape[0], _rows_per_block(matrix)
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


def _rows_per_block(matrix: Any) -> int:
    return max(1, int(matrix.shape[0] * VALUES_PER_BLOCK // max(_n_values(matrix), 1)))


def _n_values(matrix: Any) -> int:
    if sparse.issparse(matrix):
        return matrix.nnz
    return matrix.group["data"].shape[0] if hasattr(matrix, "group") else matrix.shape[0] * matrix.shape[1]


def _read(matrix: Any, rows: Rows) -> RawRows:
    if not _is_csr(matrix):
        return _whole(matrix[rows], rows)
    if not isinstance(rows, slice):
        # If `indices` and `indptr` differ in type, as in many files, SciPy would convert all of them for each block.
        starts, stops = matrix.indptr[rows], matrix.indptr[rows + 1]
        pieces = [slice(0), *map(slice, starts.tolist(), stops.tolist())]
        data, indices = (np.concatenate([values[own] for own in pieces]) for values in (matrix.data, matrix.indices))
        return RawRows(rows, data, indices, np.append(0, np.cumsum(stops - starts)))
    # Views of the stored arrays: SciPy's slicing would copy them.
    indptr = matrix.indptr[rows.start : rows.stop + 1]
    stored = slice(indptr[0], indptr[-1])
    return RawRows(rows, matrix.data[stored], matrix.indices[stored], indptr - indptr[0])


def _whole(chunk: Any, rows: Rows) -> RawRows:
    block = chunk.tocsr() if sparse.issparse(chunk) else sparse.csr_array(_in_memory(chunk))
    return RawRows(rows, block.data, block.indices, block.indptr)


def _in_memory(chunk: Any) -> Any:
    chunk = chunk.compute() if is_dask(chunk) else chunk
    return chunk.astype(np.float32) if chunk.dtype == np.float16 else chunk  # SciPy has no sparse half precision


def chunk_tasks(matrix: Any, fold: Callable[[Iterable[RawRows]], Sums], rows: Ints | None = None) -> list:
    """Describe the folds over runs of a dask array's chunks, or of those parts of them that hold these rows."""
    import dask

    matrix = matrix if rows is None else matrix[rows]
    ranges = [slice(*bounds) for bounds in pairwise(np.cumsum([0, *matrix.chunks[0]]).tolist())]
    places: list = ranges if rows is None else [rows[own] for own in ranges]
    # The fold carries a label per cell, so it enters the graph once and not with every task.
    shared_fold = dask.delayed([fold], traverse=False)
    return [
        dask.delayed(_fold_chunks)(shared_fold, chunks, own)
        for chunks, own in zip(_batches(list(matrix.to_delayed().ravel())), _batches(places), strict=True)
    ]


def join_tasks(tasks: list) -> Any:
    """Run folds on the user's scheduler, and join them in a tree."""
    import dask

    while len(tasks) > 1:
        tasks = [dask.delayed(join)(*batch) for batch in _batches(tasks)]
    return tasks[0].compute()


def _batches(items: list) -> Iterator[list]:
    return (items[start : start + BLOCKS_PER_RUN] for start in range(0, len(items), BLOCKS_PER_RUN))


def _fold_chunks(fold: list[Callable[[Iterable[RawRows]], Sums]], chunks: list, places: list[Rows]) -> Sums:
    return fold[0](map(_whole, chunks, places))
