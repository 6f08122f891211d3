"""One file as a matrix with named rows and columns. All readers go through here."""

import csv
import warnings
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd

from backdecon._core.messages import listed, logger, warn
from backdecon._core.types import Floats

from .header import Header, find_header
from .layouts import ANNOTATION_COLUMNS, GENE_COLUMNS, STAR_COLUMNS, SUMMARY_ROWS, role
from .preambles import read_gct_sizes, read_geo_samples
from .text import MISSING, Decimal, find_separator, guess_decimal, open_sheets, proven_decimal, split, to_numbers

_HEAD_LINES = 200
_HEAD_CHARACTERS = 50_000
_LEAST_HEAD_LINES = 20


@dataclass(frozen=True, kw_only=True)
class Table:
    """Numbers, and the text around them."""

    values: Floats
    """The file's columns x its rows, which for a bulk table is samples x genes."""
    rows: pd.DataFrame
    """Annotation columns, by row name."""
    columns: pd.DataFrame
    """Summary rows and what the file says of its samples, by column name."""
    key: str
    """The name of the column of row names."""
    named: bool
    """Whether the column names are the file's. Otherwise they count from 1."""

    def to_frame(self) -> pd.DataFrame:
        """Return the numbers as the file lays them out."""
        return pd.DataFrame(self.values.T, self.rows.index, self.columns.index)


def read_table(path: Path, *, sheet: str | None, decimal: Decimal | None, annotated: bool = True) -> Table:
    """Read a text file, or the one sheet of a workbook that holds a table."""
    if decimal not in {None, ".", ","}:
        raise ValueError(f"`decimal` must be '.' or ',', not {decimal!r}.")
    with ExitStack() as stack:
        sheets = {name: stack.enter_context(text) for name, text in open_sheets(path, sheet).items()}
        if len(sheets) == 1:
            return _parse(next(iter(sheets.values())), decimal, annotated)
        tables = [name for name, text in sheets.items() if _holds_table(text)]
        if len(tables) != 1:
            raise ValueError(f"choose one of its sheets with `sheet=`: {listed(tables or sheets)}.")
        return _parse(sheets[tables[0]], decimal, annotated)


def warn_of_gaps(values: Floats, samples: pd.Index, genes: pd.Index) -> None:
    """Name the values that are missing or infinite. They stay, for the user to decide on."""
    if np.isfinite(values.sum()):
        return
    gaps = ~np.isfinite(values)
    warn(
        f"Missing or infinite values: {gaps.sum():,}, in {listed(samples[gaps.any(axis=1)])} "
        f"for {listed(genes[gaps.any(axis=0)])}. They are kept as they are; drop those rows or columns before use."
    )


def _holds_table(text: IO[str]) -> bool:
    rows = [row for _, row in split(islice(text, _HEAD_LINES), "\t")]
    text.seek(0)
    with suppress(ValueError):
        return bool(find_header(rows, annotated=False))
    return False


def _read_head(text: IO[str], n_extra: int = 0) -> list[str]:
    """Look at the next lines without consuming them, and further by as many as are known to hold no data."""
    start, size = text.tell(), 0
    lines = [text.readline() for _ in range(n_extra)]
    for line in islice(iter(text.readline, ""), _HEAD_LINES):
        lines.append(line)
        size += len(line)
        if size > _HEAD_CHARACTERS and len(lines) >= n_extra + _LEAST_HEAD_LINES:
            break
    text.seek(start)
    return lines


def _parse(text: IO[str], decimal: Decimal | None, annotated: bool) -> Table:
    geo = read_geo_samples(text)
    n_genes, n_annotations, n_sample_rows = (geo is None and read_gct_sizes(text)) or (None, None, 0)
    lines = _read_head(text, n_sample_rows)
    separator = find_separator(lines)
    head = list(split(lines, separator))
    if geo is not None and len(head) <= 2:
        raise ValueError(
            "this GEO series matrix holds no values, as is usual for RNA-seq. "
            "Read the series' supplementary file of counts, and pass this file as `metadata=`."
        )
    rows = [row for _, row in head]
    sample_rows = rows[1 : 1 + n_sample_rows]
    del rows[1 : 1 + n_sample_rows]
    header = find_header(rows, annotated=annotated, n_annotations=n_annotations)
    n_above = header.n_rows + n_sample_rows
    n_lines = head[n_above - 1][0] if n_above else 0
    for _ in range(n_lines):
        text.readline()

    fields = {row[i] for row in rows[header.n_rows :] for i in header.values if i < len(row)}
    decimal = decimal or proven_decimal(fields)
    cells = _read_cells(text, header, separator, decimal or guess_decimal(fields), n_lines)
    if n_genes is not None and len(cells) < n_genes:
        warn(f"The GCT file declares {n_genes:,} genes and holds {len(cells):,}. It may have been cut short.")
    described = {row[0]: dict(enumerate(row)) for row in sample_rows}
    columns = pd.DataFrame(described, index=header.values).set_axis([header.names[i] for i in header.values])
    if geo is not None and "geo_accession" in geo:
        columns = geo.set_index("geo_accession").reindex(columns.index).rename_axis(None)
    return _assemble(cells, header, columns, decimal)


def _read_cells(text: IO[str], header: Header, separator: str, decimal: Decimal, n_lines: int) -> pd.DataFrame:
    n_columns = len(header.names)
    is_value = set(header.values)
    # The lines may end in empty fields, and the parser must expect them.
    head = csv.reader(_read_head(text), delimiter=separator, skipinitialspace=True)
    width = max(n_columns, *map(len, head))
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        try:
            cells = pd.read_csv(
                text,
                sep=separator,
                decimal=decimal,
                header=None,
                names=range(width),
                skipinitialspace=True,
                converters={i: str.strip for i in range(n_columns) if i not in is_value},
                na_values={i: MISSING for i in range(width) if i in is_value or i >= n_columns},
                keep_default_na=False,
            )
        except pd.errors.ParserError as error:
            raise ValueError(f"{str(error).strip()} (lines are counted from line {n_lines + 1}).") from error
    overflowing = cells.iloc[:, n_columns:].notna().any(axis=1)
    if overflowing.any():
        raise ValueError(f"rows have more fields than the header: {listed(cells[header.key][overflowing])}.")
    return cells


def _assemble(cells: pd.DataFrame, header: Header, columns: pd.DataFrame, decimal: Decimal | None) -> Table:
    """Convert the cells to one matrix, and set aside the rows that are no data."""
    text = cells[[header.key, *header.annotations]].astype(object).fillna("")
    names = pd.Index(text[header.key].to_numpy(), dtype=str)
    rows = text[header.annotations].set_axis(names).set_axis(_annotation_names(header), axis=1)
    has_name = names != ""
    is_summary = names.str.fullmatch(SUMMARY_ROWS)
    if not header.named and len(header.values) > 1 and not is_summary.any():
        raise ValueError(
            f"no header was found above row {names[0]!r}. Add a line of sample names, or, if that row is the "
            "header and its numbers are names, call the first column 'gene'."
        )

    numbers = _numeric_columns([cells[i].to_numpy() for i in header.values], names, columns.index, decimal)
    empty = np.arange(len(names))
    for column in numbers:
        empty = empty[np.isnan(column[empty])]
    is_empty = np.isin(np.arange(len(names)), empty)
    if notes := [name for name in names[is_empty] if name and not name.startswith("!")]:
        logger.info("Left out rows without values: %s.", listed(notes))
    if n_nameless := (~has_name & ~is_empty).sum():
        logger.info("Left out rows without a name: %d.", n_nameless)
    columns = columns.assign(**{names[i]: [column[i] for column in numbers] for i in np.flatnonzero(is_summary)})
    keep = has_name & ~is_summary & ~is_empty
    if not keep.any():
        raise ValueError(f"no row has both values and a name in column {header.key + 1}.")
    kept = np.flatnonzero(keep)
    # A slice spares a copy of each column, and the rows to leave out are mostly the first or the last.
    span = slice(kept[0], kept[-1] + 1) if kept[-1] - kept[0] < len(kept) else keep
    values = np.array([column[span] for column in numbers], dtype=float)
    named = header.named or tuple(columns.index) == STAR_COLUMNS
    return Table(values=values, rows=rows[keep], columns=columns, key=header.names[header.key], named=named)


def _numeric_columns(
    columns: list[np.ndarray], rows: pd.Index, names: pd.Index, decimal: Decimal | None
) -> list[np.ndarray]:
    unparsed = {i: column for i, column in enumerate(columns) if column.dtype.kind not in "iuf"}
    if not unparsed:
        return columns
    cells = pd.DataFrame(unparsed, index=rows, dtype=object).set_axis(names[list(unparsed)], axis=1)
    cells.loc[rows == ""] = np.nan  # such as a row of units
    converted = dict(zip(unparsed, to_numbers(cells, decimal).T, strict=True))
    return [converted.get(i, column) for i, column in enumerate(columns)]


def _annotation_names(header: Header) -> list[str]:
    """Call symbols `symbol` and lengths `length`; keep the other names, in a form that can be saved."""
    is_gct = header.names[header.key].lower() in {"name", "id"}
    names: list[str] = []
    for column in header.annotations:
        name = header.names[column]
        kind = "symbol" if is_gct and name.lower() == "description" else role(name, GENE_COLUMNS | ANNOTATION_COLUMNS)
        name = kind if kind in {"symbol", "length", "effective_length"} and kind not in names else name
        names.append(name.replace("/", "_") if name and name not in names else f"column_{column + 1}")
    return names
