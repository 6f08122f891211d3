"""Which way round a signature or a table of fractions is, and which of its columns are cell types."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from backdecon._core.messages import listed, logger
from backdecon._core.types import Bools

from .bulk import axis_or_names
from .columns import keep_samples
from .layouts import (
    ANNOTATION_COLUMNS,
    DONOR_COLUMN,
    ERROR_BARS,
    FIT_COLUMNS,
    FRACTION_COLUMN,
    GENE_COLUMNS,
    SAMPLE_COLUMN,
    SAMPLE_TRAITS,
    TYPE_COLUMN,
    TYPE_NAMES,
    are_variants,
    has_genes_in_columns,
    is_a,
    role,
)
from .long import widened
from .table import Table

Names = str | Iterable[str] | None
_MEAN = "mean|average"
_NO_TYPE = f"{FIT_COLUMNS}|{ANNOTATION_COLUMNS['statistic']}"


def to_signature(table: Table, axis: str | None, types: list[str]) -> pd.DataFrame:
    """Return genes x cell types."""
    table = _widened(table, "values?")
    rows, columns = table.rows.index, table.columns.index
    if axis is None and types:
        axis = "rows" if set(types) <= set(rows) and not table.chosen else "columns"
    elif axis is None:
        if is_a(table.key, TYPE_COLUMN) or has_genes_in_columns(rows, columns):
            axis = "columns" if has_genes_in_columns(columns, rows) else "rows"
        elif len(columns) > 2 * len(rows) and _share_of_types(rows) > _share_of_types(columns) + 0.3:
            axis = "rows"
        elif len(columns) > max(5, 2 * len(rows)) and not (
            role(table.key, GENE_COLUMNS) or has_genes_in_columns(columns, rows)
        ):
            raise _unknown_orientation(table.to_frame(), "types")
    table = table.transposed() if axis == "rows" else table
    if not types:
        advice = "Name the cell types with `types=[...]`, or keep all with `types='columns'`."
        table = keep_samples(table, name="values", advice=None if axis else advice, is_bulk=False)
    signature = _select(table.to_frame(), types, "types")
    _check_and_report(signature, "genes", list(table.rows.columns))
    return signature


def to_fractions(table: Table, samples: Names, types: Names) -> pd.DataFrame:
    """Return samples x cell types."""
    sample_axis, sample_names = axis_or_names(samples, "samples")
    type_axis, type_names = axis_or_names(types, "types")
    table = _widened(table, FRACTION_COLUMN)
    frame = table.to_frame()
    if sample_names or type_names:
        is_transposed = set(sample_names) <= set(frame.columns) and set(type_names) <= set(frame.index)
    elif sample_axis or type_axis:
        is_transposed = sample_axis == "columns" or type_axis == "rows"
    else:
        is_transposed = _has_types_in_rows(frame, table.key)
    frame = frame.T if is_transposed else frame
    fractions = _select(_select(frame.T, sample_names, "samples").T, type_names, "types")
    if not sample_names and any(is_a(name, _MEAN) for name in [*fractions.index, *table.columns]):
        fractions = fractions[[not is_a(name, f"{_MEAN}|median|{ERROR_BARS}") for name in fractions.index]]
    if not type_names:
        is_type = ~_are_statistics(fractions.columns) & [not is_a(name, SAMPLE_TRAITS) for name in fractions]
        # Whatever its name, a column is a type if the whole needs it.
        if _sums_to_whole(fractions.loc[:, is_type]) or not _sums_to_whole(fractions, tolerance=0.002):
            fractions = fractions.loc[:, is_type]
        if fractions.empty:
            raise ValueError(f"it holds scores and statistics, but no cell type: {listed(frame.columns)}.")
    if types is None and (strangers := _beyond_the_whole(fractions)):
        raise ValueError(
            f"{listed(strangers, 12)} may be no cell types, since the others make a whole or are parts of one. "
            "Name the types with `types=[...]`."
        )
    _check_unique(fractions.index, "samples")
    _check_and_report(fractions, "samples", [*table.rows.columns, *frame.columns.difference(fractions.columns)])
    return fractions


def _widened(table: Table, measure: str) -> Table:
    if not table.named:
        raise ValueError("no header was found. Add a line that names the cell types.")
    return widened(table, measure)


def _are_statistics(names: pd.Index) -> Bools:
    fits = np.array([is_a(name, _NO_TYPE) for name in names], bool) | np.array(are_variants(names, ERROR_BARS), bool)
    # Beside `R1`, `R2` is a replicate.
    return fits & ~((names == "R2") & ("R1" in names))


def _beyond_the_whole(fractions: pd.DataFrame) -> list[str]:
    """Find the columns around a set of fractions with a sum of one, or that are far from any fraction."""
    if len(fractions) < 2 or _sums_to_whole(fractions, tolerance=0.002):
        return []
    running = np.c_[np.zeros(len(fractions)), fractions.fillna(0).cumsum(axis=1)]
    for whole in (1, 100):
        fits = np.isclose(running[0] - running[0, :, None], whole, rtol=0.002)
        for start, end in sorted(np.argwhere(np.triu(fits, 2)), key=lambda run: run[0] - run[1]):
            if np.allclose(running[:, end] - running[:, start], whole, rtol=0.002):
                return [*fractions.columns[:start], *fractions.columns[end:]]
    is_large = fractions.abs().min() > 1
    is_apart = is_large.mean() < 0.5 and fractions.loc[:, ~is_large].max(axis=None) <= 1
    return list(fractions.columns[is_large & is_apart])


def _has_types_in_rows(frame: pd.DataFrame, corner: str) -> bool:
    """Weigh the evidence, the surest first: sums, the names of the rows and columns, and the name of the first."""
    shares = [_share_of_types(axis) for axis in frame.axes]
    is_statistic = [_are_statistics(axis) for axis in frame.axes]
    fractions = frame.loc[~is_statistic[0], ~is_statistic[1]]
    whole = 100 if (fractions > 1).any(axis=None) else 1
    for in_rows, in_columns in (
        (_sums_to_whole(fractions.T), _sums_to_whole(fractions)),
        (shares[0] > shares[1] + 0.3, shares[1] > shares[0] + 0.3),
        (is_statistic[0].any(), is_statistic[1].any()),
        (is_a(corner, TYPE_COLUMN), is_a(corner, f"{SAMPLE_COLUMN}|{DONOR_COLUMN}")),
        (False, _sums_to_whole(fractions) or fractions.shape[1] == 1),
        # Parts of a sample cannot exceed it.
        (False, fractions.sum(axis=1).max() <= 1.01 * whole < fractions.sum().max()),
    ):
        if in_rows != in_columns:
            return bool(in_rows)
    raise _unknown_orientation(frame, "samples")


def _unknown_orientation(frame: pd.DataFrame, argument: str) -> ValueError:
    return ValueError(
        f"the {argument} may be its rows ({listed(frame.index, 3)}) or its columns ({listed(frame.columns, 3)}). "
        f"Pass `{argument}='rows'` or `{argument}='columns'`."
    )


def _share_of_types(names: pd.Index) -> float:
    found = [name for name in names[:200] if is_a(name, TYPE_NAMES)]
    # A lone `B` or `T` is as likely a sample.
    return len(found) / len(names[:200]) if len("".join(found)) > 1 else 0


def _sums_to_whole(fractions: pd.DataFrame, tolerance: float = 0.01) -> bool:
    return fractions.size > 0 and any(np.allclose(fractions.sum(axis=1), whole, rtol=tolerance) for whole in (1, 100))


def _select(frame: pd.DataFrame, names: list[str], argument: str) -> pd.DataFrame:
    if absent := [name for name in names if name not in frame]:
        raise ValueError(f"`{argument}` names {listed(absent)}, but those found are {listed(frame.columns, 12)}.")
    return frame[names] if names else frame


def _check_unique(names: pd.Index, what: str) -> None:
    if not names.is_unique:
        raise ValueError(f"several {what} have the same name: {listed(names[names.duplicated()].unique())}.")


def _check_and_report(frame: pd.DataFrame, rows: str, aside: list[str]) -> None:
    _check_unique(frame.columns, "cell types")
    logger.info(
        f"Read {len(frame):,} {rows} ({listed(frame.index, 3)}) x {frame.shape[1]:,} cell types "
        f"({listed(frame.columns, 25)})." + f" Left out: {listed(aside, 12)}." * bool(aside)
    )
