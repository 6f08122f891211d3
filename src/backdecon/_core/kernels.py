"""Loops that numba compiles. Numba itself is imported on first use, since many calls never need it."""

import atexit
import shutil
from collections.abc import Callable
from functools import cache, cached_property, partial
from importlib import import_module
from tempfile import mkdtemp
from types import ModuleType
from typing import Any

from .messages import logger


class Kernel:
    """A function that is compiled once for each machine, and that runs without the interpreter's lock."""

    def __init__(self, function: Callable, **options: Any) -> None:
        self._function, self._options = function, options

    def __call__(self, *arguments: Any) -> Any:
        """Run the compiled function."""
        try:
            return self.compiled(*arguments)
        except SystemError as error:
            # Python sees Ctrl-C only while numba hands back the result, and reports that as a fault of numba's.
            cause: BaseException | None = error
            while isinstance(cause, SystemError):
                cause = cause.__cause__
            if cause is None:
                raise
            raise cause from None

    @cached_property
    def compiled(self) -> Any:
        """Numba's dispatcher."""
        jit = partial(_numba().njit, self._function, nogil=True, **self._options)
        try:
            return jit(cache=True)
        except RuntimeError:  # neither the package's folder nor the home folder is writable
            _tell_of_missing_cache()
            return jit()


def kernel(**options: Any) -> Callable[[Callable], Kernel]:
    """Compile a function with these options of `numba.njit`."""
    return partial(Kernel, **options)


@cache
def import_scanpy() -> ModuleType:
    """Import scanpy, which fails if numba has nowhere to save its loops. A temporary folder then serves."""
    numba = _numba()
    try:
        numba.njit(kernel, cache=True)  # finds a folder, and compiles nothing
    except RuntimeError:
        numba.config.CACHE_DIR = mkdtemp()
        atexit.register(shutil.rmtree, numba.config.CACHE_DIR, ignore_errors=True)
    return import_module("scanpy")


@cache
def _numba() -> Any:
    """Import numba, and let one kernel call another."""
    import numba.extending

    numba.extending.typeof_impl.register(Kernel)(lambda callee, _: numba.typeof(callee.compiled))
    return numba


@cache
def _tell_of_missing_cache() -> None:
    logger.info("Compiled code cannot be saved here, so each new process compiles it. NUMBA_CACHE_DIR names a folder")
