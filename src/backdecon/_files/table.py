"""One file as a matrix with named rows and columns. All readers go through here."""

import csv
import re
import warnings
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from io import TextIOBase
from itertools import accumulate, islice

import numpy as np
import pandas as pd
from anndata import AnnData

from backdecon._core.messages import listed, logger, warn
from backdecon._core.types import Bools, Floats
from backdecon._tables.labels import as_text

from .header import Header, find_header
from .layouts import ANNOTATION_COLUMNS, GAPS, GENE_COLUMNS, STAR_COLUMNS, SUMMARY_ROWS, role
from .preambles import read_gct_sizes, read_geo_samples
from .sheets import typed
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
_SUMMARY = re.compile(rf"\n(?=[^\d\n]+\n)({SUMMARY_ROWS})(?=\n)")
"""Most genes have a digit, which rules them out quickly."""
_LEAST_SUMMED = 50
"""In a shorter table, the last row can be the sum of the others by chance."""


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

    def to_anndata(self) -> AnnData:
        """Return the columns as observations."""
        data = AnnData(self.values, layers=self.layers)
        # Set afterwards: the constructor would advise making repeated genes unique, when they should be summed.
        data.obs, data.var = typed(self.columns), self.rows
        return data

    def transposed(self) -> "Table":
        """Swap rows and columns."""
        layers = {unit: layer.T for unit, layer in self.layers.items()}
        return replace(self, values=self.values.T, rows=self.columns, columns=self.rows, layers=layers)

    def without_summaries(self) -> "Table":
        """Move the rows that describe the columns, such as their totals, to `columns`."""
        names = self.rows.index
        found = {row[1] for row in _SUMMARY.finditer("\n".join(["", *names.tolist(), ""]))}
        if len(names) > _LEAST_SUMMED and all(
            (part[:, -1] > 0).all() and np.allclose(2 * part[:, -1], part.sum(axis=1), rtol=1e-5)
            for part in (self.values[:1], self.values)
        ):
            found.add(names[-1])
        if not found:
            return self
        is_summary = names.isin(found)
        summaries = {names[i]: self.values[:, i] for i in np.flatnonzero(is_summary)}
        return replace(self.with_rows(~is_summary), columns=self.columns.assign(**summaries))

    def with_rows(self, keep: Bools) -> "Table":
        """Keep some rows."""
        layers = {unit: layer.compress(keep, axis=1) for unit, layer in self.layers.items()}
        return replace(self, values=self.values.compress(keep, axis=1), rows=self.rows[keep], layers=layers)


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
    given = sheets.pop(names[0])
    if isinstance(given, pd.DataFrame):
        return _only_data(_from_frame(given, annotated, wanted))
    return _only_data(_parse(given, decimal, annotated, wanted))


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
                na_values={i: GAPS for i in range(width) if i not in labels},  # a gene may be called NA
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
    """Convert the cells to one matrix. They are used up, since a selection of them would be another copy."""
    described = {next(filter(None, row)): dict(enumerate(row)) for row in sample_rows + header.descriptions}
    columns = pd.DataFrame(described, index=header.values).set_axis([header.names[i] for i in header.values])
    text = cells[[header.key, *header.annotations]].astype(object).fillna("")
    names = pd.Index(text[header.key].to_numpy(), dtype=str)
    rows = text[header.annotations].set_axis(names).set_axis(_annotation_names(header), axis=1)
    for i in cells.columns.difference(header.values):
        del cells[i]
    if unparsed := [i for i, dtype in cells.dtypes.items() if dtype.kind not in "iuf"]:
        words = cells[unparsed].astype(object).set_axis(names).rename(columns=header.names.__getitem__)
        words.loc[names == ""] = np.nan  # such as a row of units
        cells[unparsed] = to_numbers(words, decimal)
    return Table(
        values=np.require(cells.to_numpy(float).T, requirements=["C", "W"]),
        rows=rows,
        columns=columns,
        key=header.names[header.key],
        named=header.named or tuple(columns.index) == STAR_COLUMNS,
        chosen=[name for name in columns.index if name in wanted],
    )


def _only_data(table: Table) -> Table:
    """Leave out notes, rows without a name, and summaries."""
    names = table.rows.index
    is_empty = np.isnan(table.values[0])
    is_empty[is_empty] = np.isnan(table.values[:, is_empty]).all(axis=0)
    if notes := [name for name in names[is_empty] if name and not name.startswith("!")]:
        logger.info("Left out rows without values: %s.", listed(notes))
    keep = (names != "") & ~is_empty
    if n_nameless := (~keep & ~is_empty).sum():
        logger.info("Left out rows without a name: %d.", n_nameless)
    table = (table if keep.all() else table.with_rows(keep)).without_summaries()
    if not table.values.size:
        raise ValueError("no row has both values and a name.")
    # HTSeq writes no header, and is known by its summary rows.
    if not table.named and len(table.columns) > 1 and table.columns.empty:
        raise ValueError(
            f"no header was found above row {names[0]!r}. Add a line of sample names, or, if that row is the "
            "header and its numbers are names, call the first column 'gene'."
        )
    return table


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
