"""The samples behind a trait regression or a comparison of groups."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from mudata import MuData

from backdecon._core.docs import documented
from backdecon._core.messages import p_text
from backdecon._core.types import Floats
from backdecon._outcomes.cases import cases_behind
from backdecon._outcomes.clinical import read_numbers
from backdecon._outcomes.contrasts import Contrasts
from backdecon._outcomes.fractions import ZERO, is_constant

from ._box import MOST_BOXES, MOST_POINTS, box
from ._figure import Palette, Save, colours, finish, literal, side_legend, text_width
from ._layout import PANEL_INCHES, Panels, panel_grid, text_height, wrapped
from ._outcome_labels import explain_marks, margin_labels, type_colours, type_labels
from ._proportions import AXIS_LABELS

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@documented
def trait_regression(
    mdata: MuData,
    result: pd.DataFrame,
    *,
    palette: Palette = None,
    ax: Panels = None,
    show: bool | None = None,
    save: Save = None,
) -> list[Axes]:
    """Draw the trait against each type's fraction, with the fitted line at the covariates' means.

    Parameters
    ----------
    %(mdata)s
    result
        What :func:`backdecon.tl.trait_regression` returned. Sort it or select rows to choose what is drawn.
    %(palette)s
    %(panels)s

    Returns
    -------
    The axes, one per row of the table.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.tl.deconvolve(mdata, "cell_type")
    >>> mdata["bulk"].obs["IgG (g/l)"] = 8 + 10 * mdata["bulk"].obsm["truth"]["B"]
    >>> table = bd.tl.trait_regression(mdata, "IgG (g/l)")
    >>> len(bd.pl.trait_regression(mdata, table.nsmallest(2, "p_value")))
    2
    """
    cases = cases_behind(mdata, result, "trait_regression")
    names, trait = result["type"].tolist(), read_numbers(cases.clinical[result.attrs["trait"]])
    marked = type_labels(result)
    titles = [f"{wrapped(marked[row.type])}\n{p_text(row.p_adjusted, 'adj. p')}" for row in result.itertuples()]
    label = wrapped(result.attrs["trait"])
    n_columns = len(names) if len(names) <= 5 else min(6, int(np.ceil(np.sqrt(len(names)))))
    panels = panel_grid(
        ax, len(names), n_columns, (PANEL_INCHES, PANEL_INCHES + text_height(titles)), (text_height([label]), 0)
    )
    colour = type_colours(mdata, cases, names, palette)
    for k, (panel, row) in enumerate(zip(panels, result.itertuples(), strict=True)):
        fraction = cases.fractions[row.type].to_numpy()
        size = np.clip(1500 / len(trait), 3, 18)
        outline = 0.4 if size > 6 else 0  # a few pale points would be lost without one
        panel.scatter(fraction, trait, s=size, facecolors=colour[k], edgecolors="black", linewidths=outline, alpha=0.7)
        if not np.isnan(row.slope):
            ends = np.array([fraction.min(), fraction.max()])
            panel.plot(ends, trait.mean() + row.slope * (ends - fraction.mean()), color="black", linewidth=1.2)
        if is_constant(fraction):
            panel.set_xlim(-0.05, 1.05)
        panel.locator_params(axis="x", nbins=3)
        panel.set_title(titles[k], fontsize="medium")
        panel.set_xlabel(AXIS_LABELS[cases.fractions.attrs["fraction"]])
        panel.set_ylabel(label if ax is not None or k % n_columns == 0 else "")
    explain_marks(panels[0], ax, result)
    finish(panels[0], ax, show, save, "trait_regression")
    return panels


@documented
def differences(
    mdata: MuData,
    result: pd.DataFrame,
    *,
    log: bool | None = None,
    palette: Palette = None,
    ax: Panels = None,
    show: bool | None = None,
    save: Save = None,
) -> list[Axes]:
    """Draw each type's fractions by group as boxes, with the adjusted p-value against the reference group.

    Groups of up to 60 samples also show their samples. Lines join the pairs of two paired groups.

    Parameters
    ----------
    %(mdata)s
    result
        What :func:`backdecon.tl.differences` returned. Sort it or select rows to choose what is drawn.
    log
        Whether the axis is logarithmic, which gives rare types as much room as common ones. It is linear near zero, so
        zeros are drawn too. By default it is used if one type's mean is under a tenth of the largest fraction.
    palette
        Colours of the groups: a list, a dict or the name of a colour map.
    %(panels)s

    Returns
    -------
    The axes, one per stratum.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.tl.deconvolve(mdata, "cell_type")
    >>> table = bd.tl.differences(mdata, "subtype", reference="equal")
    >>> (ax,) = bd.pl.differences(mdata, table[table["group"] == "B"])
    """
    from matplotlib.patches import Patch

    cases = cases_behind(mdata, result, "differences")
    contrasts = Contrasts.of(cases.clinical, **result.attrs["design"])
    types, strata, groups = (result[column].unique().tolist() for column in ("type", "stratum", "group"))
    groups.insert(0, contrasts.reference)
    if (n_boxes := len(types) * len(strata) * len(groups)) > MOST_BOXES:
        raise ValueError(
            f"{n_boxes:,} boxes are too many to read. Select rows of the table for {MOST_BOXES:,} at most."
        )
    # Colours follow the design and not the selected rows, so that a group has one colour in all plots.
    colour = dict(zip(contrasts.groups.names, colours(contrasts.groups.names, palette), strict=True))
    titles = [wrapped(stratum) if result.attrs["design"]["within"] else "" for stratum in strata]
    n_columns, pitch = min(len(strata), 4), len(groups) + 0.7
    height = max(0.9 + 0.18 * pitch * len(types), 0.8 + 0.25 * len(groups)) + text_height(titles)
    covariates = ", ".join(result.attrs["covariates"])
    adjusted_for = covariates and literal(textwrap.fill(f"p-values allow for {covariates}", 40))
    margins = text_width(types) + text_width([*groups, result.attrs["design"]["groupby"]]) + 1
    panels = panel_grid(
        ax,
        len(strata),
        n_columns,
        (PANEL_INCHES + (2.8 if len(strata) < 3 else 1.2), height),
        (margins, text_height([adjusted_for])),
    )
    label = AXIS_LABELS[cases.fractions.attrs["fraction"]]
    label += " (compositional test)" if result.attrs["compositional"] else ""
    label += f"\n{adjusted_for}" if adjusted_for else ""
    for k, (panel, stratum) in enumerate(zip(panels, strata, strict=True)):
        rows = result[result["stratum"] == stratum]
        tops = pitch * rows["type"].map(types.index).to_numpy()
        heights = tops + rows["group"].map(groups.index).to_numpy()
        compared = np.unique(np.concatenate([contrasts.rows(stratum, group)[1] for group in rows["group"].unique()]))
        for name in rows["type"].unique():
            box(panel, cases.fractions[name].to_numpy()[compared], pitch * types.index(name), colour[groups[0]])
        for row, top, y in zip(rows.itertuples(), tops, heights, strict=True):
            fraction = cases.fractions[row.type].to_numpy()
            own, reference = (fraction[samples] for samples in contrasts.rows(stratum, row.group))
            box(panel, own, y, colour[row.group])
            if contrasts.subjects is not None and len(groups) == 2 and 0 < len(own) <= MOST_POINTS:
                panel.plot([reference, own], [top, y], color="grey", linewidth=0.4, zorder=1)
        margin_labels(panel, heights, rows["p_adjusted"])
        shown = [literal(name) if ax is not None or k % n_columns == 0 else "" for name in type_labels(result).values()]
        panel.set_yticks(pitch * np.arange(len(types)) + (len(groups) - 1) / 2, shown)
        panel.set(ylim=(pitch * len(types) - 0.85, -0.85), xlabel=label)
        _fraction_axis(panel, cases.fractions[types].to_numpy(), log)
        panel.set_title(titles[k], fontsize="medium")
    last = panels[-1 if ax is not None else n_columns - 1]
    handles = [Patch(color=colour[group], alpha=0.6) for group in groups]
    side_legend(last, handles, groups, result.attrs["design"]["groupby"])
    _clear_margin(last)
    explain_marks(panels[0], ax, result)
    finish(panels[0], ax, show, save, "differences")
    return panels


def _fraction_axis(ax: Axes, fractions: Floats, log: bool | None) -> None:
    """Scale the horizontal axis for these samples x types."""
    means, largest = fractions.mean(axis=0), max(fractions.max(), 10 * ZERO)
    rarest = means[means > ZERO].min(initial=largest)
    if rarest < largest / 10 if log is None else log:
        linear_below = 10 ** np.floor(np.log10(max(rarest / 3, 1e-4)))
        ax.set_xscale("symlog", linthresh=linear_below, linscale=0.7, subs=range(2, 10))
        ax.set_xlim(-0.15 * linear_below, 1.2 * largest)
        ax.xaxis.set_major_formatter("{x:g}")
    else:
        ax.set_xlim(-0.03 * largest, 1.03 * largest)
        ax.locator_params(axis="x", nbins=4)
    ax.grid(axis="x", color="0.9")
    ax.set_axisbelow(True)


def _clear_margin(ax: Axes) -> None:
    """Move the legend past the column of p-values."""
    from matplotlib.transforms import offset_copy

    beyond = offset_copy(ax.transAxes, ax.get_figure(root=True), x=0.65)
    ax.get_legend().set_bbox_to_anchor((1, 1), beyond)  # type: ignore[union-attr]
