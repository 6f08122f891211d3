"""The profiles that a result used or fitted."""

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
from backdecon._results.estimates import read_estimate

from ._figure import Palette, Save, axes, colours, finish, literal, text_width
from ._heatmap import COLOUR_BAR_INCHES, colour_bar, swatches
from ._layout import INCHES_PER_NAME, Runs, inches_below

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_NAMED = 80
"""More genes are drawn without their names."""
INCHES_PER_GENE = 0.16


@documented
def signature(
    mdata: MuData,
    key: str | None = None,
    *,
    model: str | None = None,
    n_genes: int | None = 10,
    cmap: str = "Reds",
    sc_mod: str | None = None,
    bulk_mod: str = "bulk",
    palette: Palette = None,
    ax: Axes | None = None,
    show: bool | None = None,
    save: Save = None,
) -> Axes:
    """Draw each type's expression of the genes that tell the types apart, relative to the gene's highest type.

    Parameters
    ----------
    %(mdata)s
    %(key)s
    model
        One model of :func:`backdecon.tl.backward`, such as ``"dwls M1"`` for the signature of the hypothesis M1. Its
        genes are arranged in their gene groups; a result's genes are arranged by the type in which they are highest.
    n_genes
        The most genes of each group to draw, those that stand out most first. `None` draws all.
    cmap
        The name of a colour map.
    %(recorded_modalities)s
    %(palette)s
    %(axes)s

    Returns
    -------
    The axes. Up to 80 genes are named.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.tl.deconvolve(mdata, "cell_type")
    >>> "CD79A" in [label.get_text() for label in bd.pl.signature(mdata).get_xticklabels()]
    True
    """
    if n_genes is not None and n_genes < 1:
        raise ValueError(f"`n_genes` must be at least 1 or None, found {n_genes}.")
    estimate = read_estimate(mdata, key if model is None else backward_key(mdata, key), model, bulk_mod)
    key = estimate.key
    if model is None:
        profiles = get.signature(mdata, key, bulk_mod=bulk_mod)
        groups = pd.Categorical.from_codes(profiles.to_numpy().argmax(axis=1), profiles.columns)
    else:
        fitted = get.model(mdata, key, model=model)
        profiles, groups = fitted.signature, fitted.gene_groups.array
    types, values = list(profiles), np.maximum(profiles.to_numpy(), 0)
    # The offset keeps faint genes, whose ratios are chance, from standing out.
    logs = np.sort(np.log(values + values.mean()), axis=1)
    order = np.lexsort((logs[:, -2 if model is None else 0] - logs[:, -1], groups.codes))
    order = order[pd.Series(order).groupby(groups.codes[order]).cumcount() < (n_genes or len(order))]
    genes, groups = profiles.index[order], groups[order].remove_unused_categories()
    relative = values[order].T / np.maximum(values[order].max(axis=1), np.finfo(float).tiny)

    names, is_named = list(groups.categories), len(genes) <= MOST_NAMED
    width = max(INCHES_PER_GENE * len(genes) if is_named else 7, 2) + INCHES_PER_NAME * len(names)
    runs = Runs.of(np.bincount(groups.codes), width)
    around = inches_below(names, runs.pitch) + (text_width(genes) if is_named else 0) + 1
    drawn = axes(ax, width + text_width(types) + COLOUR_BAR_INCHES + 0.7, max(0.24 * len(types), 1.6) + around)
    image = drawn.pcolorfast(
        runs.edges, np.arange(len(types) + 1) - 0.5, runs.with_gaps(relative, 1), cmap=cmap, vmin=0, vmax=1
    )
    drawn.set(xlim=(0, runs.length), ylim=(len(types) - 0.5, -0.5))
    drawn.set_yticks(range(len(types)), map(literal, types))
    if is_named:
        drawn.set_xticks(runs.positions + 0.5, map(literal, genes), rotation=90, size="small")
        runs.name_above(drawn, names)
    else:
        runs.name(drawn, names)
        drawn.set_xlabel(f"{len(genes):,} genes")
    drawn.tick_params(length=0)
    drawn.set_frame_on(False)
    drawn.grid(False)
    swatches(drawn, "y", colours(types, palette, get.colors(mdata, key, sc_mod=sc_mod, bulk_mod=bulk_mod)))
    colour_bar(drawn, image, "Share of the highest")  # type: ignore[arg-type]
    drawn.set_title(literal(estimate.title), size="medium")
    finish(drawn, ax, show, save, "signature")
    return drawn
