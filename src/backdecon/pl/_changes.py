"""What changed in which cell type: all genes at a glance, and the evidence on one."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from mudata import MuData

from backdecon import get
from backdecon._core.docs import documented
from backdecon._expression.sources import gene_positions, read_composition
from backdecon._expression.table import ALL, SMALLEST_RATE, UNATTRIBUTED, one_comparison
from backdecon._tables.labels import read_labels

from ._figure import Palette, Save, check_choice, colours, finish, literal, text_width
from ._layout import PANEL_INCHES, Panels, panels, text_height, wrapped, wrapped_panels
from ._outcome_labels import explain_marks, margin_labels, type_labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

GREY = "#b0b0b0"
LABEL_PITCH = 0.07
"""The least distance between two names of genes, as a share of the panel's height."""


@documented
def volcano(
    mdata: MuData,
    result: pd.DataFrame,
    *,
    group: object = None,
    n_labels: int = 6,
    palette: Palette = None,
    ax: Panels = None,
    show: bool | None = None,
    save: Save = None,
) -> list[Axes]:
    """Draw each gene's change against its false discovery rate, in a panel for each type. Calls are in colour.

    A dagger (†) marks the types whose fractions :func:`backdecon.get.reliability` finds unreliable.

    Parameters
    ----------
    %(mdata)s
    result
        What :func:`backdecon.tl.differential_expression` returned. Select the rows of some types to draw only those.
    group
        The comparison, if the table holds several.
    n_labels
        The most genes to name in each panel.
    %(palette)s
    %(panels)s

    Returns
    -------
    The axes, one per type, and then those of ``"all"`` and ``"unattributed"``.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> mdata["bulk"].obs["treated"] = [False, True] * 40
    >>> table = bd.tl.differential_expression(mdata, "treated", groupby="cell_type")
    >>> len(bd.pl.volcano(mdata, table))
    6
    """
    rows, fdr = one_comparison(result, group), result.attrs.get("fdr", 0.05)
    by_type = dict(iter(rows.groupby("type", observed=True)))
    marked = type_labels(rows.drop_duplicates("type"))
    titles = [f"{wrapped(marked[name])}\n{(own['p_adjusted'] < fdr).sum():,} changed" for name, own in by_type.items()]
    drawn, n_columns = wrapped_panels(ax, len(titles), (PANEL_INCHES, PANEL_INCHES + text_height(titles)), (0.4, 0.4))
    colour = _type_colours(mdata, result, palette)
    # The margins are for the genes' names.
    reach = 1.7 * rows["log2_fold_change"][rows["p_adjusted"] < 0.5].abs().max()
    reach = reach if reach > 0 else 1.1 * rows["log2_fold_change"].abs().quantile(0.99) or 1
    top = 1.12 * max(_height(rows["p_adjusted"].min()), 1.5 * _height(fdr))
    for k, (panel, (name, own)) in enumerate(zip(drawn, by_type.items(), strict=True)):
        calls = own[own["p_adjusted"] < fdr]
        for points, size, shade in ((own[own["p_adjusted"] >= fdr], 3, GREY), (calls, 7, colour[name])):
            panel.scatter(points["log2_fold_change"], _height(points["p_adjusted"]), size, shade, lw=0, rasterized=True)
        panel.axhline(_height(fdr), color="black", lw=0.5, ls=":")
        panel.set(title=titles[k], xlim=(-reach, reach), ylim=(-0.02 * top, top))
        panel.set_xlabel(_change_label(rows) if k + n_columns >= len(drawn) else "")
        panel.set_ylabel("" if k % n_columns else "-log10 adjusted p")
        _name_genes(panel, calls.iloc[np.argsort(-_height(calls["p_adjusted"]), kind="stable")[:n_labels]], top)
    explain_marks(drawn[0], ax, rows)
    finish(drawn[0], ax, show, save, "volcano")
    return drawn


@documented
def gene_change(
    mdata: MuData,
    result: pd.DataFrame,
    gene: str,
    *,
    group: object = None,
    cell_type: str | None = None,
    palette: Palette = None,
    ax: Panels = None,
    show: bool | None = None,
    save: Save = None,
) -> list[Axes]:
    """Draw the evidence on one gene: its measured values against a type's fraction, and its change in each type.

    If the gene changed in that type, the groups part as the fraction grows. Covariates and pairs are not drawn.

    Parameters
    ----------
    %(mdata)s
    result
        What :func:`backdecon.tl.differential_expression` returned.
    gene
        Its name in the reference or in the bulk.
    group
        The comparison, if the table holds several.
    cell_type
        The type whose fraction is drawn. By default the one in which a change is most probable.
    %(palette)s
    %(panels)s

    Returns
    -------
    The two axes.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> mdata["bulk"].obs["treated"] = [False, True] * 40
    >>> table = bd.tl.differential_expression(mdata, "treated", groupby="cell_type")
    >>> len(bd.pl.gene_change(mdata, table, "CD79A"))
    2
    """
    rows = one_comparison(result, group)
    if result.attrs.get("analysis") != "differential_expression":
        raise ValueError("This table no longer knows its samples, as after saving it. Rerun the test.")
    inputs, reference, fractions, *_ = read_composition(mdata, **result.attrs["source"])
    position = gene_positions(inputs, reference, [gene])
    if (rows := rows[rows["gene"] == reference.genes[position[0]]].sort_values("type")).empty:
        raise KeyError(f"The table has no row for {gene!r}. Genes with too few reads are not tested.")
    if cell_type is None:
        claims = rows.set_index("type")["probability"].reindex(reference.types, fill_value=0)
        cell_type = reference.types[claims.to_numpy().argmax()]
    check_choice("cell_type", cell_type, reference.types)
    fraction = fractions[:, reference.types.index(cell_type)]
    values = inputs.units["counts"].per_million(inputs.positions(reference)[position])[0]

    names = rows["type"].tolist()
    height = max(PANEL_INCHES + 0.6, 0.22 * len(rows))
    samples, changes = panels(ax, [3.4, PANEL_INCHES + text_width(names)], [height], (1.2, 0.6), 2)
    _draw_samples(samples, fraction, values, inputs.bulk.obs, result.attrs["variable"], rows.iloc[0])
    samples.set(title=literal(gene), xlabel=f"{wrapped(cell_type)}\n(fraction of RNA)", ylabel="Bulk, per million")
    colour, heights = _type_colours(mdata, result, palette), np.arange(len(rows))
    shades = [colour[name] for name in names]
    changes.axvline(0, color="black", lw=0.5)
    changes.hlines(heights, rows["lower"], rows["upper"], shades)
    changes.scatter(rows["log2_fold_change"], heights, 25, shades)
    changes.set_yticks(heights, [literal(name) for name in type_labels(rows).values()])
    changes.set(xlabel=_change_label(rows), ylim=(len(rows) - 0.5, -0.5))
    margin_labels(changes, heights, rows["p_adjusted"])
    explain_marks(samples, ax, rows)
    finish(samples, ax, show, save, "gene_change")
    return [samples, changes]


def _draw_samples(
    ax: Axes, fraction: np.ndarray, values: np.ndarray, obs: pd.DataFrame, variable: str, row: pd.Series
) -> None:
    """Draw the two groups, or the halves of a number, each with its straight line."""
    if row["reference"]:
        labels = read_labels(obs, variable, argument="variable", of="bulk")
        sides = {name: labels.codes == labels.names.index(name) for name in row[["reference", "group"]]}
    else:
        number = obs[variable].to_numpy(float, na_value=np.nan)
        middle = np.nanmedian(number)
        sides = {f"{variable} ≤ {middle:.3g}": number <= middle, f"{variable} > {middle:.3g}": number > middle}
    points = []
    for own, shade in zip(sides.values(), ("#606060", "#d95f02"), strict=True):
        x, y = fraction[own & ~np.isnan(fraction)], values[own & ~np.isnan(fraction)]
        points.append(ax.scatter(x, y, 14, shade, lw=0, alpha=0.8))
        if len(x) > 2 and np.ptp(x) > 1e-6:
            ax.plot(*np.polynomial.Polynomial.fit(x, y, 1).linspace(2), color=shade, lw=1)
    ax.set_ylim(bottom=0)
    legend = ax.legend(points, ["name"] * 2, fontsize="small")
    for text, name in zip(legend.get_texts(), sides, strict=True):
        text.set_text(literal(name))


def _name_genes(ax: Axes, calls: pd.DataFrame, top: float) -> None:
    """List the rising genes down the right edge and the falling ones down the left, each tied to its point."""
    for rises, own in calls.groupby(calls["log2_fold_change"] > 0):
        height = 1.02
        for k, row in enumerate(own.itertuples()):
            lowest = LABEL_PITCH * (len(own) - k)  # leaves room for the names that follow
            height = min(height - LABEL_PITCH, max(_height(row.p_adjusted) / top + LABEL_PITCH, lowest))
            ax.annotate(
                literal(row.gene),
                (row.log2_fold_change, _height(row.p_adjusted)),
                (0.98 if rises else 0.02, height),
                textcoords="axes fraction",
                ha="right" if rises else "left",
                va="center",
                fontsize="x-small",
                arrowprops={"arrowstyle": "-", "lw": 0.3, "shrinkA": 0, "shrinkB": 1},
            )


def _height(rate: float | pd.Series) -> float:
    return -np.log10(np.maximum(rate, SMALLEST_RATE))


def _change_label(rows: pd.DataFrame) -> str:
    group, control = rows[["group", "reference"]].iloc[0]
    return "log2 fold change\n" + wrapped(
        f"{group} against {control}" if pd.notna(control) and control != "" else f"per unit of {group}"
    )


def _type_colours(mdata: MuData, result: pd.DataFrame, palette: Palette) -> dict[object, str]:
    """Colour the types as if all were drawn, and the whole tissue black."""
    types = [name for name in pd.Categorical(result["type"]).categories if name not in (ALL, UNATTRIBUTED)]
    source = result.attrs.get("source", {})
    stored = (
        get.colors(mdata, source["proportions"], bulk_mod=source["bulk_mod"]) if source.get("proportions") else None
    )
    return dict(zip(types, colours(types, palette, stored), strict=True)) | {ALL: "black", UNATTRIBUTED: "black"}
