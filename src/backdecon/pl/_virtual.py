"""Real cells beside the virtual cells of some models."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from backdecon._backward.clusters import REAL, ClusterComparison
from backdecon._core.docs import documented

from ._figure import LEGEND_ROWS, Palette, Save, check_choice, colours, finish, legend_width, side_legend
from ._layout import PANEL_INCHES, Panels, panel_grid, text_height, wrapped

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_COLUMNS = 4
INCHES_PER_LEGEND_ROW = 0.22
UNLABELLED = "lightgrey"
AXIS_NAMES = {"pca": "Real cells' PC", "tsne": "t-SNE"}
LEGEND_TITLES = {"subtype": "Subtype", "cell_type": "Cell type"}


@documented
def virtual_cells(
    clusters: ClusterComparison,
    *,
    kind: Literal["embedding", "confusion"] = "embedding",
    color: Literal["subtype", "cell_type"] = "subtype",
    palette: Palette = None,
    ax: Panels = None,
    show: bool | None = None,
    save: Save = None,
) -> list[Axes]:
    """Draw the real cells beside each model's virtual cells, with their adjusted Rand indices (ARI).

    Parameters
    ----------
    clusters
        What :func:`backdecon.tl.compare_clusters` returned.
    kind
        A point per cell, or a stacked bar per cluster.
    color
        What the colours stand for. Real cells without a type are grey.
    palette
        A list, a dict or the name of a colour map. By default the colours that scanpy uses.
    %(panels)s

    Returns
    -------
    The axes: the real cells', then one per model.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.tumours("M1")
    >>> bd.tl.backward(mdata, subtype_key="subtype", methods=["lsfit"])
    >>> len(bd.pl.virtual_cells(bd.tl.compare_clusters(mdata, n_cells=400)))
    4
    """
    from matplotlib.patches import Patch

    if not isinstance(clusters, ClusterComparison):
        raise TypeError(f"Pass what `bd.tl.compare_clusters` returned, found {type(clusters).__name__}.")
    check_choice("kind", kind, ["embedding", "confusion"])
    check_choice("color", color, list(LEGEND_TITLES))
    cells, names = clusters.cells, clusters.cells[color].cat.categories.tolist()
    colour = [*colours(names, palette, cells.attrs["colors"].get(color)), UNLABELLED]  # a missing label's code is -1
    titles = [_title(row, color) for _, row in clusters.scores.iterrows()]
    n_columns = min(len(titles), MOST_COLUMNS)
    legend_height = INCHES_PER_LEGEND_ROW * (min(len(names), LEGEND_ROWS) + 2)
    height = max(PANEL_INCHES + 0.2, legend_height) + text_height(titles)
    panels = panel_grid(
        ax, len(titles), n_columns, (PANEL_INCHES + 0.4, height), (legend_width([*names, "Cell type"]), 0)
    )
    for panel, model, title in zip(panels, clusters.scores["model"], titles, strict=True):
        (_points if kind == "embedding" else _bars)(panel, cells, model, color, colour)
        panel.set_title(title, fontsize="medium")
    handles = [Patch(color=own) for own in colour[:-1]]
    side_legend(panels[n_columns - 1 if ax is None else -1], handles, names, LEGEND_TITLES[color])
    finish(panels[0], ax, show, save, "virtual_cells")
    return panels


def _title(scores: pd.Series, color: str) -> str:
    indices = {f"{LEGEND_TITLES[color].lower()}s": scores[f"ari_{color}"], "real clusters": scores["ari_real"]}
    name = "Real cells" if scores["model"] == REAL else wrapped(scores["model"])
    return "\n".join([name, *(f"ARI with {what}: {ari:.2f}" for what, ari in indices.items() if not np.isnan(ari))])


def _points(ax: Axes, cells: pd.DataFrame, model: str, color: str, colour: list[str]) -> None:
    from matplotlib.colors import to_rgba_array

    # Cells are often sorted by subtype, and the last one would hide the others.
    own = cells[cells["model"] == model].sample(frac=1, random_state=0)
    faces = to_rgba_array(colour)[own[color].cat.codes]
    ax.scatter(own["x"], own["y"], c=faces, s=np.clip(8000 / len(own), 0.5, 18), linewidths=0, rasterized=True)
    if cells.attrs["embedding"] == "pca":  # the panels share their axes
        ax.update_datalim(cells[["x", "y"]].agg(["min", "max"]))
    axis = AXIS_NAMES[cells.attrs["embedding"]]
    ax.set(xticks=[], yticks=[], xlabel=f"{axis} 1", ylabel=f"{axis} 2")


def _bars(ax: Axes, cells: pd.DataFrame, model: str, color: str, colour: list[str]) -> None:
    own = cells[cells["model"] == model]
    counts = own.groupby([own["cluster"], own[color].cat.codes.rename("code")]).size()
    bottoms = counts.groupby("cluster").cumsum() - counts
    faces = [colour[code] for code in counts.index.get_level_values("code")]
    ax.bar(counts.index.get_level_values("cluster"), counts, bottom=bottoms, color=faces)
    ax.locator_params(integer=True, nbins=6, min_n_ticks=1)
    ax.set(xlim=(0.4, own["cluster"].max() + 0.6), xlabel="Cluster", ylabel="Cells")
    ax.set_ylim(0, 1.05 * own["cluster"].value_counts().max())
