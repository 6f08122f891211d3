"""Tables of text, such as sample sheets, and the types of their columns."""

from pathlib import Path

import pandas as pd

from backdecon._core.messages import listed, logger, warn

from .layouts import GAPS, GAPS_AMONG_NUMBERS, SAMPLE_COLUMN, SUBJECT_COLUMN, is_a
from .preambles import read_geo_samples
from .sources import FilePath, Sheet, open_sheets, reading
from .text import HEAD_LINES, find_separator, guess_decimal, proves_decimal, split, without_stray_quotes

_QUANTITY = r"[-+<>$€£]? ?(?:\d{1,3}(?:[.,'\s]\d{3})+|\d+)(?:[.,]\d+)?(?:[eE][-+]?\d+)? ?[%€]?"


def read_sheets(source: FilePath | pd.DataFrame) -> list[pd.DataFrame]:
    """Return the tables of a file, with every possible source of names as a column."""
    if isinstance(source, pd.DataFrame):
        return [_read_sheet(source)]
    path = Path(source).expanduser()
    with reading(path):
        return [_read_sheet(sheet) for sheet in open_sheets(path).values()]


def typed(table: pd.DataFrame) -> pd.DataFrame:
    """Turn columns of text into numbers where they all are, and otherwise into categories, which can be saved."""
    fields = {field for _, column in table.items() if column.dtype.kind == "O" for field in spelled(column).unique()}
    marks = [mark for mark in ".," if proves_decimal(fields, mark)]
    if gaps := sorted(fields & GAPS - {""}):
        logger.info("Read as missing values: %s.", listed(gaps, 12))
    columns = {
        str(name).replace("/", "_"): _typed(column, marks) for name, column in table.reset_index(drop=True).items()
    }
    return pd.DataFrame(columns, index=range(len(table))).set_axis(table.index)


def spelled(column: pd.Series) -> pd.Series:
    """Return a column as text, with nothing for what is missing."""
    if column.dtype.kind == "f" and (column.dropna() % 1 == 0).all():
        column = column.astype("Int64")
    return column.astype(str).astype(object).where(column.notna(), "").str.strip()


def _typed(column: pd.Series, marks: list[str]) -> pd.Series:
    """Convert a column, given the decimal marks that its table is known to use."""
    if column.dtype.kind == "M":
        return column.astype(str).where(column.notna()).astype("category")
    if column.dtype.kind != "O":
        return column
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.remove_categories([label for label in column.cat.categories if label in GAPS])
    text = spelled(column)
    text = text.mask(text.isin(GAPS))
    present = text.dropna()
    present = present[~present.str.fullmatch(GAPS_AMONG_NUMBERS).astype(bool)]
    has_commas = proves_decimal(present, ",") or marks == [","] or (not marks and guess_decimal(set(present)) == ",")
    # Beside decimal commas, a point may stand for thousands.
    plain = present.mask(present.str.contains(".", regex=False), "?").str.replace(",", ".") if has_commas else present
    numbers = pd.to_numeric(plain, errors="coerce")
    is_code = present.str.match(r"0\d").any()
    if numbers.notna().all() and not is_code and (len(present) or not text.count()):
        return numbers.reindex(text.index)
    labels = text.dropna().drop_duplicates()
    alike = labels.str.normalize("NFKC").str.casefold().str.rstrip(".").duplicated(keep=False)
    if numbers.isna().any() and present.str.fullmatch(_QUANTITY).mean() > 0.5:
        warn(
            f"The metadata column {column.name!r} was read as groups and not as numbers, because of "
            f"{listed(present[numbers.isna()].unique())}. If it holds numbers, write them plainly, without units or "
            "thousands separators."
        )
    elif alike.any():
        warn(f"The metadata column {column.name!r} has {listed(labels[alike])}, which count as different groups.")
    return text.astype("category")


def _read_sheet(sheet: Sheet) -> pd.DataFrame:
    if isinstance(sheet, pd.DataFrame):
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
    table = pd.DataFrame(rows[at + 1 :], dtype=object)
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
    if plain - at > 2 or is_a(rows[plain][0], SUBJECT_COLUMN):
        at = plain
    has_key = any(is_a(name, SAMPLE_COLUMN) for name in rows[at])
    if at and len(rows[at - 1]) == width - 1 and not has_key and not rows[at - 1][0].startswith("#"):
        return at - 1, ["", *rows[at - 1]]  # R leaves out the field above the row names
    return at, rows[at]
