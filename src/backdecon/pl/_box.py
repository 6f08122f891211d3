"""One horizontal box."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from backdecon._core.types import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_POINTS = 60
"""Larger groups are drawn as boxes with their outliers only."""
MOST_BOXES = 1000


def box(ax: Axes, values: Floats, y: float, colour: str) -> None:
    """Draw the values at this height, if there are any."""
    if values.size:
        is_small = values.size <= MOST_POINTS
        ax.boxplot(
            values,
            positions=[y],
            widths=0.75,
            orientation="horizontal",
            manage_ticks=False,
            patch_artist=True,
            showcaps=False,
            showfliers=not is_small,
            boxprops={"facecolor": (colour, 0.5), "edgecolor": colour},
            whiskerprops={"color": colour},
            medianprops={"color": "black"},
            flierprops={"marker": ".", "markersize": 2, "markeredgecolor": colour},
        )
        if is_small:
            ax.scatter(values, np.full(values.size, y), s=7, color=colour, linewidths=0, zorder=3)
