"""Room for what is drawn: panels of given sizes, and runs of items that each have space for their name."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import numpy as np

from backdecon._core.types import Floats, Ints

from ._figure import INCHES_PER_CHARACTER, literal, text_width

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Panels: TypeAlias = "Axes | Sequence[Axes] | None"

PANEL_INCHES = 2.4
INCHES_PER_LINE = 0.17
INCHES_PER_NAME = 0.2
"""What a line of text needs across its direction."""


def panels(
    given: Panels, widths: Sequence[float], heights: Sequence[float], margins: tuple[float, float], n: int | None = None
) -> list[Axes]:
    """Return `n` axes of a grid with these sizes in inches, row by row: new ones, the user's, or parts of their one."""
    import matplotlib.pyplot as plt

    n, shape = n or len(widths) * len(heights), (len(heights), len(widths))
    ratios: dict[str, Any] = {"width_ratios": widths, "height_ratios": heights}
    if given is None:
        figure = plt.figure(figsize=(sum(widths) + margins[0], sum(heights) + margins[1]), layout="constrained")
        grid = figure.add_gridspec(*shape, **ratios)
    else:
        own = np.ravel(np.array(given, dtype=object)).tolist()
        if len(own) == n:
            return own
        if len(own) != 1 or own[0].get_subplotspec() is None:
            raise ValueError(f"This plot has {n} panels and `ax` has {len(own)}. Pass {n}, or one subplot to divide.")
        own[0].set_axis_off()
        figure, grid = own[0].figure, own[0].get_subplotspec().subgridspec(*shape, **ratios)
    return [figure.add_subplot(grid[k]) for k in range(n)]


def panel_grid(
    given: Panels, n: int, n_columns: int, size: tuple[float, float], margins: tuple[float, float]
) -> list[Axes]:
    """Return `n` equal panels in rows of this length."""
    return panels(given, [size[0]] * n_columns, [size[1]] * -(-n // n_columns), margins, n)


def wrapped_panels(
    given: Panels, n: int, size: tuple[float, float], margins: tuple[float, float], most_inches: float = 14
) -> tuple[list[Axes], int]:
    """Return `n` equal panels in rows of about equal length, and that length."""
    n_rows = -(-n // max(int(most_inches / size[0]), 1))
    n_columns = -(-n // n_rows)
    return panel_grid(given, n, n_columns, size, margins), n_columns


def wrapped(text: str) -> str:
    """Break a name into lines that fit a panel."""
    return literal(textwrap.fill(str(text), int(0.85 * PANEL_INCHES / INCHES_PER_CHARACTER)))


def text_height(texts: Sequence[str]) -> float:
    """Estimate the inches that the text with the most lines needs."""
    return INCHES_PER_LINE * max(text.count("\n") + 1 for text in texts)


def inches_below(names: Sequence[object], pitch: float) -> float:
    """Estimate the height of names that stand this many inches apart, upright if they do not fit side by side."""
    return text_width(names) if is_crowded(names, pitch) else INCHES_PER_NAME


def is_crowded(names: Sequence[object], pitch: float) -> bool:
    """Tell whether names that stand this many inches apart would touch."""
    return text_width(names) + 0.08 > pitch


class Runs(NamedTuple):
    """Sorted items along an axis, one unit each, with a gap between groups."""

    starts: Floats
    sizes: Ints
    length: float
    pitch: float
    """The inches between the closest two groups' middles."""

    @classmethod
    def of(cls, sizes: Ints, inches: float) -> Runs:
        """Lay groups out over these inches, padding those that are too small to carry a name."""
        # The padding takes room too, so it is measured on what is left when all groups have theirs.
        per_inch = sizes.sum() / max(inches - INCHES_PER_NAME * len(sizes), inches / 4)
        slots = np.maximum(sizes, INCHES_PER_NAME * per_inch) + (0.04 * per_inch if len(sizes) > 1 else 0)
        middles = slots.cumsum() - slots / 2
        pitch = np.diff(middles).min(initial=slots.sum()) * inches / slots.sum()
        return cls(middles - sizes / 2, sizes, slots.sum(), pitch)

    @property
    def positions(self) -> Floats:
        """Where each item begins."""
        return np.repeat(self.starts - (self.sizes.cumsum() - self.sizes), self.sizes) + np.arange(self.sizes.sum())

    @property
    def edges(self) -> Floats:
        """The borders of the items, and of the gaps between the groups."""
        return np.concatenate(
            [start + np.arange(size + 1) for start, size in zip(self.starts, self.sizes, strict=True)]
        )

    def with_gaps(self, values: np.ndarray, axis: int, blank: float = np.nan) -> np.ndarray:
        """Insert a blank between the groups of an image, so that it fits `edges`."""
        return np.insert(values, self.sizes.cumsum()[:-1], blank, axis=axis)

    def name(self, ax: Axes, names: Sequence[object], axis: Literal["x", "y"] = "x") -> None:
        """Write each group's name at its middle."""
        rotation = 90 if axis == "x" and is_crowded(names, self.pitch) else 0
        own = ax.xaxis if axis == "x" else ax.yaxis
        own.set_ticks(self.starts + self.sizes / 2, [literal(name) for name in names], rotation=rotation)
        own.set_tick_params(length=0)

    def name_above(self, ax: Axes, names: Sequence[object]) -> None:
        """Write the groups' names over the axes, which leaves the bottom to the items' own."""
        above = ax.secondary_xaxis("top")
        above.spines["top"].set_visible(False)
        self.name(above, names)  # type: ignore[arg-type]
