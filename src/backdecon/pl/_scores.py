"""The ranking of a comparison."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from mudata import MuData

from backdecon import get
from backdecon._backward.comparison import BASELINE
from backdecon._core.docs import documented

from ._figure import INCHES_PER_CHARACTER, Palette, Save, check_choice, colours, finish, literal, text_width
from ._layout import INCHES_PER_NAME, Panels, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

WIDTHS = (4.2, 2.1, 2.1)
BASELINE_COLOUR = "#8c8c8c"
NO_HYPOTHESIS = ""


@documented
def scores(
    mdata: MuData,
    key: str | None = None,
    *,
    table: str | None = None,
    n_models: int | None = None,
    palette: Palette = None,
    ax: Panels = None,
    show: bool | None = None,
    save: Save = None,
) -> list[Axes]:
    """Draw the ranking of a comparison under its verdict, with a row of three panels for each kind of table.

    The first panel has each model's distance from the best, with its 95% interval, on an axis that is logarithmic away
    from zero. The others split the log-likelihood per cell into what the table explains and what the fractions lose.

    Parameters
    ----------
    %(mdata)s
    %(key)s
    table
        ``"reference"`` or ``"signature"``. By default both, that of the best model first.
    n_models
        How many of each table's best models to draw, beside their baselines. By default all.
    palette
        Colours of the hypotheses: a list, a dict or the name of a colour map.
    %(panels)s

    Returns
    -------
    The axes, three per table.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.tl.backward(mdata, "cell_type", subtype_key="subtype", methods=["lsfit", "dwls"])
    >>> ranking, explained, lost = bd.pl.scores(mdata, table="reference")
    """
    scored = get.scores(mdata, key)
    models = scored[scored["method"] != BASELINE]
    kinds = models["table"].unique().tolist()
    check_choice("table", table, [None, *kinds])
    if n_models is not None and n_models < 1:
        raise ValueError(f"`n_models` must be at least 1, found {n_models}.")
    parts = {kind: _best(scored[scored["table"] == kind], n_models) for kind in ([table] if table else kinds)}
    hypotheses = sorted(models["hypothesis"].unique(), key=lambda name: (name == NO_HYPOTHESIS, name))
    colour = dict(zip(hypotheses, colours(hypotheses, palette), strict=True))

    can_rank, names = scored.attrs["can_rank"], text_width(scored["model"]) + 0.3
    verdict = textwrap.wrap(get.summary(mdata, key).splitlines()[0], int(sum(WIDTHS) / INCHES_PER_CHARACTER))
    heights = [INCHES_PER_NAME * (len(rows) + 1) for rows in parts.values()]
    drawn = panels(ax, WIDTHS, heights, (names + 1.2, len(parts) + INCHES_PER_NAME * (len(verdict) + 2)))
    for k, (kind, rows) in enumerate(parts.items()):
        ranking, explained, lost = drawn[3 * k : 3 * k + 3]
        own = np.where(rows["method"] == BASELINE, BASELINE_COLOUR, rows["hypothesis"].map(colour)).tolist()
        _distances(ranking, rows, own, can_rank)
        ranking.set_title(f"{kind.capitalize()} table", loc="left", size="medium", weight="bold")
        most = rows["expression_per_cell"].max()
        _part(explained, rows["expression_per_cell"] - most, own, "What the table explains")
        explained.set_xlabel(f"Log-likelihood per cell,\nless the highest ({most:,.2f})")
        _part(lost, rows["composition_per_cell"], own, "What the fractions lose")
        lost.set_xlabel("Log-likelihood per cell")
        for panel in (ranking, explained, lost):
            _stripe(panel, len(rows))
    _head(drawn[0], verdict, can_rank)
    finish(drawn[0], ax, show, save)
    return drawn


def _best(rows: pd.DataFrame, n_models: int | None) -> pd.DataFrame:
    is_baseline = rows["method"] == BASELINE
    kept = rows[~is_baseline][:n_models]
    return rows[
        rows.index.isin(kept.index) | is_baseline & rows["hypothesis"].isin([NO_HYPOTHESIS, *kept["hypothesis"]])
    ]


def _distances(ax: Axes, rows: pd.DataFrame, colour: list[str], can_rank: bool) -> None:
    from matplotlib.ticker import NullLocator

    y, distance, own = np.arange(len(rows)), rows["distance"].to_numpy(), np.array(colour)
    is_baseline = (rows["method"] == BASELINE).to_numpy()
    is_tied = rows["tied_with_best"].to_numpy() & ~is_baseline
    ax.axvline(0, color="black", linewidth=0.8)
    ax.hlines(y, rows["distance_lower"], rows["distance_upper"], colors=colour, linewidth=1.5)
    for chosen, marker, is_filled in (
        (is_tied, "o", True),
        (~is_tied & ~is_baseline, "o", False),
        (is_baseline, "D", True),
    ):
        faces = own[chosen] if is_filled else "white"
        size = 20 if marker == "D" else 32
        ax.scatter(distance[chosen], y[chosen], s=size, marker=marker, facecolor=faces, edgecolor=own[chosen], zorder=3)

    ends = rows[["distance", "distance_lower", "distance_upper"]].to_numpy()
    low, high = ends[np.isfinite(ends)].min(initial=-1), ends[np.isfinite(ends)].max(initial=0)
    # Near ties stay apart on the linear part, however far below them the worst model lies.
    linear = 10 ** np.floor(np.log10(np.clip(np.abs(distance[distance != 0]).min(initial=-low), 1, max(-low, high))))
    ax.set_xscale("symlog", linthresh=linear, linscale=0.8)
    ax.set_xlim(1.5 * low, max(1.5 * high, 0.2 * linear))
    decades = linear * 10 ** np.arange(np.log10(1.5 * max(-low, high) / linear) + 0.01)
    ticks = np.concatenate([-decades[::-1], [0], decades])
    ticks = ticks[(ticks >= 1.5 * low) & (ticks <= 1.5 * high)]
    ticks = ticks[(np.arange(len(ticks)) - np.count_nonzero(ticks < 0)) % -(-len(ticks) // 8) == 0]
    ax.set_xticks(ticks, [_short(tick) for tick in ticks])
    ax.xaxis.set_minor_locator(NullLocator())
    ax.set_xlabel("BIC less the best model's, with 95% interval")
    ax.set_yticks(y, [literal(name) for name in rows["model"]])
    for label, tied, baseline in zip(ax.get_yticklabels(), is_tied, is_baseline, strict=True):
        label.set(weight="bold" if tied and can_rank else "normal", style="italic" if baseline else "normal")


def _short(tick: float) -> str:
    scale, suffix = (1e6, "M") if abs(tick) >= 1e6 else (1e3, "k") if abs(tick) >= 1e3 else (1, "")
    return f"{tick / scale:g}{suffix}".replace("-", "−")


def _part(ax: Axes, values: pd.Series, colour: list[str], title: str) -> None:
    """Draw bars with their values beside them, which one long bar cannot make unreadable."""
    ax.barh(range(len(values)), values, height=0.65, color=colour)
    for y, value in enumerate(values):
        text = f"{value:z,.2f}".replace("-", "−")
        ax.annotate(text, (0, y), xytext=(3, 0), textcoords="offset points", va="center", size="small")
    ax.set(xlim=(1.05 * min(values.min(), -0.01), 0), yticks=[])
    ax.locator_params(axis="x", nbins=3)
    ax.set_title(title, size="medium")


def _stripe(ax: Axes, n_rows: int) -> None:
    """Shade every other row, to lead the eye across the panels."""
    from matplotlib.collections import PolyCollection

    bands = [[(0, y - 0.5), (1, y - 0.5), (1, y + 0.5), (0, y + 0.5)] for y in range(0, n_rows, 2)]
    stripes = PolyCollection(bands, facecolors="#f2f2f2", linewidths=0, zorder=0, transform=ax.get_yaxis_transform())
    ax.add_collection(stripes, autolim=False)
    ax.set_ylim(n_rows - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    ax.spines[["top", "left", "right"]].set_visible(False)
    ax.grid(False)


def _head(ax: Axes, verdict: list[str], can_rank: bool) -> None:
    """Write the verdict and the legend above the first panel. They are wider than it, so a blank holds their room."""
    from matplotlib.lines import Line2D
    from matplotlib.transforms import offset_copy

    style: dict[str, Any] = {
        "xy": (0, 1),
        "xycoords": "axes fraction",
        "xytext": (0, 40),
        "textcoords": "offset points",
    }
    colour = "black" if can_rank else "firebrick"
    ax.annotate(literal("\n".join(verdict)), va="bottom", size="large", color=colour, **style).set_in_layout(False)
    ax.annotate("\n".join(" " * len(verdict)), va="bottom", size="large", **style)
    marks = {
        "Best, or tied with it": Line2D([], [], color="black", marker="o"),
        "Clearly worse": Line2D([], [], color="black", marker="o", markerfacecolor="white"),
        "Baseline": Line2D([], [], color=BASELINE_COLOUR, marker="D", markersize=4.5),
    }
    above = offset_copy(ax.transAxes, ax.get_figure(root=True), y=20, units="points")
    ax.legend(
        marks.values(),
        marks,
        ncols=3,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        bbox_transform=above,
        frameon=False,
        fontsize="small",
        borderaxespad=0,
        columnspacing=1,
    )
