"""Gene groups against subtypes or supposed types."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
from mudata import MuData

from backdecon import get
from backdecon._backward.zero_rule import STANDARD_DEVIATIONS
from backdecon._core.docs import documented
from backdecon._results.comparisons import (
    backward_key,
)

from ._figure import Save, check_choice, finish, side_legend, text_width
from ._heatmap import heatmap, heatmap_figure
from ._layout import Panels, inches_below, panels, text_height, wrapped
from ._samples import name_result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LEVELS = {"up": 1, "neutral": 0, "down": -1}
SIGNS = {"up": "+", "neutral": "", "down": "−"}
SQUARE_INCHES = 0.4


@documented
def grid(
    mdata: MuData,
    key: str | None = None,
    *,
    value: Literal["mean_rank", "zeros"] = "mean_rank",
    cmap: str = "RdBu_r",
    ax: Axes | None = None,
    show: bool | None = None,
    save: Save = None,
) -> Axes:
    """Draw a comparison's grid of gene groups by subtypes, as in :func:`backdecon.get.grid`.

    Parameters
    ----------
    %(mdata)s
    %(comparison_key)s
    value
        ``"mean_rank"`` is the bulk that hypotheses are built on, with + and − where a subtype counts as up or down.
        ``"zeros"`` is the zero rule's test, with a star beyond six standard deviations.
    cmap
        The name of a diverging colour map.
    %(axes)s

    Returns
    -------
    The axes.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.tumours("M2")
    >>> bd.tl.backward(mdata, subtype_key="subtype", methods=["lsfit"])
    >>> bd.pl.grid(mdata).images[0].get_array().shape
    (3, 4)
    """
    key = backward_key(mdata, key)
    check_choice("value", value, ["mean_rank", "zeros"])
    table = get.grid(mdata, key, value=value)
    if value == "zeros":
        stands_out = table.abs() > STANDARD_DEVIATIONS
        texts = table.map("{:z.0f}".format).replace("-", "−", regex=True) + np.where(stands_out, "*", "")
        title = f"Zeros beyond chance\nin {stands_out.mean(axis=None):.0%} of the grid"
        label, middle, reach = "Excess zeros (SD)", 0.0, max(table.abs().max(axis=None), 2 * STANDARD_DEVIATIONS)
    else:
        texts = table.map("{:.2f}".format) + get.grid(mdata, key, value="level").map(SIGNS.get)
        title, label, middle, reach = "The bulk", "Mean rank", 0.5, 0.5
    drawn = heatmap_figure(
        ax, table, texts.to_numpy(), title, label, cmap=cmap, vmin=middle - reach, vmax=middle + reach
    )
    is_labelled = value == "zeros" and "accuracy" in get.scores(mdata, key)
    drawn.set(xlabel="Cell type" if is_labelled else "Subtype", ylabel="Gene group")
    name_result(drawn, ax, key)
    finish(drawn, ax, show, save, "grid")
    return drawn


@documented
def hypotheses(
    mdata: MuData,
    key: str | None = None,
    *,
    cmap: str = "RdBu_r",
    ax: Panels = None,
    show: bool | None = None,
    save: Save = None,
) -> list[Axes]:
    """Draw each hypothesis's pattern of up, neutral and down, best first.

    :func:`backdecon.pl.signature` draws the expression that a pattern stands for.

    Parameters
    ----------
    %(mdata)s
    %(comparison_key)s
    cmap
        The name of a diverging colour map.
    %(panels)s

    Returns
    -------
    The axes, one per hypothesis.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.tumours("M2")
    >>> bd.tl.backward(mdata, subtype_key="subtype", methods=["lsfit"])
    >>> bd.pl.hypotheses(mdata)[0].get_title()
    'M2'
    """
    from matplotlib.patches import Patch

    key = backward_key(mdata, key)
    patterns = get.hypotheses(mdata, key)
    if not patterns:
        raise ValueError("This comparison used labels and no hypotheses. Run `bd.tl.backward` without `groupby`.")
    titles, groups = [wrapped(name) for name in patterns], next(iter(patterns.values())).index
    widths = [
        max(SQUARE_INCHES * pattern.shape[1], text_width(title.splitlines()) + 0.2)
        for pattern, title in zip(patterns.values(), titles, strict=True)
    ]
    below = max(inches_below(list(pattern), SQUARE_INCHES) for pattern in patterns.values())
    margins = text_width(groups) + 1.8 + 0.2 * len(widths), below + text_height(titles) + 0.3
    drawn = panels(ax, widths, [max(0.3 * len(groups), 1)], margins)
    for panel, pattern, title, width in zip(drawn, patterns.values(), titles, widths, strict=True):
        signs = pattern.map(SIGNS.get).to_numpy()
        image = heatmap(panel, pattern.map(LEVELS.get), width, signs, cmap=cmap, vmin=-1.5, vmax=1.5)
        panel.set_title(title, size="medium")
        panel.tick_params(labelleft=panel is drawn[0] or ax is not None)
    drawn[0].set_ylabel("Gene group")
    side_legend(drawn[-1], [Patch(color=image.to_rgba(np.array(level))) for level in LEVELS.values()], list(LEVELS))  # type: ignore[arg-type]
    name_result(drawn[0], ax, key)
    finish(drawn[0], ax, show, save, "hypotheses")
    return drawn
