"""One file as a matrix with named rows and columns. All readers go through here."""

import csv
import warnings
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from io import TextIOBase
from itertools import accumulate, islice

import numpy as np
import pandas as pd

from backdecon._core.messages import listed, logger, warn
from backdecon._core.types import Floats
from backdecon._tables.labels import as_text

from .header import Header, find_header
from .layouts import ANNOTATION_COLUMNS, GAPS, GENE_COLUMNS, STAR_COLUMNS, SUMMARY_ROWS, role
from .preambles import read_gct_sizes, read_geo_samples
from .sources import File, Sheet, open_sheets
from .text import (
    HEAD_LINES,
    Decimal,
    find_separator,
    guess_decimal,
    proven_decimal,
    split,
    to_numbers,
    without_stray_quotes,
)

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
    key: str = ""
    """The name of the column of row names."""
    named: bool = True
    """Whether the column names are the file's. Otherwise they count from 1."""
    chosen: Collection[str] = ()
    """The columns that were read because the user named them."""
    unit: str = "counts"
    layers: dict[str, Floats] = field(default_factory=dict)
    """The same values in other units."""

    def to_frame(self) -> pd.DataFrame:
        """Return the numbers as the file has them."""
        return pd.DataFrame(self.values.T, self.rows.index, self.columns.index)

    def transposed(self) -> "Table":
        """Swap rows and columns."""
        layers = {unit: layer.T for unit, layer in self.layers.items()}
        return replace(self, values=self.values.T, rows=self.columns, columns=self.rows, layers=layers)


class _Lines(TextIOBase):
    """Lines as a file for pandas, without the copy that `StringIO` would make."""

    def __init__(self, lines: list[str]) -> None:
        self.lines = iter(lines)

    def read(self, size: int | None = None, /) -> str:
        return "".join(islice(self.lines, HEAD_LINES))


def read_table(
    path: File, *, sheet: str | None, decimal: Decimal | None, annotated: bool = True, wanted: Collection[str] = ()
) -> Table:
    """Read a text file, or the one sheet of a file that holds a table of numbers."""
    if decimal not in {None, ".", ","}:
        raise ValueError(f"`decimal` must be '.' or ',', not {decimal!r}.")
    sheets = open_sheets(path, sheet)
    names = list(sheets)
    if len(names) > 1:
        names = [name for name in names if _holds_table(sheets[name])]
        # tximport and edgeR keep lengths and samples beside the counts.
        in_r = [name for name in names if isinstance(sheets[name], pd.DataFrame)]
        names = [name for name in in_r if name.split("$")[-1] == "counts"] or names
        if len(names) != 1:
            raise ValueError(f"choose one of its tables with `sheet=`: {listed(names or sheets, 12)}.")
        logger.info("Reading %r of %s.", names[0], path.name)
    table = sheets.pop(names[0])
    if isinstance(table, pd.DataFrame):
        return _from_frame(table, annotated, wanted)
    return _parse(table, decimal, annotated, wanted)


def warn_of_gaps(values: Floats, samples: pd.Index, genes: pd.Index) -> None:
    """Name the values that are missing or infinite. They stay, for the user to decide on."""
    if np.isfinite(values.sum()):
        return
    gaps = ~np.isfinite(values)
    warn(
        f"Missing or infinite values: {gaps.sum():,}, in {listed(samples[gaps.any(axis=1)])} "
        f"for {listed(genes[gaps.any(axis=0)])}. They are kept as they are; drop those rows or columns before use."
    )


def _holds_table(sheet: Sheet) -> bool:
    with suppress(ValueError, csv.Error):
        lines = _head(sheet)
        return bool(find_header([row for _, row in split(lines, find_separator(lines))], annotated=False))
    return False


def _head(sheet: Sheet, n_extra: int = 0) -> list[str]:
    """Return the first lines, and further ones by as many as are known to hold no data."""
    if isinstance(sheet, pd.DataFrame):
        return sheet.head(_LEAST_HEAD_LINES).to_csv(sep="\t", index_label="", na_rep="NA").splitlines(keepends=True)
    sizes = accumulate(map(len, sheet[n_extra : n_extra + HEAD_LINES]))
    return sheet[: n_extra + max(_LEAST_HEAD_LINES, sum(size < _HEAD_CHARACTERS for size in sizes))]


def _from_frame(frame: pd.DataFrame, annotated: bool, wanted: Collection[str]) -> Table:
    if frame.index.equals(pd.RangeIndex(len(frame))) and not any(dtype.kind == "O" for dtype in frame.dtypes):
        frame = frame.set_index(frame.columns[0]) if role(frame.columns[0], GENE_COLUMNS) else frame[:0]
    header = find_header([row for _, row in split(_head(frame), "\t")], annotated=annotated, wanted=wanted)
    cells = {
        i: column.to_numpy(float, na_value=np.nan)
        if i in header.values and column.dtype.kind in "iuf"
        else column.astype(object).map(as_text, na_action="ignore").to_numpy()
        for i, column in enumerate([frame.index.to_series(), *(column for _, column in frame.items())])
    }
    return _assemble(pd.DataFrame(cells), header, [], ".", wanted)


def _parse(lines: list[str], decimal: Decimal | None, annotated: bool, wanted: Collection[str]) -> Table:
    geo, lines = read_geo_samples(lines)
    if geo is not None and len(lines) <= 2:
        raise ValueError(
            "this GEO series matrix holds no values, as is usual for RNA-seq. "
            "Read the series' supplementary file of counts, and pass this file as `metadata=`."
        )
    n_genes, n_annotations, n_sample_rows = read_gct_sizes(lines) or (None, None, 0)
    lines = lines if n_genes is None else lines[2:]
    separator = find_separator(_head(lines, n_sample_rows))
    lines = without_stray_quotes(lines, separator)
    head = list(split(_head(lines, n_sample_rows), separator))
    rows = [row for _, row in head]
    sample_rows = rows[1 : 1 + n_sample_rows]
    del rows[1 : 1 + n_sample_rows]
    header = find_header(rows, annotated=annotated, n_annotations=n_annotations, wanted=wanted)
    n_above = header.n_rows + n_sample_rows
    n_lines = head[n_above - 1][0] if n_above else 0

    last = next(csv.reader(lines[-1:], delimiter=separator))
    is_short = not lines[-1].endswith("\n") and 1 < len(last) <= max(header.values)
    if is_short or (geo is not None and "_table_end" not in "".join(lines[-5:])):
        raise ValueError(f"it was cut short in or after the row {listed(last[:1])}. Copy or download it again.")
    fields = {row[i] for row in rows[header.n_rows :] for i in header.values if i < len(row)}
    decimal = decimal or proven_decimal(fields)
    cells = _read_cells(lines, n_lines, header, separator, decimal or guess_decimal(fields))
    if n_genes is not None and len(cells) < n_genes:
        warn(f"The GCT file declares {n_genes:,} genes and holds {len(cells):,}. It may have been cut short.")
    table = _assemble(cells, header, sample_rows, decimal, wanted)
    if geo is not None and "geo_accession" in geo:
        samples = geo.set_index("geo_accession").reindex(table.columns.index).rename_axis(None)
        return replace(table, columns=samples.assign(**table.columns))
    return table


def _read_cells(lines: list[str], n_above: int, header: Header, separator: str, decimal: Decimal) -> pd.DataFrame:
    n_columns = len(header.names)
    labels = {header.key, *header.annotations}
    # The lines may end in empty fields, and the parser must expect them.
    width = max(n_columns, *map(len, csv.reader(_head(lines[n_above:]), delimiter=separator, skipinitialspace=True)))
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        try:
            cells = pd.read_csv(
                _Lines(lines[n_above:]),
                sep=separator,
                decimal=decimal,
                header=None,
                names=range(width),
                skipinitialspace=True,
                converters=dict.fromkeys(labels, str.strip),
                na_values={i: GAPS for i in range(width) if i not in labels},
                keep_default_na=False,
            )
        except pd.errors.ParserError as error:
            raise ValueError(f"{str(error).strip()} (lines are counted from line {n_above + 1}).") from error
    lines.clear()  # the text takes a good part of the memory
    overflowing = cells.iloc[:, n_columns:].notna().any(axis=1)
    if overflowing.any():
        raise ValueError(f"rows have more fields than the header: {listed(cells[header.key][overflowing])}.")
    return cells


def _assemble(
    cells: pd.DataFrame, header: Header, sample_rows: list[list[str]], decimal: Decimal | None, wanted: Collection[str]
) -> Table:
    """Convert the cells to one matrix, and set aside the rows that are no data."""
    described = {next(filter(None, row)): dict(enumerate(row)) for row in sample_rows + header.descriptions}
    columns = pd.DataFrame(described, index=header.values).set_axis([header.names[i] for i in header.values])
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
    chosen = [name for name in columns.index if name in wanted]
    return Table(
        values=values, rows=rows[keep], columns=columns, key=header.names[header.key], named=named, chosen=chosen
    )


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
