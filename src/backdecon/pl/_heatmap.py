"""A table as coloured squares."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from ._figure import axes, literal, text_width
from ._layout import INCHES_PER_NAME, inches_below, is_crowded, text_height

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.image import AxesImage

MOST_WRITTEN = 400
"""Larger tables are drawn without their numbers."""
COLOUR_BAR_INCHES = 1.0
SWATCH_POINTS = 7


def heatmap_size(table: pd.DataFrame, n_characters: int = 4) -> tuple[float, float]:
    """Return the inches of a table's squares, with room in each for a number if the table is small."""
    is_small = table.size <= MOST_WRITTEN
    width, height = (0.14 + 0.08 * max(n_characters, 4), 0.3) if is_small else (INCHES_PER_NAME + 0.02,) * 2
    return max(width * table.shape[1], 2.2), max(height * table.shape[0], 1.8)


def heatmap_margins(table: pd.DataFrame, width: float) -> tuple[float, float]:
    """Estimate the inches around a heatmap of this width: names, axis labels, a title and a colour bar."""
    below = inches_below(list(table.columns), width / table.shape[1])
    return text_width(table.index) + 0.7 + COLOUR_BAR_INCHES, below + 1.0


def heatmap(ax: Axes, table: pd.DataFrame, width: float, texts: np.ndarray | None = None, **scale: Any) -> AxesImage:
    """Draw a table about `width` inches wide, with the texts in its squares if there are few."""
    image = ax.imshow(table.to_numpy(float), aspect="auto", interpolation="nearest", **scale)
    rotation = 90 if is_crowded(list(table.columns), width / table.shape[1]) else 0
    ax.set_xticks(range(table.shape[1]), [literal(name) for name in table.columns], rotation=rotation)
    ax.set_yticks(range(table.shape[0]), [literal(name) for name in table.index])
    ax.tick_params(length=0)
    ax.grid(False)
    if texts is not None and table.size <= MOST_WRITTEN:
        is_dark = image.to_rgba(table.to_numpy(float))[..., :3] @ [0.3, 0.59, 0.11] < 0.5
        for (row, column), text in np.ndenumerate(texts):
            if text:
                colour = "white" if is_dark[row, column] and not np.isnan(table.iat[row, column]) else "black"
                ax.text(column, row, text, ha="center", va="center", size="small", color=colour, in_layout=False)
    return image


def heatmap_figure(
    given: Axes | None, table: pd.DataFrame, texts: np.ndarray, title: str, label: str, **scale: Any
) -> Axes:
    """Draw a table with its title and its colour bar, on a figure that fits them."""
    width, height = heatmap_size(table, max(map(len, texts.ravel())))
    margins = heatmap_margins(table, width)
    ax = axes(given, width + margins[0], height + margins[1] + text_height([title]) - 0.2)
    colour_bar(ax, heatmap(ax, table, width, texts, **scale), label)
    ax.set_title(title, size="medium")
    return ax


def colour_bar(ax: Axes, image: AxesImage, label: str, *, at_bottom: bool = False) -> None:
    """Put a colour bar of a fixed size to the right of the axes."""
    from matplotlib.transforms import ScaledTranslation

    figure: Any = ax.get_figure(root=True)
    corner = figure.dpi_scale_trans + ScaledTranslation(1, 0 if at_bottom else 1, ax.transAxes)  # type: ignore[arg-type]
    bar = figure.colorbar(image, cax=ax.inset_axes((0.12, 0 if at_bottom else -1.5, 0.13, 1.5), transform=corner))
    bar.set_label(label, size="small")
    bar.ax.tick_params(labelsize="small")


def swatches(ax: Axes, axis: Literal["x", "y"], colours: Sequence[str]) -> None:
    """Put a square of each type's colour between its name and the heatmap."""
    from matplotlib.transforms import offset_copy

    places, edge, away = np.arange(len(colours)), np.zeros(len(colours)), -SWATCH_POINTS / 2 - 2
    along = ax.get_xaxis_transform() if axis == "x" else ax.get_yaxis_transform()
    x, y, right, up = (places, edge, 0.0, away) if axis == "x" else (edge, places, away, 0.0)
    ax.set_autoscale_on(False)
    ax.scatter(
        x,
        y,
        s=SWATCH_POINTS**2,
        c=colours,
        marker="s",
        linewidths=0,
        transform=offset_copy(along, ax.get_figure(root=True), right, up, units="points"),
        clip_on=False,
    )
    ax.tick_params(axis=axis, pad=SWATCH_POINTS + 5)
