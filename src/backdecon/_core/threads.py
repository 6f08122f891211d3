"""Threads, as many as scanpy's ``settings.n_jobs`` allows."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from threadpoolctl import threadpool_limits

T = TypeVar("T")
R = TypeVar("R")


def n_jobs() -> int:
    """Return the number of threads to use."""
    # Whoever has not imported scanpy has not changed its setting, and should not wait for its import.
    wanted = sys.modules["scanpy"].settings.n_jobs if "scanpy" in sys.modules else 1
    cores = os.cpu_count() or 1
    return max(1, min(cores, wanted if wanted > 0 else cores + 1 + wanted))


def thread_map(function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """Map in order. While our threads run, BLAS starts none of its own."""
    workers = min(n_jobs(), len(items))
    if workers <= 1:
        yield from map(function, items)
        return
    with threadpool_limits(1, user_api="blas"), ThreadPoolExecutor(workers) as pool:
        yield from pool.map(function, items)
