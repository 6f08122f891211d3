"""Threads: one for each core that the process may use, or fewer if ``OMP_NUM_THREADS`` says so."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import cache, lru_cache
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

LIMIT = "OMP_NUM_THREADS"
"""BLAS and PyTorch obey this variable too, so that one setting limits the whole process."""

_in_worker = ContextVar("in_worker", default=False)


def n_threads() -> int:
    """Return the number of threads to use. Work that is already on one of ours starts no more."""
    wanted = os.environ.get(LIMIT, "").partition(",")[0].strip()  # OpenMP allows a number for each level of nesting
    if _in_worker.get() or wanted == "1":
        return 1
    return min(int(wanted), _n_cores()) if wanted.isdecimal() and int(wanted) else _n_cores()


def thread_map(function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """Map in order, holding only a few results ahead of the reader. While our threads run, BLAS starts none.

    Split work by its size and never by the number of threads, so that results do not depend on the machine.
    """
    workers = min(n_threads(), len(items)) if len(items) > 1 else 1
    if workers == 1:
        yield from map(function, items)
        return
    pending: deque[Future[R]] = deque()
    with _native_pools(len(sys.modules)).limit(limits=1, user_api="blas"), ThreadPoolExecutor(workers) as pool:
        try:
            for item in items:
                # The context carries `np.errstate`.
                pending.append(pool.submit(copy_context().run, _work, function, item))
                if len(pending) == 2 * workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


def _work(function: Callable[[Any], R], item: Any) -> R:
    _in_worker.set(True)
    return function(item)


@cache
def _n_cores() -> int:
    """Count the cores within the process's affinity and its container's quota."""
    from joblib import cpu_count

    return cpu_count()


@lru_cache(maxsize=1)
def _native_pools(_n_modules: int) -> Any:
    """Find the loaded BLAS libraries. That takes milliseconds, so it is repeated only after further imports."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
