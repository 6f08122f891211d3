"""Kaplan-Meier curves and hazard ratios."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from mudata import MuData

from backdecon._core.docs import documented
from backdecon._core.messages import p_text
from backdecon._outcomes.cases import cases_behind
from backdecon._outcomes.survival import Survival

from ._figure import Palette, Save, axes, colours, finish, legend_width, literal, side_legend, text_width
from ._outcome_labels import explain_marks, margin_labels, type_colours, type_labels
from ._proportions import AXIS_LABELS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

POINTS_PER_ROW = 13


@documented
def kaplan_meier(
    survival: Survival, *, palette: Palette = None, ax: Axes | None = None, show: bool | None = None, save: Save = None
) -> Axes:
    """Draw each group's survival curve, with ticks for censored samples and the numbers at risk below.

    Parameters
    ----------
    survival
        What :func:`backdecon.tl.kaplan_meier` returned.
    palette
        Colours of the curves: a list, a dict or the name of a colour map.
    %(axes)s

    Returns
    -------
    The axes.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.tl.deconvolve(mdata, "cell_type")
    >>> bulk = mdata["bulk"]
    >>> bulk.obs["days"], bulk.obs["died"] = 1000 * (1 - bulk.obsm["truth"]["B"]), True
    >>> ax = bd.pl.kaplan_meier(bd.tl.kaplan_meier(mdata, "days", "died", cell_type="B"))
    """
    from matplotlib.ticker import MaxNLocator

    if not isinstance(survival, Survival):
        raise TypeError(f"Pass what `bd.tl.kaplan_meier` returned, found {type(survival).__name__}.")
    names = survival.clusters["cluster"].tolist()
    entries = [f"{row.cluster} ({row.n_events:,} events in {row.n:,})" for row in survival.clusters.itertuples()]
    drawn = axes(ax, 5.5 + text_width(names) + legend_width(entries), 4.4 + len(names) * POINTS_PER_ROW / 72)
    end = survival.curves["time"].max()
    ticks = np.array([tick for tick in MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(0, end) if tick <= end])
    lines = []
    _below(drawn, "Number at risk", -0.04 * end, 0, ha="left")
    for row, (name, colour) in enumerate(zip(names, colours(names, palette), strict=True), start=1):
        curve = survival.curves[survival.curves["cluster"] == name]
        lines += drawn.step(np.append(0, curve["time"]), np.append(1, curve["survival"]), where="post", color=colour)
        censored = curve[curve["n_censored"] > 0]
        drawn.scatter(censored["time"], censored["survival"], marker="|", s=25, linewidths=0.8, color=colour)
        _below(drawn, literal(name), -0.08 * end, row, ha="right", color=colour, fontweight="bold")
        for tick, at_risk in zip(ticks, np.append(curve["at_risk"], 0)[curve["time"].searchsorted(ticks)], strict=True):
            _below(drawn, f"{at_risk:,}", tick, row, ha="center")
    drawn.set(xticks=ticks, xlim=(-0.04 * end, 1.04 * end), ylim=(-0.03, 1.03), ylabel="Survival")
    drawn.set_xlabel(literal(survival.test.attrs["time_key"]))
    test = survival.test.iloc[0]
    title, legend = f"Log-rank test: {p_text(test['p_value'], 'p')}", "Cluster"
    if "cutoff" in test:
        (split_by,) = type_labels(survival.test).values()
        legend = f"{split_by}\n{AXIS_LABELS[survival.test.attrs['fraction']]}, split at {test['cutoff']:.2g}"
        explain_marks(drawn, ax, survival.test)
        if np.isfinite(test["hazard_ratio"]):
            title += f"\nHazard ratio {test['hazard_ratio']:.2f} (95% CI {test['lower']:.2f} to {test['upper']:.2f})"
    drawn.set_title(title)
    side_legend(drawn, lines, entries, legend)
    finish(drawn, ax, show, save, "kaplan_meier")
    return drawn


@documented
def cox(
    mdata: MuData,
    result: pd.DataFrame,
    *,
    palette: Palette = None,
    ax: Axes | None = None,
    show: bool | None = None,
    save: Save = None,
) -> Axes:
    """Draw each type's hazard ratio with its 95% interval and adjusted p-value.

    Parameters
    ----------
    %(mdata)s
    result
        What :func:`backdecon.tl.cox` returned. Sort it or select rows to choose what is drawn.
    %(palette)s
    %(axes)s

    Returns
    -------
    The axes.

    Examples
    --------
    >>> import numpy as np
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.tl.deconvolve(mdata, "cell_type")
    >>> bulk = mdata["bulk"]
    >>> bulk.obs["days"] = np.random.default_rng(0).exponential(np.exp(7 - 4 * bulk.obsm["truth"]["B"]))
    >>> bulk.obs["died"] = True
    >>> ax = bd.pl.cox(mdata, bd.tl.cox(mdata, "days", "died").sort_values("hazard_ratio"))
    """
    from matplotlib.ticker import LogLocator, NullLocator

    cases = cases_behind(mdata, result, "cox")
    names, rows = result["type"].tolist(), np.arange(len(result))
    colour = type_colours(mdata, cases, names, palette)
    drawn = axes(ax, 5.2 + text_width(names), 1.2 + 0.26 * len(names))
    drawn.axvline(1, color="grey", linewidth=0.8, linestyle="--")
    drawn.hlines(rows, result["lower"], result["upper"], colors="dimgrey", linewidths=1)
    drawn.scatter(result["hazard_ratio"], rows, c=colour, marker="s", edgecolors="dimgrey", zorder=3)
    reach = 1.1 * np.nanmax([1.25, *result["upper"], *(1 / result["lower"])])
    drawn.set(xscale="log", xlim=(1 / reach, reach), ylim=(len(names) - 0.5, -0.5))
    drawn.xaxis.set_major_locator(LogLocator(1.25 if reach < 2 else 2 if reach < 20 else 10, numticks=6))
    drawn.xaxis.set_minor_locator(NullLocator())
    drawn.xaxis.set_major_formatter("{x:.3g}")
    drawn.set_xlabel(f"{AXIS_LABELS[cases.fractions.attrs['fraction']]}: hazard ratio per SD")
    drawn.set_yticks(rows, [literal(name) for name in result["type"].map(type_labels(result))])
    explain_marks(drawn, ax, result)
    margin_labels(drawn, rows, result["p_adjusted"])
    finish(drawn, ax, show, save, "cox")
    return drawn


def _below(ax: Axes, text: str, time: float, row: int, **style: Any) -> None:
    """Write in a table under the axis label. As part of the axes, it needs no second axes from the user."""
    ax.annotate(
        text,
        (time, 0),
        xycoords=("data", ax.xaxis.label),
        xytext=(0, -4 - POINTS_PER_ROW * row),
        textcoords="offset points",
        va="top",
        fontsize="small",
        annotation_clip=False,
        **style,
    )
