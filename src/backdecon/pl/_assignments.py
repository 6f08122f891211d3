"""The types that a model gives the scored cells, against what is known of them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from mudata import MuData

from backdecon import get
from backdecon._core.docs import documented
from backdecon._results.comparisons import (
    backward_key,
)

from ._comparison import comparison_colours, scored_rows
from ._figure import Palette, Save, finish, literal
from ._heatmap import heatmap_figure, swatches
from ._layout import wrapped
from ._samples import name_result

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@documented
def assignments(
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
    """Draw the confusion matrix of the scored cells: assigned types against labels, or without labels against subtypes.

    Colours are shares of a row, and numbers count cells. A matrix of more than 400 squares has no numbers.

    Parameters
    ----------
    %(mdata)s
    %(comparison_key)s
    model
        One model of the comparison. By default the best.
    table
        ``"reference"`` or ``"signature"``. By default the one that ranks the model first.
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
    >>> bd.pl.assignments(mdata).images[0].get_array().shape
    (5, 5)
    """
    key = backward_key(mdata, key)
    row, cells = scored_rows(get.scores(mdata, key), model, table).iloc[0], get.assignments(mdata, key)
    is_labelled = "label" in cells
    known, assigned = cells["label" if is_labelled else "subtype"].cat, cells[f"{row['model']} ({row['table']})"].cat
    counts = np.zeros((len(known.categories), len(assigned.categories)), int)
    np.add.at(counts, (known.codes, assigned.codes), 1)
    shares = pd.DataFrame(counts, known.categories, assigned.categories)
    shares = shares.div(shares.sum(axis=1), axis=0)

    share = f"\n{row['accuracy']:.0%} of {len(cells):,} as labelled" if is_labelled else f"\n{len(cells):,} cells"
    title = f"{wrapped(row['model'])}\n{literal(row['table'])} table{share}"
    texts = np.array([[f"{count:,}" if count else "" for count in own] for own in counts])
    drawn = heatmap_figure(ax, shares, texts, title, "Share of the row", cmap="Blues", vmin=0, vmax=1)
    types = list(dict.fromkeys([*(shares.index if is_labelled else []), *shares.columns]))
    colour = comparison_colours(mdata, key, types, palette, sc_mod, bulk_mod)
    swatches(drawn, "x", [colour[name] for name in shares.columns])
    if is_labelled:
        swatches(drawn, "y", [colour[name] for name in shares.index])
    drawn.set(xlabel="Assigned type", ylabel="Labelled type" if is_labelled else "Subtype")
    name_result(drawn, ax, key)
    finish(drawn, ax, show, save, "assignments")
    return drawn
