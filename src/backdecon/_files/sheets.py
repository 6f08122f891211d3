"""Tables of text, such as sample sheets, and the types of their columns."""

import re
from itertools import zip_longest
from os import PathLike
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd

from backdecon._core.messages import listed, logger, warn

from .layouts import GAPS_AMONG_NUMBERS, GENE_COLUMNS, LABEL_GAPS, SAMPLE_COLUMN, SUBJECT_COLUMN, is_a
from .preambles import read_geo_samples
from .sources import FilePath, Sheet, open_sheets, reading
from .text import HEAD_LINES, Decimal, find_separator, proven_decimal, split, to_quantities, without_stray_quotes

_QUANTITY = r"[-+<>$€£]? ?(?:\d{1,3}(?:[.,'\s]\d{3})+|\d+)(?:[.,]\d+)?(?:[eE][-+]?\d+)? ?[%€]?"


def read_sheets(source: FilePath | pd.DataFrame | pd.Series) -> list[pd.DataFrame]:
    """Return the tables of a file, with every possible source of names as a column."""
    if isinstance(source, pd.DataFrame | pd.Series):
        return [_read_sheet(pd.DataFrame(source))]
    if not isinstance(source, str | PathLike):
        raise TypeError(f"Expected a DataFrame or the name of one file, found {type(source).__name__}.")
    path = Path(source).expanduser()
    with reading(path):
        return [_read_sheet(sheet) for sheet in open_sheets(path).values()]


def typed(table: pd.DataFrame) -> pd.DataFrame:
    """Turn columns of text into numbers where they all are, and otherwise into categories, which can be saved."""
    fields = {field for _, column in table.items() if column.dtype.kind == "O" for field in spelled(column).unique()}
    decimal = proven_decimal(fields)
    if gaps := sorted(fields & LABEL_GAPS - {""}):
        logger.info("Read as missing values: %s.", listed(gaps, 12))
    columns = {
        str(name).replace("/", "_"): _typed(column, decimal) for name, column in table.reset_index(drop=True).items()
    }
    return pd.DataFrame(columns, index=range(len(table))).set_axis(table.index)


def spelled(column: pd.Series) -> pd.Series:
    """Return a column as text, with nothing for what is missing."""
    if column.dtype.kind == "f" and (column.dropna() % 1 == 0).all():
        column = column.astype("Int64")
    return column.astype(str).astype(object).where(column.notna(), "").str.strip()


def _typed(column: pd.Series, decimal: Decimal | None) -> pd.Series:
    """Convert a column, given the decimal mark that its table is known to use."""
    if column.dtype.kind == "M":
        return column.astype(str).where(column.notna()).astype("category")
    if column.dtype.kind != "O":
        return column
    if isinstance(column.dtype, pd.CategoricalDtype) and "mixed" not in column.cat.categories.inferred_type:
        return column.cat.remove_categories([label for label in column.cat.categories if label in LABEL_GAPS])
    text = spelled(column)
    text = text.mask(text.isin(LABEL_GAPS))
    labels = [label for label in text.unique() if isinstance(label, str)]
    present = [label for label in labels if not re.fullmatch(GAPS_AMONG_NUMBERS, label)]
    n_quantities = sum(bool(re.fullmatch(_QUANTITY, label)) for label in present)
    is_code = any(re.match(r"0\d", label) for label in present)
    if (2 * n_quantities > len(present) and not is_code) or not labels:
        # Columns are typed by different hands, so only its own numbers show that `1,200` has thousands.
        has_other_mark = any(".,".replace(decimal or "", "") in label for label in present)
        try:
            numbers = pd.Series(to_quantities(text, None if has_other_mark else decimal))
            return numbers.astype(int) if (numbers % 1 == 0).all() and numbers.abs().max() < 2**53 else numbers
        except ValueError:
            warn(
                f"The metadata column {column.name!r} was read as groups and not as numbers, because of "
                f"{listed([label for label in present if not label.replace('.', '', 1).isdecimal()] or present)}. "
                "If it holds numbers, write them plainly, without units or thousands separators."
            )
    elif (alike := pd.Index([normalize("NFKC", label).casefold().rstrip(".") for label in labels])).has_duplicates:
        found = listed(np.compress(alike.duplicated(keep=False), labels))
        warn(f"The metadata column {column.name!r} has {found}, which count as different groups.")
    return text.astype("category")


def _read_sheet(sheet: Sheet) -> pd.DataFrame:
    if isinstance(sheet, pd.DataFrame):
        if sheet.columns.has_duplicates:
            raise ValueError(f"Several columns are called {listed(sheet.columns[sheet.columns.duplicated()])}.")
        # The default index is a position, and must not pass for samples called 0, 1, 2.
        if sheet.index.name is None and sheet.index.equals(pd.RangeIndex(len(sheet))):
            return sheet
        names = [f"index_{i}" if name is None or name in sheet else name for i, name in enumerate(sheet.index.names)]
        return sheet.reset_index(names=names)
    geo, lines = read_geo_samples(sheet)
    if geo is not None:
        return geo
    separator = find_separator(lines[:HEAD_LINES])
    rows = [row for _, row in split(without_stray_quotes(lines, separator), separator)]
    if len(rows) < 2:
        return pd.DataFrame()
    at, names = _find_names(rows)
    table = pd.DataFrame(zip_longest(*rows[at + 1 :]), dtype=object).T
    table = table.reindex(columns=range(max(len(names), table.shape[1])))
    labels = [
        names[i] if i < len(names) and names[i] and names[i] not in names[:i] else f"column_{i + 1}" for i in table
    ]
    is_used = [(i < len(names) and bool(names[i])) or table[i].any() for i in table]
    return table.set_axis(labels, axis=1).loc[:, is_used]


def _find_names(rows: list[list[str]]) -> tuple[int, list[str]]:
    """Return the position of the header, and its fields."""
    # Titles are narrower than the table, whose rows may end in blanks.
    width = max(map(len, rows[len(rows) // 2 :]))
    at = next(i for i, row in enumerate(rows) if len(row) >= width)
    # A `#` marks comments, as cBioPortal writes them, unless it marks the only header.
    plain = next((i for i in range(at, len(rows)) if not rows[i][0].startswith("#")), at)
    at = plain if plain - at > 2 else at
    # Another row may stand above the header, with the columns' groups.
    first_fields = [SUBJECT_COLUMN, GENE_COLUMNS["id"], GENE_COLUMNS["symbol"]]
    named = (i for i in range(at, min(plain + 2, len(rows))) if is_a(rows[i][0], "|".join(first_fields)))
    at = next((i for i in named if i >= plain), at)
    has_key = any(is_a(name, SAMPLE_COLUMN) for name in rows[at])
    if at and len(rows[at - 1]) == width - 1 and not has_key and not rows[at - 1][0].startswith("#"):
        return at - 1, ["", *rows[at - 1]]  # R leaves out the field above the row names
    return at, rows[at]
