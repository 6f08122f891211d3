"""Loops that numba compiles. Numba itself is imported on first use, since that is a sixth of the package's import."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any


class Kernel:
    """A function that is compiled once for each machine, and that runs without the interpreter's lock."""

    def __init__(self, function: Callable, **options: Any) -> None:
        self._function, self._options = function, options

    def __call__(self, *arguments: Any) -> Any:
        """Run the compiled function."""
        return self._compiled(*arguments)

    @cached_property
    def _compiled(self) -> Any:
        from numba import njit

        return njit(self._function, cache=True, nogil=True, **self._options)

    @property
    def _numba_type_(self) -> Any:
        """Let one kernel call another."""
        return self._compiled._numba_type_


def kernel(**options: Any) -> Callable[[Callable], Kernel]:
    """Compile a function with these options of `numba.njit`."""
    return partial(Kernel, **options)
