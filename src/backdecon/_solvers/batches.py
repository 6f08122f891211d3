"""Independent problems in batches whose working arrays stay in the processor's cache."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from backdecon._core.messages import progress
from backdecon._core.threads import thread_map

T = TypeVar("T")


def each_batch(solve: Callable[[slice], T], n: int, size: int, description: str) -> Iterable[T]:
    """Apply a function to consecutive ranges of at most `size` out of `n` problems, and yield the results in order."""
    batches = [slice(first, first + size) for first in range(0, n, size)]
    return progress(thread_map(solve, batches), description, len(batches))


def map_batches(solve: Callable[[slice], T], n: int, size: int, description: str) -> list[T]:
    """Return all the results of `each_batch`."""
    return list(each_batch(solve, n, size, description))
