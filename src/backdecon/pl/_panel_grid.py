"""Figures of several small panels, and text that fits them."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ._figure import INCHES_PER_CHARACTER, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PANEL_INCHES = 2.4
INCHES_PER_LINE = 0.17


def panel_grid(
    given: Axes | Sequence[Axes] | None, n: int, n_columns: int, width: float, height: float, margins: float
) -> list[Axes]:
    """Return the user's axes, or a new grid of panels of this size in inches."""
    import matplotlib.pyplot as plt

    if given is not None:
        panels = np.ravel(np.array(given, dtype=object)).tolist()
        if len(panels) != n:
            raise ValueError(f"This plot has {n} panels and `ax` has {len(panels)}. Pass {n}, or select fewer rows.")
        return panels
    n_rows = -(-n // n_columns)
    figure = plt.figure(figsize=(n_columns * width + margins, n_rows * height), layout="constrained")
    return [figure.add_subplot(n_rows, n_columns, k + 1) for k in range(n)]


def wrapped(text: str) -> str:
    """Break a name into lines that fit a panel."""
    return literal(textwrap.fill(str(text), int(0.85 * PANEL_INCHES / INCHES_PER_CHARACTER)))


def text_height(texts: Sequence[str]) -> float:
    """Estimate the inches that the text with the most lines needs."""
    return INCHES_PER_LINE * max(text.count("\n") + 1 for text in texts)
