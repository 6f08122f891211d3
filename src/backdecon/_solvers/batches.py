"""Independent problems in batches whose working arrays stay in the processor's cache."""

from collections.abc import Callable
from typing import TypeVar

from backdecon._core.messages import progress
from backdecon._core.threads import thread_map

T = TypeVar("T")


def map_batches(solve: Callable[[slice], T], n: int, size: int, description: str) -> list[T]:
    """Apply a function to consecutive ranges of at most `size` out of `n` problems."""
    batches = [slice(first, first + size) for first in range(0, n, size)]
    return list(progress(thread_map(solve, batches), description, len(batches)))
