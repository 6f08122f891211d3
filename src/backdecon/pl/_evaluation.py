"""Estimated against known fractions."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from mudata import MuData

from backdecon import get
from backdecon._core.docs import documented
from backdecon._store.reading import find_result
from backdecon._tables.labels import TypeMap
from backdecon._validation.scores import result_scores, type_scores

from ._figure import LEGEND_ROWS, Palette, Save, axes, colours, finish, legend_width, literal, side_legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MARKERS = "os^Dv"
TYPES_PER_MARKER = 10


@documented
def evaluation(
    mdata: MuData,
    truth: str | pd.DataFrame = "truth",
    *,
    key: str | pd.DataFrame | None = None,
    type_map: TypeMap | None = None,
    sc_mod: str | None = None,
    bulk_mod: str = "bulk",
    palette: Palette = None,
    ax: Axes | None = None,
    show: bool | None = None,
    save: Save = None,
) -> Axes:
    """Draw one result against known fractions, with the scores of :func:`backdecon.tl.evaluate`.

    Parameters
    ----------
    %(mdata)s
    truth, type_map
        As in :func:`backdecon.get.against_truth`.
    key
        The key of a stored result, by default the latest, or a table of samples x types.
    %(recorded_modalities)s
    %(palette)s
    %(axes)s

    Returns
    -------
    The axes, with a point for each sample and type. The legend gives the correlation within each type.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.tl.deconvolve(mdata, "cell_type")
    >>> bd.pl.evaluation(mdata).get_xlabel()
    'Known fraction'
    """
    if isinstance(key, pd.DataFrame):
        name, stored = "Given table", {}
    else:
        name = key = find_result(mdata, key, bulk_mod).key
        stored = get.colors(mdata, key, sc_mod=sc_mod, bulk_mod=bulk_mod)
    pairs = get.against_truth(mdata, truth, results={name: key}, type_map=type_map, bulk_mod=bulk_mod)
    by_type = type_scores(pairs)
    total, r = result_scores(by_type).iloc[0], by_type["r"].droplevel("result")
    # Types that were mapped onto others give up their colours.
    mapped = {} if type_map is None else type_map
    stored = {own: colour for own, colour in stored.items() if own in r.index or own not in mapped}
    labels = [own if np.isnan(value) else f"{own} (r = {value:.2f})" for own, value in r.items()]

    side = 3.6 + 1.4 * min(len(labels), LEGEND_ROWS) / LEGEND_ROWS
    drawn = axes(ax, side + legend_width(labels), side)
    size, handles = np.clip(6000 / len(pairs), 4, 28), []
    for k, (own, colour) in enumerate(zip(r.index, colours(list(r.index), palette, stored), strict=True)):
        x, y = pairs.loc[pairs["type"] == own, ["known", "estimated"]].to_numpy().T
        marker = MARKERS[k // TYPES_PER_MARKER % len(MARKERS)]
        handles.append(drawn.scatter(x, y, s=size, color=colour, marker=marker, alpha=0.8, linewidths=0))
    top = pairs[["known", "estimated"]].to_numpy().max()
    limits = (-0.03 * top, 1.05 * top)
    drawn.axline((0, 0), slope=1, color="grey", linewidth=0.8, zorder=0)
    drawn.set(xlim=limits, ylim=limits, xlabel="Known fraction", ylabel="Estimated fraction")
    scores = f"RMSE {total['rmse']:.3f}" + ("" if np.isnan(total["r"]) else f", mean r {total['r']:.2f}")
    drawn.set_title(f"{literal(name)}\n{scores}", fontsize="medium")
    side_legend(drawn, handles, labels)
    for handle in drawn.get_legend().legend_handles:  # type: ignore[union-attr]
        handle.set(sizes=[36])  # type: ignore[union-attr]
    finish(drawn, ax, show, save, "evaluation")
    return drawn
