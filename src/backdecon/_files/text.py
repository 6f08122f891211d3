"""Files as delimited text, and the numbers that it spells."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from fileinput import hook_compressed
from gzip import BadGzipFile
from io import StringIO
from os import PathLike
from pathlib import Path
from typing import IO, Literal, TypeAlias
from zipfile import BadZipFile

import pandas as pd

from backdecon._core.messages import listed
from backdecon._core.types import Floats

FilePath: TypeAlias = str | PathLike[str]
Decimal: TypeAlias = Literal[".", ","]

MISSING = frozenset({"", "NA", "N/A", "n/a", "na", "NaN", "nan", "null", "NULL", "#N/A"})
_GROUPED = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
_GROUPS = r"(\d{1,3}[.,'\xa0\u202f ](?=\d{3}))*"
"""Leading groups of thousands."""
_SPACED = re.compile(r"^-?[1-9]\d{0,2}(?:['\xa0\u202f ]\d{3})+(?:[.,]\d+)?$")
_WITH_THOUSANDS = {
    mark: re.compile(rf"^-?[1-9]\d{{0,2}}(?:[{other}]\d{{3}})+(?:[{mark}]\d+)?$") for mark, other in (".,", ",.")
}
"""By decimal mark, the numbers in which the other mark stands for thousands."""
_QUOTED = re.compile(r'"([^"]*)"')


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in whatever goes wrong with its content."""
    try:
        yield
    except (ValueError, csv.Error, EOFError, BadGzipFile, BadZipFile) as error:
        raise ValueError(f"Cannot read {str(path)!r}: {str(error).strip()}") from error


def open_sheets(path: Path, sheet: str | None = None) -> dict[str, IO[str]]:
    """Open a text file, or a workbook's sheets as text, so that one parser reads both."""
    if path.suffix.lower() in {".xls", ".rds", ".rdata", ".rda"}:
        raise ValueError("this format is not supported. Save the table as CSV, TSV or xlsx.")
    if path.suffix.lower() not in {".xlsx", ".xlsm"}:
        return {path.name: hook_compressed(path, "r", encoding="utf-8-sig")}
    with pd.ExcelFile(path) as book:
        if sheet is not None and sheet not in book.sheet_names:
            raise ValueError(f"it has no sheet {sheet!r}, only {listed(book.sheet_names)}.")
        cells = pd.read_excel(book, None if sheet is None else [sheet], header=None, dtype=object, na_filter=False)
    return {name: StringIO(frame.to_csv(sep="\t", header=False, index=False)) for name, frame in cells.items()}


def find_separator(lines: list[str]) -> str:
    """Choose the separator that cuts the most lines into the same number of fields, best with numbers among them."""
    bare = [_QUOTED.sub(lambda quoted: re.sub("[\t;, ]", ".", quoted[1]), line) for line in lines if line[:2] != "# "]

    def n_agreeing(separator: str) -> tuple[int, ...]:
        number = re.compile(rf"{separator} *-?{_GROUPS}\d*[.,]?\d+([eE][-+]?\d+)? *({separator}|$)")
        cut = [line for line in bare if separator in line]
        groups = [line for line in cut[1:] if number.search(line)], cut
        return tuple(max(Counter(line.count(separator) for line in group).values(), default=0) for group in groups)

    best = max("\t;,", key=n_agreeing)
    # Spaces abound in names and titles, so they separate only where nothing else does.
    return " " if n_agreeing(best)[1] <= 1 < n_agreeing(" ")[1] else best


def split(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each row that is not blank, without its empty last fields, beside the number of the line that ends it."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for row in reader:
        fields = [field.strip() for field in row]
        while fields and not fields[-1]:
            fields.pop()
        if fields:
            yield reader.line_num, fields


def proves_decimal(fields: Iterable[str], mark: str) -> bool:
    """Whether some number shows that this mark starts the decimals. `1,234` does not: it may be thousands."""
    number = re.compile(rf"[-+]?\d*[{mark}]\d+([eE][-+]?\d+)?|{_WITH_THOUSANDS[mark].pattern}")
    return any(not field.isdigit() and number.fullmatch(field) and not _GROUPED.fullmatch(field) for field in fields)


def proven_decimal(fields: Collection[str]) -> Decimal | None:
    """Return the decimal mark, if some number shows it."""
    return "." if proves_decimal(fields, ".") else "," if proves_decimal(fields, ",") else None


def guess_decimal(fields: Collection[str]) -> Decimal:
    """Choose an unproven mark for the fast parser. Numbers with the other mark reach `to_numbers`, to be judged."""
    # Counts written with thousands points look like `0`, `731`, `1.204`.
    whole = [field for field in fields if field.isdigit()]
    may_be_grouped = whole and max(map(len, whole)) <= 3 and any("." in field for field in fields)
    return "," if may_be_grouped else "."


def to_numbers(cells: pd.DataFrame, decimal: Decimal | None) -> Floats:
    """Convert the columns that the fast parser gave up on, or name the first cell that is no number."""
    flat = pd.Series(cells.to_numpy(object).ravel(), dtype=object, copy=True)
    text = flat[[isinstance(cell, str | bool) for cell in flat]].astype(str).astype(object).str.strip()
    text = text.mask(text.isin(MISSING), "nan")
    text = text.str.replace(_SPACED, lambda number: re.sub(r"[^-\d.,]", "", number[0]), regex=True)
    mark = decimal or proven_decimal(text) or ""
    if mark:
        other = ".,".replace(mark, "")
        text = text.str.replace(_WITH_THOUSANDS[mark], lambda number: number[0].replace(other, ""), regex=True)
    numbers = pd.to_numeric(text.str.replace(",", ".") if mark == "," else text, errors="coerce")
    other_mark = text.str.contains("[" + ".,".replace(mark, "") + "]")
    wrong = text[(numbers.isna() | other_mark) & (text != "nan")]
    if len(wrong):
        row, column = divmod(wrong.index[0], cells.shape[1])
        found = f"{wrong.iloc[0]!r} (row {cells.index[row]!r}, column {cells.columns[column]!r})"
        if not mark and _GROUPED.fullmatch(wrong.iloc[0]):
            raise ValueError(
                f"{found} may hold decimals or thousands. For decimals, pass `decimal={wrong.iloc[0][-4]!r}`; "
                f"for thousands, `decimal={'.,'.replace(wrong.iloc[0][-4], '')!r}`."
            )
        raise ValueError(
            f"{found} is not a plain number; cells like it: {len(wrong):,}. "
            "Correct them, and save the table with one decimal mark."
        )
    flat[text.index] = numbers
    return flat.to_numpy(float).reshape(cells.shape)
