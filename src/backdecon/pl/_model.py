"""A model's two families of parameters."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from mudata import MuData

from backdecon import get
from backdecon._core.docs import documented
from backdecon._results.comparisons import (
    backward_key,
)

from ._comparison import comparison_colours
from ._figure import Palette, Save, axes, check_choice, finish, literal, text_width
from ._heatmap import heatmap_figure, swatches
from ._layout import inches_below, is_crowded, text_height, wrapped
from ._samples import name_result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FILLED = 0.88
"""The part of its square that a histogram may take."""


@documented
def composition(
    mdata: MuData,
    key: str | None = None,
    *,
    model: str | None = None,
    sc_mod: str | None = None,
    bulk_mod: str = "bulk",
    palette: Palette = None,
    ax: Axes | None = None,
    show: bool | None = None,
    save: Save = None,
) -> Axes:
    """Draw P(type | subtype): the composition that a model expects of each subtype's cells.

    Parameters
    ----------
    %(mdata)s
    %(comparison_key)s
    model
        One model of the comparison. By default the reported model; without one, the best.
    %(recorded_modalities)s
    %(palette)s
    %(axes)s

    Returns
    -------
    The axes.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.tl.backward(mdata, "cell_type", subtype_key="subtype", methods=["lsfit"])
    >>> bd.pl.composition(mdata).images[0].get_array().shape
    (16, 5)
    """
    key = backward_key(mdata, key)
    fitted = get.model(mdata, key, model=model)
    shares = fitted.composition
    colour = comparison_colours(mdata, key, list(shares), palette, sc_mod, bulk_mod)
    texts = shares.map("{:.2f}".format).to_numpy()
    drawn = heatmap_figure(ax, shares, texts, wrapped(fitted.name), "P(type | subtype)", cmap="Blues", vmin=0)
    swatches(drawn, "x", list(colour.values()))
    drawn.set(xlabel="Cell type", ylabel="Subtype")
    name_result(drawn, ax, key)
    finish(drawn, ax, show, save, "composition")
    return drawn


@documented
def tables(
    mdata: MuData,
    key: str | None = None,
    *,
    model: str | None = None,
    table: str | None = None,
    sc_mod: str | None = None,
    bulk_mod: str = "bulk",
    palette: Palette = None,
    ax: Axes | None = None,
    show: bool | None = None,
    save: Save = None,
) -> Axes:
    """Draw P(bin | gene group, type) as a grid of histograms, with low ranks on the left of each.

    Heights are square roots of the probabilities, so that the zeros in the first bin do not hide the other bins.

    Parameters
    ----------
    %(mdata)s
    %(comparison_key)s
    model
        One model of the comparison. By default the reported model; without one, the best.
    table
        ``"reference"`` or ``"signature"``. By default the first that the model has.
    %(recorded_modalities)s
    %(palette)s
    %(axes)s

    Returns
    -------
    The axes, with a collection of bars for each type.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.tl.backward(mdata, "cell_type", subtype_key="subtype", methods=["lsfit"])
    >>> len(bd.pl.tables(mdata, table="signature").collections)
    5
    """
    from matplotlib.collections import PolyCollection

    key = backward_key(mdata, key)
    fitted = get.model(mdata, key, model=model)
    check_choice("table", table, [None, *fitted.tables])
    table = table or next(iter(fitted.tables))
    groups, types = list(fitted.gene_groups.cat.categories), list(fitted.composition)
    colour = comparison_colours(mdata, key, types, palette, sc_mod, bulk_mod)
    heights = np.sqrt(fitted.tables[table].to_numpy()).reshape(len(groups), len(types), -1)
    heights *= FILLED / heights.max()

    pitch = np.clip(8 / max(len(groups), len(types)), 0.4, 1)
    title = f"{wrapped(fitted.name)}\n{table} table"
    width, height = (
        pitch * len(types) + text_width(groups) + 0.6,
        0.7 * pitch * len(groups) + inches_below(types, pitch),
    )
    drawn = axes(ax, max(width, 3), height + text_height([title]) + 0.7)
    borders = FILLED * np.linspace(-0.5, 0.5, heights.shape[2] + 1).repeat(2)
    for k, name in enumerate(types):
        outlines = [
            np.column_stack([k + borders, row + 0.5 - np.pad(own.repeat(2), 1)])
            for row, own in enumerate(heights[:, k])
        ]
        drawn.add_collection(PolyCollection(outlines, facecolors=colour[name], edgecolors=colour[name], linewidths=0.5))
    drawn.set_xticks(range(len(types)), map(literal, types), rotation=90 if is_crowded(types, pitch) else 0)
    drawn.set_yticks(range(len(groups)), map(literal, groups))
    drawn.set(xlim=(-0.5, len(types) - 0.5), ylim=(len(groups) - 0.45, -0.5), xlabel="Cell type", ylabel="Gene group")
    drawn.tick_params(length=0)
    drawn.set_frame_on(False)
    drawn.grid(False)
    drawn.set_title(title, size="medium")
    name_result(drawn, ax, key)
    finish(drawn, ax, show, save, "tables")
    return drawn
