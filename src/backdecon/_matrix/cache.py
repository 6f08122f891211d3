"""Blocks of cells that were read once and are kept for further passes, in bounded memory."""

import pickle
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import chain
from tempfile import SpooledTemporaryFile, gettempdir
from threading import Lock
from typing import Any, TypeAlias

from .blocks import CellBlock, Sums
from .rows import RawRows, chunk_tasks, fold_in_threads, is_dask, join_tasks, reduce_rows

BYTES_IN_MEMORY = 2**28

Clean: TypeAlias = Callable[[RawRows], CellBlock]
Fold: TypeAlias = Callable[[Iterable[CellBlock]], Sums]


class Spool:
    """Blocks in this process. Past a fixed size they move to a temporary file, which only this process can open."""

    def __init__(self, matrix: Any, clean: Clean) -> None:
        self._file, self._lock = SpooledTemporaryFile(BYTES_IN_MEMORY), Lock()  # noqa: SIM115
        discard = weakref.finalize(self, _discard, self._file)
        try:
            (self._offsets,) = reduce_rows(
                matrix, lambda raw: ([self._put(clean(rows)) for rows in raw],), "Reading markers"
            )
        except BaseException:
            discard()  # a notebook keeps the traceback, and with it the file that may have filled the disk
            raise

    def reduce(self, fold: Fold[Sums], description: str) -> Sums:
        """Pass over the blocks once."""
        return fold_in_threads(fold, self._get, self._offsets, description)

    def _put(self, block: CellBlock) -> int:
        with self._lock:
            offset = self._file.tell()
            try:
                pickle.dump(block, self._file, pickle.HIGHEST_PROTOCOL)
                self._file.flush()
            except OSError as error:
                raise OSError(
                    error.errno,
                    f"The cells' marker genes did not fit in the temporary folder {gettempdir()!r} "
                    f"({error.strerror}, after {offset / 1e6:,.0f} MB). Free some space there, or set the "
                    "environment variable TMPDIR to a larger folder before you start Python.",
                ) from error
        return offset

    def _get(self, offset: int) -> CellBlock:
        with self._lock:
            self._file.seek(offset)
            return pickle.load(self._file)


def _discard(file: SpooledTemporaryFile) -> None:
    with suppress(OSError):  # closing flushes, which fails again on a full disk
        file.close()


class Persisted:
    """Blocks on the workers of a dask cluster, which spill them to disk as they need to."""

    def __init__(self, matrix: Any, clean: Clean) -> None:
        import dask

        self._parts = dask.persist(*chunk_tasks(matrix, partial(_compact_blocks, clean)))

    def reduce(self, fold: Fold[Sums], description: str) -> Sums:
        """Pass over the blocks once."""
        import dask

        shared_fold = dask.delayed([fold], traverse=False)
        return join_tasks([dask.delayed(_fold_part)(shared_fold, part) for part in self._parts])


def keep(matrix: Any, clean: Clean) -> Spool | Persisted:
    """Read a matrix once, and keep its blocks where the passes over them will run."""
    return Persisted(matrix, clean) if is_dask(matrix) and _runs_elsewhere(matrix) else Spool(matrix, clean)


def _runs_elsewhere(matrix: Any) -> bool:
    import dask.threaded

    return dask.base.get_scheduler(collections=[matrix]) not in (dask.threaded.get, dask.local.get_sync)


def _compact_blocks(clean: Clean, raw: Iterable[RawRows]) -> tuple[list[CellBlock]]:
    # A block's arrays are views of buffers that had room for all genes.
    return ([block._replace(counts=block.counts.copy()) for block in map(clean, raw)],)


def _fold_part(fold: list[Fold[Sums]], part: tuple[list[CellBlock]]) -> Sums:
    return fold[0](chain(*part))
