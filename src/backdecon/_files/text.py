"""Delimited text, and the numbers that it spells."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from statistics import median_low
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from backdecon._core.types import Floats

from .layouts import GAPS, GAPS_AMONG_NUMBERS

Decimal: TypeAlias = Literal[".", ","]

HEAD_LINES = 200
"""How many lines show the layout of a table."""
_GROUPED = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
_GROUPS = r"(\d{1,3}[.,' ](?=\d{3}))*"
"""Leading groups of thousands."""
_SPACED = re.compile(r"^-?[1-9]\d{0,2}(?:[' ]\d{3})+(?:[.,]\d+)?$")
_WITH_THOUSANDS = {
    mark: re.compile(rf"^-?[1-9]\d{{0,2}}(?:[{other}]\d{{3}})+(?:[{mark}]\d+)?$") for mark, other in (".,", ",.")
}
"""By decimal mark, the numbers in which the other mark stands for thousands."""
_QUOTED = re.compile(r'"([^"]*)"')


def find_separator(lines: list[str]) -> str:
    """Choose the separator that cuts the most lines into the same number of fields, best with numbers among them."""
    bare = [_QUOTED.sub(lambda quoted: re.sub("[\t;,| ]", ".", quoted[1]), line) for line in lines if line[:2] != "# "]

    def n_agreeing(separator: str) -> tuple[int, ...]:
        number = re.compile(rf"[{separator}] *-?{_GROUPS}\d*[.,]?\d+([eE][-+]?\d+)? *([{separator}]|$)")
        cut = [line for line in bare if separator in line]
        groups = [line for line in cut[1:] if number.search(line)], cut
        return tuple(max(Counter(line.count(separator) for line in group).values(), default=0) for group in groups)

    best = max("\t;,", key=n_agreeing)
    # Bars and spaces abound in names and titles, so they separate only where nothing else does.
    if n_agreeing(best)[1] <= 1 < n_agreeing(other := max(" |", key=n_agreeing))[1]:
        return other
    return "|" if bare and "|" in bare[0] and best not in bare[0] and n_agreeing("|") >= n_agreeing(best) else best


def without_stray_quotes(lines: list[str], separator: str) -> list[str]:
    """Take the quotes out of each line that opens a field which would swallow whole rows, or never be closed."""
    odd = [i for i, line in enumerate(lines) if '"' in line and line.count('"') % 2]
    if not odd:
        return lines
    width = median_low([n for line in lines[-HEAD_LINES:] if (n := line.count(separator))] or [1])
    lines, closing = lines.copy(), None
    for start, end in zip(odd, [*odd[1:], None], strict=True):
        if start == closing or not re.search(f'(^|[{separator}]) *"', lines[start]):
            continue
        if end is not None and sum(line.count(separator) >= width for line in lines[start : end + 1]) < 2:
            closing = end
        else:
            lines[start] = lines[start].replace('"', "")
    return lines


def split(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each row that is not blank, without its empty last fields, beside the number of the line that ends it."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for row in reader:
        fields = [field.strip() for field in row]
        while fields and not fields[-1]:
            fields.pop()
        if fields:
            yield reader.line_num, fields


def _proves_decimal(fields: Iterable[str], mark: str) -> bool:
    """Whether some number shows that this mark starts the decimals. `1,234` does not: it may be thousands."""
    number = re.compile(rf"[-+]?\d*[{mark}]\d+([eE][-+]?\d+)?|{_WITH_THOUSANDS[mark].pattern}")
    return any(not field.isdigit() and number.fullmatch(field) and not _GROUPED.fullmatch(field) for field in fields)


def proven_decimal(fields: Collection[str]) -> Decimal | None:
    """Return the decimal mark, if some number shows it."""
    return "." if _proves_decimal(fields, ".") else "," if _proves_decimal(fields, ",") else None


def guess_decimal(fields: Collection[str]) -> Decimal:
    """Choose an unproven mark for the fast parser. Numbers with the other mark reach `to_numbers`, to be judged."""
    # Counts written with thousands points look like `0`, `731`, `1.204`.
    whole = [field for field in fields if field.isdigit()]
    may_be_grouped = whole and max(map(len, whole)) <= 3 and any("." in field for field in fields)
    return "," if may_be_grouped else "."


def to_quantities(column: pd.Series, decimal: Decimal | None = None) -> Floats:
    """Convert a column that describes genes or samples, in which a dash or `unknown` is a gap."""
    if column.dtype.kind in "iuf":
        return column.to_numpy(float, na_value=np.nan)
    codes, fields = pd.factorize(column.astype(str).where(column.notna(), ""))
    text = pd.Series(fields, column.index[np.unique(codes, return_index=True)[1]], object, column.name)
    text = text.mask(text.str.fullmatch(GAPS_AMONG_NUMBERS), "")
    has_points = guess_decimal(fields) == "." and "," not in "".join(fields)
    return to_numbers(text.to_frame(), proven_decimal(fields) or decimal or ("." if has_points else None))[codes, 0]


def to_numbers(cells: pd.DataFrame, decimal: Decimal | None) -> Floats:
    """Convert the columns that the fast parser gave up on, or name the first cell that is no number."""
    flat = pd.Series(cells.to_numpy(object).ravel(), dtype=object, copy=True)
    text = flat[[isinstance(cell, str | bool) for cell in flat]].astype(str).astype(object).str.strip()
    text = text.mask(text.isin(GAPS), "nan")
    # A spreadsheet writes 0.25 as 25% where it shows it so.
    in_percent = (text.str.endswith("%") | (text == "nan")).all()
    text = text.str.rstrip(" %") if in_percent else text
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
        if re.match(r"\d{4}-\d\d-\d\d|\d\d:\d\d:", wrong.iloc[0]):
            raise ValueError(f"{found} is a date, as spreadsheets make of numbers such as 1.5. Use the original file.")
        raise ValueError(
            f"{found} is not a plain number; cells like it: {len(wrong):,}. "
            "Correct them, and save the table with one decimal mark."
        )
    flat[text.index] = numbers / 100 if in_percent else numbers
    return flat.to_numpy(float).reshape(cells.shape)
