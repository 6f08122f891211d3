"""The ranking of a comparison."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from mudata import MuData

from backdecon import get
from backdecon._core.docs import documented
from backdecon._core.types import BASELINE

from ._figure import INCHES_PER_CHARACTER, Palette, Save, check_choice, colours, finish, literal, text_width
from ._layout import INCHES_PER_NAME, Panels, panels
from ._samples import name_result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

WIDTHS = (3.8, 2.3, 2.3)
ROW_INCHES = 0.24
BLUE, GREY = "#1f77b4", "#8c8c8c"
NO_HYPOTHESIS = ""
MARKS = {
    "Best, or tied with it": ("o", True),
    "Clearly worse": ("o", False),
    "Not ranked": ("o", False),
    "Not held out": ("s", False),
    "Baseline": ("D", True),
}
"""The marker of each standing, and whether it is filled."""


class _BarPanel(NamedTuple):
    """A panel of bars beside the ranking."""

    values: pd.Series
    title: str
    label: str

    @property
    def is_shown(self) -> bool:
        """A part that is missing, or the same for all, tells nothing."""
        return self.values.max() - self.values.min() >= 0.01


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
    """Draw which method did best, under a sentence with the verdict. Further up and further right is better.

    The first panel has each model's score. The dotted line is the best score, and a model whose 95% interval reaches
    it cannot be told from the best. If the data cannot rank the models, none is marked as better or worse.

    The other two panels say why. After :func:`backdecon.tl.cross_validate` they show whether a model gets the amounts
    right (level) and the differences between samples (tracking). After :func:`backdecon.tl.backward` they show whether
    it loses by its profiles of the types or by its fractions. A panel that tells nothing is hidden.

    Parameters
    ----------
    %(mdata)s
    %(comparison_key)s
    table
        After :func:`backdecon.tl.backward`: ``"reference"``, ``"signature"`` or ``"both"``. By default the one that
        decides the ranking.
    n_models
        How many of the best models to draw, beside their baselines. By default all.
    palette
        Colours of the hypotheses or of the references: a list, a dict or the name of a colour map.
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
    key = scored.attrs["key"]
    if n_models is not None and n_models < 1:
        raise ValueError(f"`n_models` must be at least 1, found {n_models}.")
    is_backward, can_rank = "table" in scored, scored.attrs["can_rank"]
    scored = scored.assign(standing=_standings(scored), family=scored["hypothesis" if is_backward else "reference"])
    scored["colour"] = _colours(scored, palette)
    tables = [_best(rows, n_models) for rows in _tables(scored, table)]
    parts = [(_likelihood_parts if is_backward else _prediction_parts)(rows) for rows in tables]
    is_shown = [True, *(any(own[k].is_shown for own in parts) for k in range(2))]

    widths = [width if shown else 0.01 for width, shown in zip(WIDTHS, is_shown, strict=True)]
    widths[0] = max(widths[0], 6.5 - sum(widths[1:]))
    verdict = textwrap.wrap(get.summary(mdata, key).splitlines()[0], int(sum(widths) / INCHES_PER_CHARACTER))
    heights = [ROW_INCHES * (len(rows) + 1) for rows in tables]
    margins = text_width(scored["model"]) + 1.5, len(tables) + INCHES_PER_NAME * (len(verdict) + 2)
    drawn = panels(ax, widths, heights, margins)
    for k, (rows, own) in enumerate(zip(tables, parts, strict=True)):
        ranking, *beside = drawn[3 * k : 3 * k + 3]
        (_likelihoods if is_backward else _predictions)(ranking, rows)
        for panel, part in zip(beside, own, strict=True):
            _bars(panel, part, rows["colour"].tolist())
        for panel in (ranking, *beside):
            _stripe(panel, len(rows))
    _head(drawn[0], verdict, set(pd.concat(tables)["standing"]), can_rank=can_rank)
    name_result(drawn[0], ax, key)
    finish(drawn[0], ax, show, save, "scores")
    return drawn


def _standings(scored: pd.DataFrame) -> np.ndarray:
    everywhere = np.ones(len(scored), bool)
    cases = {
        "Baseline": scored["method"] == BASELINE,
        "Not held out": ~scored.get("held_out", everywhere),
        "Not ranked": everywhere & (not scored.attrs["can_rank"]),
        "Best, or tied with it": scored["tied_with_best"],
    }
    return np.select(list(cases.values()), list(cases), "Clearly worse")


def _colours(scored: pd.DataFrame, palette: Palette) -> pd.Series:
    """Colour the hypotheses or references where there are several, and otherwise the best models."""
    is_model = scored["method"] != BASELINE
    families = sorted(scored["family"][is_model].unique(), key=lambda name: (name == NO_HYPOTHESIS, name))
    if len(families) == 1 and palette is None:
        return scored["standing"].map({"Best, or tied with it": BLUE}).fillna(GREY)
    return scored["family"].map(dict(zip(families, colours(families, palette), strict=True))).where(is_model, GREY)


def _tables(scored: pd.DataFrame, table: str | None) -> list[pd.DataFrame]:
    if "table" not in scored:
        if table is not None:
            raise ValueError(f"`table` is for results of `bd.tl.backward`, found {table!r}. Leave it out.")
        return [scored]
    kinds = scored["table"][scored["method"] != BASELINE].unique().tolist()
    check_choice("table", table, [None, *kinds, "both"])
    return [scored[scored["table"] == kind] for kind in (kinds if table == "both" else [table or kinds[0]])]


def _best(rows: pd.DataFrame, n_models: int | None) -> pd.DataFrame:
    is_baseline = rows["method"] == BASELINE
    kept = rows[~is_baseline][:n_models]
    return rows[rows.index.isin(kept.index) | is_baseline & rows["family"].isin([NO_HYPOTHESIS, *kept["family"]])]


def _prediction_parts(rows: pd.DataFrame) -> list[_BarPanel]:
    """Split the score. Without tracking, the level would only repeat it."""
    return [
        _BarPanel(rows["level"].where(rows["tracking"].notna()), "Level: how many?", "Share of error removed"),
        _BarPanel(rows["tracking"], "Tracking: more in which samples?", "Agreement with the markers"),
    ]


def _likelihood_parts(rows: pd.DataFrame) -> list[_BarPanel]:
    expression = rows["expression_per_cell"]
    return [
        _BarPanel(expression - expression.max(), "Lost by the types' profiles", "Log-likelihood per cell"),
        _BarPanel(rows["composition_per_cell"], "Lost by the fractions", "Log-likelihood per cell"),
    ]


def _predictions(ax: Axes, rows: pd.DataFrame) -> None:
    _points(ax, rows, rows["score"])
    ax.set_title("Prediction of held-out genes", size="medium")
    ax.set_xlabel("Score: 0 is equal fractions, 1 is perfect")


def _likelihoods(ax: Axes, rows: pd.DataFrame) -> None:
    from matplotlib.ticker import NullLocator

    _points(ax, rows, rows["distance"])
    distance, ends = rows["distance"].to_numpy(), rows[["distance", "distance_lower", "distance_upper"]].to_numpy()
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
    ax.set_title(f"Fit to the single cells ({rows['table'].iloc[0]} table)", size="medium")
    ax.set_xlabel("← worse    Distance from the top method (BIC)")


def _points(ax: Axes, rows: pd.DataFrame, values: pd.Series) -> None:
    """Draw each model with the interval of its distance from the best, which reaches the dotted line if they tie."""
    y, colour, best = np.arange(len(rows)), rows["colour"].to_numpy(), (values - rows["distance"]).iloc[0]
    ax.axvline(best, color="black", linewidth=0.8, linestyle=":")
    ax.hlines(y, best + rows["distance_lower"], best + rows["distance_upper"], colors=colour, linewidth=1.5)
    for standing in rows["standing"].unique():
        (marker, is_filled), own = MARKS[standing], (rows["standing"] == standing).to_numpy()
        faces, size = colour[own] if is_filled else "white", 44 if marker == "o" else 24
        ax.scatter(values[own], y[own], s=size, marker=marker, facecolor=faces, edgecolor=colour[own], zorder=3)
    ax.set_yticks(y, [literal(name) for name in rows["model"]])
    for label, standing in zip(ax.get_yticklabels(), rows["standing"], strict=True):
        label.set_fontweight("bold" if standing == "Best, or tied with it" else "normal")
        label.set_fontstyle("italic" if standing == "Baseline" else "normal")


def _short(tick: float) -> str:
    scale, suffix = (1e6, "M") if abs(tick) >= 1e6 else (1e3, "k") if abs(tick) >= 1e3 else (1, "")
    return f"{tick / scale:g}{suffix}".replace("-", "−")


def _bars(ax: Axes, part: _BarPanel, colour: list[str]) -> None:
    """Draw bars with their values in a column beside them, which one long bar cannot make unreadable."""
    ax.set_visible(part.is_shown)
    ax.barh(range(len(colour)), part.values, height=0.65, color=colour)
    for y, value in enumerate(part.values):
        text, place = f"{value:z,.2f}".replace("-", "−"), ax.get_yaxis_transform()
        ax.annotate(text, (1, y), xytext=(3, 0), xycoords=place, textcoords="offset points", va="center", size="small")
    ax.set(yticks=[], xlabel=part.label)
    ax.locator_params(axis="x", nbins=3)
    if not part.is_shown:
        ax.set_xticks([])
    ax.set_title(part.title, size="medium")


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


def _head(ax: Axes, verdict: list[str], standings: set[str], *, can_rank: bool) -> None:
    """Write the verdict and the legend above the first panel. They are wider than it, so a blank holds their room."""
    from matplotlib.lines import Line2D
    from matplotlib.transforms import offset_copy

    style: dict[str, Any] = {"xy": (0, 1), "xycoords": "axes fraction", "textcoords": "offset points"}
    style |= {"xytext": (0, 42), "va": "bottom", "size": "large"}
    ax.annotate(literal("\n".join(verdict)), color="black" if can_rank else "firebrick", **style).set_in_layout(False)
    ax.annotate("\n".join(" " * len(verdict)), **style)
    marks = {
        name: Line2D([], [], ls="", color="dimgrey", marker=marker, markerfacecolor="dimgrey" if is_filled else "white")
        for name, (marker, is_filled) in MARKS.items()
        if name in standings
    }
    above = offset_copy(ax.transAxes, ax.get_figure(root=True), y=22, units="points")
    place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "bbox_transform": above, "borderaxespad": 0}
    marks["95% interval of the gap to the best"] = Line2D([], [], color="dimgrey")
    legend = ax.legend(marks.values(), marks, ncols=len(marks), frameon=False, fontsize="small", **place)
    legend.set_in_layout(False)
