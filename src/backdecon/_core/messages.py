"""What the package tells its user: log lines, warnings, progress bars and the lists in error messages."""

import logging
import math
import sys
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")
_shows_progress = ContextVar("shows_progress", default=True)

logger = logging.getLogger("backdecon")
logger.setLevel(logging.INFO)
_handler = logging.StreamHandler()
# A program that configures logging gets our records through its own handlers, and must not see them twice.
_handler.addFilter(lambda _: not logging.getLogger().handlers)
logger.addHandler(_handler)
logger.addFilter(lambda record: record.levelno > logging.INFO or not _is_silenced())


def _is_silenced() -> bool:
    """Follow ``scanpy.settings.verbosity = 0``. Its default of 1 must not hide what was read and what was found."""
    return "scanpy" in sys.modules and sys.modules["scanpy"].settings.verbosity == 0


def warn(message: str) -> None:
    """Tell the user of something that may make the result misleading."""
    warnings.warn(message, UserWarning, stacklevel=2)


def progress(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """Iterate with a progress bar that appears only once the work has proved long."""
    if total == 1 or _is_silenced() or not _shows_progress.get() or not logger.isEnabledFor(logging.INFO):
        return items
    return tqdm(items, desc=description, total=total, delay=3, leave=False)


@contextmanager
def without_progress() -> Iterator[None]:
    """Show no bars for work that is one step of another bar."""
    token = _shows_progress.set(False)
    try:
        yield
    finally:
        _shows_progress.reset(token)


def counted(number: int, noun: str) -> str:
    """Write a number with its noun, in the singular or the plural."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Collection[object], most: int = 5) -> str:
    """Quote the first few names and count the rest."""
    shown = ", ".join(repr(str(name)) for name in islice(names, most)) or "none"
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def p_text(p: float, name: str = "", smallest: float = 1e-300) -> str:
    """Spell a p-value, after its name if one is given. One that passes 0.05 is never rounded up to it."""
    if math.isnan(p):
        return "not tested"
    if p < smallest or p < 0.05 <= round(p, 3):
        return f"{name} < {smallest if p < smallest else 0.05:g}".lstrip()
    return f"{name} = {p:.2g}" if name else f"{p:.2g}"
