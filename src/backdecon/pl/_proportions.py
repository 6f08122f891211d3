"""Fractions per sample: stacked, as boxes by group, or with their intervals."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
import pandas as pd
from mudata import MuData

from backdecon import get
from backdecon._core.docs import documented
from backdecon._core.messages import counted
from backdecon._core.types import Floats, Ints, Labels
from backdecon._results.estimates import read_estimate
from backdecon._tables.labels import TypeMap
from backdecon._validation.reliability import verdicts_of

from ._box import MOST_BOXES, box
from ._figure import (
    LEGEND_ROWS,
    Palette,
    Save,
    check_choice,
    colours,
    finish,
    legend_width,
    literal,
    side_legend,
    text_width,
)
from ._layout import (
    INCHES_PER_NAME,
    PANEL_INCHES,
    Panels,
    Runs,
    inches_below,
    panels,
    text_height,
    wrapped,
    wrapped_panels,
)
from ._samples import UNRELIABLE, UNRELIABLE_NOTE, footnote, sample_groups

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_NAMED = 50
"""More samples are drawn without their names."""
MOST_GROUPS = 100
AXIS_LABELS = {"cell": "Fraction of cells", "rna": "Fraction of RNA", "neither": "Weight (neither cells nor RNA)"}


class _GroupedFractions(NamedTuple):
    fractions: pd.DataFrame
    groups: Labels
    groupby: str | None
    colours: list[str]
    label: str


@documented
def proportions(
    mdata: MuData,
    key: str | None = None,
    *,
    groupby: str | None = None,
    model: str | None = None,
    type_map: TypeMap | None = None,
    kind: Literal["bars", "boxes", "intervals"] = "bars",
    sc_mod: str | None = None,
    bulk_mod: str = "bulk",
    palette: Palette = None,
    ax: Panels = None,
    show: bool | None = None,
    save: Save = None,
) -> Axes | list[Axes]:
    """Draw the fractions of the cell types in the bulk samples. The axis says whether they are of cells or of RNA.

    A dagger (†) marks the types that :func:`backdecon.get.reliability` finds unreliable. A sample in
    :func:`backdecon.get.flagged` has no fractions, and its place stays empty.

    Parameters
    ----------
    %(mdata)s
    %(key)s
    groupby
        A column of the bulk's ``.obs`` to group the samples by. Samples without a value form the group ``NA``.
    model
        One model of a comparison, or ``"ensemble"``.
    type_map
        Sums of types to draw in their place, such as ``{"CD4 T": "T", "CD8 T": "T"}``, as in
        :func:`backdecon.get.proportions`.
    kind
        ``"bars"`` stacks each sample's fractions. Up to 50 samples are named and keep their order; more are sorted by
        their group's most abundant type. ``"boxes"`` has a panel per type with a box per group; without `groupby`, one
        panel with a box per type. ``"intervals"`` has a panel per type with each sample's 90% interval, for methods
        that give one.
    %(recorded_modalities)s
    %(palette)s
    %(panels)s

    Returns
    -------
    The axes of the bars; for the other kinds, a list of axes.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.tl.deconvolve(mdata, "cell_type")
    >>> bd.pl.proportions(mdata, groupby="subtype").get_ylabel()
    'Fraction of cells'
    >>> len(bd.pl.proportions(mdata, groupby="subtype", kind="boxes"))
    5
    """
    check_choice("kind", kind, ["bars", "boxes", "intervals"])
    estimate = read_estimate(mdata, key, model, bulk_mod, type_map)
    key, fractions = estimate.key, estimate.fractions
    groups = sample_groups(mdata, groupby, bulk_mod)
    if len(groups.names) > MOST_GROUPS:
        raise ValueError(
            f"groupby={groupby!r} has {len(groups.names):,} values, too many to read. Use {MOST_GROUPS} at most; "
            "`pandas.qcut` turns numbers into groups."
        )
    colour = colours(list(fractions), palette, get.colors(mdata, key, sc_mod=sc_mod, bulk_mod=bulk_mod))
    is_doubtful = ~verdicts_of(estimate.reliability).fillna(True)
    fractions.columns = [f"{name} {UNRELIABLE}" if doubt else name for name, doubt in is_doubtful.items()]
    cohort = _GroupedFractions(fractions, groups, groupby, colour, AXIS_LABELS[fractions.attrs["fraction"]])
    if kind == "bars":
        drawn = [_bars(ax, cohort)]
    elif kind == "boxes":
        drawn = _boxes(ax, cohort) if groupby is None else _boxes_by_group(ax, cohort)
    else:
        bounds = partial(get.proportions, mdata, key, model=model, type_map=type_map, bulk_mod=bulk_mod)
        drawn = _intervals(ax, cohort, bounds(bound="lower").to_numpy(), bounds(bound="upper").to_numpy())
    if ax is None:
        drawn[0].figure.suptitle(literal(estimate.title), wrap=True)
        notes = [UNRELIABLE_NOTE] if is_doubtful.any() else []
        if n_left_out := fractions.isna().any(axis=1).sum():
            notes.append(f"No fractions for {counted(n_left_out, 'sample')}")
        if notes:
            footnote(drawn[0], ". ".join(notes))
    finish(drawn[0], ax, show, save, "proportions")
    return drawn[0] if kind == "bars" else drawn


def _bars(given: Panels, cohort: _GroupedFractions) -> Axes:
    from matplotlib.patches import Patch

    fractions, groups = cohort.fractions.fillna(0), cohort.groups
    is_named, types = len(fractions) <= MOST_NAMED, list(fractions)
    means = fractions.groupby(groups.codes).mean().to_numpy()
    leading = fractions.to_numpy()[np.arange(len(fractions)), means.argmax(axis=1)[groups.codes]]
    order = np.lexsort((groups.codes,) if is_named else (-leading, groups.codes))
    width = max(INCHES_PER_NAME * len(fractions) if is_named else 7, 2.5) + INCHES_PER_NAME * len(groups.names)
    runs = Runs.of(np.bincount(groups.codes), width)
    height = max(3, 0.22 * (min(len(types), LEGEND_ROWS) + 1))
    (ax,) = panels(given, [width], [height], (0.8 + legend_width([*types, "Cell type"]), _inches_around(cohort, runs)))

    tops = fractions.to_numpy()[order].cumsum(axis=1)
    x = np.column_stack([runs.positions + 0.06 * is_named, runs.positions + 1 - 0.06 * is_named])
    # Each type is one shape from the floor up, painted over those above it: thin bars then leave no white seams.
    is_joined = np.append(np.isclose(x[1:, 0], x[:-1, 1], rtol=0), False)
    is_corner = np.column_stack([~np.roll(is_joined, 1), np.ones((len(x), 2), bool), ~is_joined])
    for k in reversed(range(len(types))):
        y = tops[:, [k]] * [0, 1, 1, 0]
        ax.fill_between(x.repeat(2, axis=1)[is_corner], y[is_corner], color=cohort.colours[k], linewidth=0, snap=False)
    ax.set(ylim=(0, 1), ylabel=cohort.label)
    _sample_axis(ax, cohort, runs, order)
    side_legend(ax, [Patch(color=colour) for colour in cohort.colours[::-1]], types[::-1], "Cell type")
    return ax


def _intervals(given: Panels, cohort: _GroupedFractions, lower: Floats, upper: Floats) -> list[Axes]:
    fractions, groups = cohort.fractions, cohort.groups
    is_named = len(fractions) <= MOST_NAMED
    width = max(INCHES_PER_NAME * len(fractions) if is_named else 3, 2.2) + INCHES_PER_NAME * len(groups.names)
    runs, titles = Runs.of(np.bincount(groups.codes), width), [wrapped(name) for name in fractions]
    size = (width + 0.7, 1.9 + text_height(titles) + _inches_around(cohort, runs) - 0.6)
    drawn, n_columns = wrapped_panels(given, len(titles), size, (0.3, 0.4), most_inches=18)
    for k, (ax, name) in enumerate(zip(drawn, fractions, strict=True)):
        order = np.lexsort((groups.codes,) if is_named else (fractions[name], groups.codes))
        x, low, high = runs.positions + 0.5, lower[order, k], upper[order, k]
        thickness = np.clip(50 * width / runs.length, 0.3, 2)
        ends = np.column_stack([low, high, np.full(len(x), np.nan)])
        ax.plot(x.repeat(3), ends.ravel(), color=cohort.colours[k], linewidth=thickness, solid_capstyle="butt")
        ax.plot(x, fractions[name].to_numpy()[order], "o", color="black", markersize=2 * thickness, markeredgewidth=0)
        ax.set_ylabel("" if k % n_columns else f"{cohort.label},\nwith 90% interval".replace(" (", "\n("))
        ax.set_title(titles[k], size="medium")
        _sample_axis(ax, cohort, runs, order)
    return drawn


def _inches_around(cohort: _GroupedFractions, runs: Runs) -> float:
    samples = text_width(cohort.fractions.index) if len(cohort.fractions) <= MOST_NAMED else 0
    return 0.8 + samples + (0 if cohort.groupby is None else inches_below(cohort.groups.names, runs.pitch))


def _sample_axis(ax: Axes, cohort: _GroupedFractions, runs: Runs, order: Ints) -> None:
    """Name the samples below and their groups above; if the samples are too many, their groups below."""
    is_named = len(order) <= MOST_NAMED
    ax.set(xlim=(0, runs.length), xticks=[])
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(False)
    if is_named:
        ax.set_xticks(runs.positions + 0.5, [literal(name) for name in cohort.fractions.index[order]], rotation=90)
    else:
        ax.set_xlabel(f"{len(order):,} samples" + ("" if cohort.groupby is None else f", by {literal(cohort.groupby)}"))
    if cohort.groupby is not None and is_named:
        runs.name_above(ax, cohort.groups.names)
    elif cohort.groupby is not None:
        runs.name(ax, cohort.groups.names)


def _boxes(given: Panels, cohort: _GroupedFractions) -> list[Axes]:
    types = list(cohort.fractions)
    (ax,) = panels(given, [4], [0.28 * len(types)], (text_width(types) + 0.3, 1.1))
    for y, name in enumerate(types):
        box(ax, cohort.fractions[name].dropna().to_numpy(), y, cohort.colours[y])
    _box_axes(ax, types, cohort.label, is_named=True)
    return [ax]


def _boxes_by_group(given: Panels, cohort: _GroupedFractions) -> list[Axes]:
    fractions, groups = cohort.fractions, cohort.groups
    if (n_boxes := fractions.shape[1] * len(groups.names)) > MOST_BOXES:
        raise ValueError(f"{n_boxes:,} boxes are too many to read. Use fewer groups, or kind='bars'.")
    titles = [wrapped(name) for name in fractions]
    size = (PANEL_INCHES, 0.75 + 0.24 * len(groups.names) + text_height(titles))
    drawn, n_columns = wrapped_panels(given, len(titles), size, (text_width(groups.names) + 0.2, 0.4), most_inches=15)
    for k, (ax, name) in enumerate(zip(drawn, fractions, strict=True)):
        for y, values in fractions[name].groupby(groups.codes):
            box(ax, values.dropna().to_numpy(), y, cohort.colours[k])
        _box_axes(ax, groups.names, cohort.label, is_named=k % n_columns == 0 or np.size(given) > 1)  # type: ignore[arg-type]
        ax.set_title(titles[k], size="medium")
    return drawn


def _box_axes(ax: Axes, names: list[str], label: str, is_named: bool) -> None:
    right = max(ax.dataLim.x1, 0.01)
    ax.set(xlim=(-0.03 * right, 1.05 * right), ylim=(len(names) - 0.4, -0.6), xlabel=label)
    shown = names if is_named else []
    ax.set_yticks(range(len(shown)), [literal(name) for name in shown])
    ax.locator_params(axis="x", nbins=4)
