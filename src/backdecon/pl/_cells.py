"""The scored cells' markers, under the types that each model gives them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from mudata import MuData

from backdecon import get
from backdecon._backward.reopen import marker_ranks, reopen_cells
from backdecon._core.docs import documented
from backdecon._core.types import Ints, as_list
from backdecon._results.comparisons import (
    backward_key,
    read_backward,
)

from ._comparison import comparison_colours, scored_rows
from ._figure import LEGEND_ROWS, Palette, Save, finish, legend_width, literal, side_legend, text_width
from ._heatmap import colour_bar
from ._layout import INCHES_PER_NAME, Panels, Runs, inches_below, panels
from ._samples import name_result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_TRACKS = 15
LEAST_CELLS = 20
"""Of each subtype, so that a rare one can still be read."""


@documented
def cells(
    mdata: MuData,
    key: str | None = None,
    *,
    models: str | Sequence[str] | None = None,
    table: str | None = None,
    n_cells: int = 1000,
    sc_mod: str | None = None,
    bulk_mod: str = "bulk",
    palette: Palette = None,
    ax: Panels = None,
    show: bool | None = None,
    save: Save = None,
) -> list[Axes]:
    """Draw the markers of the scored cells as a heatmap, under tracks of their labels and of each model's types.

    Cells are sorted by subtype, and then by the tracks from the top. The colour is a gene's rank among the drawn cells.

    Parameters
    ----------
    %(mdata)s
    %(comparison_key)s
    models
        Models from :func:`backdecon.get.scores`. By default the best 15, or without labels the best of each
        hypothesis.
    table
        ``"reference"`` or ``"signature"``. By default the one that ranks each model first.
    n_cells
        About so many cells are drawn, spread evenly over the sorted ones.
    %(recorded_modalities)s
    %(palette)s
    %(panels)s

    Returns
    -------
    The axes of the tracks and of the heatmap.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.tl.backward(mdata, "cell_type", subtype_key="subtype", methods=["lsfit"])
    >>> tracks, markers = bd.pl.cells(mdata)
    >>> [label.get_text() for label in tracks.get_yticklabels()]
    ['Label', 'lsfit']
    """
    from matplotlib.colors import to_rgba_array
    from matplotlib.patches import Patch

    key = backward_key(mdata, key)
    if n_cells < 1:
        raise ValueError(f"`n_cells` must be at least 1, found {n_cells}.")
    assigned = get.assignments(mdata, key)
    tracks = _tracks(assigned, get.scores(mdata, key), models, table)
    chosen = _spread(assigned["subtype"], list(tracks.values()), n_cells)
    positions = assigned.index[chosen]
    comparison = read_backward(mdata, key)
    inputs, markers = reopen_cells(mdata, key, comparison, sc_mod, bulk_mod)
    ranks = marker_ranks(inputs, markers, np.sort(positions))
    subtypes = assigned["subtype"].iloc[chosen].cat.remove_unused_categories().cat
    groups = comparison.markers.cat
    types = list(dict.fromkeys(name for track in tracks.values() for name in track.cat.categories))
    colour = comparison_colours(mdata, key, types, palette, sc_mod, bulk_mod)

    width = 6 + INCHES_PER_NAME * len(subtypes.categories)
    heights = [
        INCHES_PER_NAME * len(tracks),
        max(3 + INCHES_PER_NAME * len(groups.categories), 2 + 0.23 * min(len(types), LEGEND_ROWS)),
    ]
    across, down = Runs.of(np.bincount(subtypes.codes), width), Runs.of(np.bincount(groups.codes), heights[1])
    left = text_width([*tracks, *groups.categories]) + 0.5
    margins = left + legend_width([*types, "Cell type"]), inches_below(list(subtypes.categories), across.pitch) + 0.6
    above, below = drawn = panels(ax, [width], heights, margins)

    faces = [
        to_rgba_array([colour[name] for name in track.cat.categories])[track.cat.codes.iloc[chosen]]
        for track in tracks.values()
    ]
    above.pcolorfast(across.edges, np.arange(len(tracks) + 1), across.with_gaps(np.array(faces), 1, blank=0))
    above.hlines(range(1, len(tracks)), 0, across.length, colors="white", linewidth=1.5)
    above.set(xlim=(0, across.length), ylim=(len(tracks), 0), xticks=[])
    above.set_yticks(np.arange(len(tracks)) + 0.5, [literal(name) for name in tracks])
    above.tick_params(length=0)

    values = down.with_gaps(across.with_gaps(ranks[positions].to_numpy(), 1), 0)
    image = below.pcolorfast(across.edges, down.edges, values, cmap="viridis", vmin=0, vmax=1)
    below.set(xlim=(0, across.length), ylim=(down.length, 0), ylabel="Gene group")
    below.set_xlabel(f"{len(chosen):,} of {len(assigned):,} scored cells, by subtype")
    across.name(below, list(subtypes.categories))
    down.name(below, list(groups.categories), "y")
    side_legend(below, [Patch(color=colour[name]) for name in types], types, "Cell type")
    colour_bar(below, image, "Rank", at_bottom=True)  # type: ignore[arg-type]
    for panel in drawn:
        panel.set_frame_on(False)
        panel.grid(False)
    name_result(below, ax, key)
    finish(below, ax, show, save, "cells")
    return drawn


def _tracks(
    assigned: pd.DataFrame, scores: pd.DataFrame, models: str | Sequence[str] | None, table: str | None
) -> dict[str, pd.Series]:
    tracks = {"Label": assigned["label"]} if "label" in assigned else {}
    if models is None:
        rows = scored_rows(scores, None, table)
        models = rows.drop_duplicates("model" if tracks else "hypothesis")["model"][:MOST_TRACKS].tolist()
    for model in as_list(models):
        tracks[model] = assigned[f"{model} ({scored_rows(scores, model, table)['table'].iloc[0]})"]
    return tracks


def _spread(subtypes: pd.Series, tracks: list[pd.Series], n_cells: int) -> Ints:
    """Sort the cells, and take them at even steps within each subtype."""
    order = np.lexsort([column.cat.codes for column in (*tracks[::-1], subtypes)])
    runs = np.split(order, np.bincount(subtypes.cat.codes).cumsum()[:-1])
    sizes = [min(len(run), max(LEAST_CELLS, n_cells * len(run) // len(order))) for run in runs]
    return np.concatenate(
        [run[np.arange(size) * len(run) // max(size, 1)] for run, size in zip(runs, sizes, strict=True)]
    )
