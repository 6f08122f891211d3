"""What the plots of outcomes share: p-values as text, and the names and colours of selected types."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import pandas as pd
from mudata import MuData

from backdecon import get
from backdecon._core.messages import p_text
from backdecon._outcomes.cases import CompleteCases

from ._figure import Palette, colours
from ._samples import UNRELIABLE, UNRELIABLE_NOTE, footnote

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def type_colours(mdata: MuData, cases: CompleteCases, names: Iterable[str], palette: Palette) -> list[str]:
    """Colour these types as if all were drawn, so that selecting or sorting rows changes no colour."""
    types = cases.fractions.columns.tolist()
    of_all = colours(types, palette, get.colors(mdata, cases.source["key"], bulk_mod=cases.source["bulk_mod"]))
    return [of_all[types.index(name)] for name in names]


def type_labels(table: pd.DataFrame) -> dict[str, str]:
    """Return each type's name, marked if it is not reliable."""
    verdicts = zip(table["type"], table["reliable"].astype("boolean").fillna(True), strict=True)
    return {name: name if is_reliable else f"{name} {UNRELIABLE}" for name, is_reliable in verdicts}


def explain_marks(drawn: Axes, given: object, table: pd.DataFrame) -> None:
    """Say what the mark means, in a figure of our own that has one."""
    if given is None and not table["reliable"].all():
        footnote(drawn, UNRELIABLE_NOTE)


def margin_labels(ax: Axes, heights: Iterable[float], p_adjusted: Iterable[float]) -> None:
    """Write a column of adjusted p-values to the right of the axes, in bold below 0.05."""
    style: dict[str, Any] = {"xytext": (4, 0), "textcoords": "offset points", "fontsize": "small"}
    ax.annotate("adj. p", (1, 1), xycoords="axes fraction", va="bottom", fontstyle="italic", **style)
    for height, p in zip(heights, p_adjusted, strict=True):
        weight = "bold" if p < 0.05 else "normal"
        ax.annotate(p_text(p), (1, height), xycoords=("axes fraction", "data"), va="center", weight=weight, **style)
