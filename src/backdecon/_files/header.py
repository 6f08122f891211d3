"""Finding the header among a table's first rows, and what each column holds."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import takewhile, zip_longest

from backdecon._core.messages import listed

from .layouts import ANNOTATION_COLUMNS, GENE_COLUMNS, SAMPLE_COLUMN, STAR_COLUMNS, SUMMARY_ROWS, TYPE_COLUMN, role
from .text import MISSING

# Wider than what is accepted: a column of `1 234,5` must end in an error, and not pass for an annotation.
_NUMBER = re.compile(r"[-+−]?([\d.,][\d.,'\s]*([eE][-+]?\d+)?\s*%?|[iI]nf(inity)?)")
_ROW_NAMES = {**GENE_COLUMNS, "sample": SAMPLE_COLUMN, "type": TYPE_COLUMN}


@dataclass(frozen=True, kw_only=True)
class Header:
    """The columns of a table, by position."""

    n_rows: int
    """How many of the first rows lie above the data."""
    names: list[str]
    key: int
    """The column that names the rows."""
    annotations: list[int]
    values: list[int]
    named: bool
    """Whether the file names its columns of values."""


def find_header(rows: list[list[str]], *, annotated: bool, n_annotations: int | None = None) -> Header:
    """Tell titles, header and data apart.

    With `annotated`, columns that are named like a gene annotation are no values, whatever they hold.
    `n_annotations` is the number of columns after the first that the format declares to be annotations.
    """
    # Titles are few and come first, so the later rows show the shape of the data.
    body = [row for row in rows if any(map(_is_number, row)) and not re.fullmatch(SUMMARY_ROWS, row[0])]
    body = body[len(body) // 2 :]
    if not body:
        raise ValueError(f"it holds no table of numbers. Its first fields: {listed(rows[0] if rows else [])}.")
    columns = [[field for field in column if field not in MISSING] for column in zip_longest(*body, fillvalue="")]
    numeric = [i for i, column in enumerate(columns) if 2 * sum(map(_is_number, column)) >= len(column) > 0]
    first = next(i for i, column in enumerate(columns) if column or _is_text_column(rows, i))
    width = max(Counter(map(len, body)).items(), key=lambda item: item[::-1])[0]

    at, names = (0, rows[0]) if n_annotations is not None else _find_names(rows, numeric, first, width)
    data = rows[at + 1 :]
    if not data:
        raise ValueError(f"no row has both a name and values. Its last fields: {listed(rows[-1])}.")
    named = bool(names)
    names = names + [""] * (max(map(len, data)) - len(names))
    is_text = {i for i, column in enumerate(columns) if column} - set(numeric)
    described = {**GENE_COLUMNS, **ANNOTATION_COLUMNS} if annotated else GENE_COLUMNS
    labels = [
        i
        for i, name in enumerate(names)
        if i in is_text
        or (i == first and (not name or role(name, _ROW_NAMES)))
        # Samples and cell types may be called `X`.
        or role(name, described) not in {None, "name"}
        or i <= (n_annotations or -1)
    ]
    labels = _without_row_numbers(labels, names, data)
    unlabelled = [i for i in range(first + 1 if not names[first] else first, len(names)) if i not in labels]
    values = [i for i in unlabelled if names[i] or any(len(row) > i and row[i] for row in data)]
    if not named:
        names = _name_bare_columns(names, labels, values, data)
    elif nameless := [i for i in values if not names[i]]:
        row = next(row for row in data if len(row) > nameless[0] and row[nameless[0]])
        raise ValueError(
            f"column {nameless[0] + 1} has no name, but holds {row[nameless[0]]!r} in row {row[first]!r}. "
            "Name the column, or quote the fields that hold the separator."
        )
    if not values:
        raise ValueError(f"none of its columns holds expression values: {listed(names)}.")
    key = _find_key(labels, names, first)
    annotations = [i for i in labels if i != key]
    return Header(n_rows=at + 1, names=names, key=key, annotations=annotations, values=values, named=named)


def _is_number(field: str) -> bool:
    return field.isdigit() or bool(_NUMBER.fullmatch(field))


def _is_text_column(rows: list[list[str]], column: int) -> bool:
    """Whether a column that is blank further down is nevertheless part of the table."""
    return any(row[column] for row in rows if len(row) > column + 1)


def _find_names(rows: list[list[str]], numeric: list[int], first: int, width: int) -> tuple[int, list[str]]:
    """Return the position of the header and its fields; without a header, the last title's position and none."""
    numeric = [i for i in numeric if i != first]

    def aligned(row: list[str]) -> list[str]:
        # R leaves out the field above the row names.
        names_rows = len(row) > first and role(row[first], _ROW_NAMES) in _ROW_NAMES.keys() - {"entrez"}
        return ["", *row] if len(row) == width - 1 > 1 and not (names_rows and first + 1 in numeric) else row

    def above_numbers(row: list[str]) -> list[str]:
        return [row[i] for i in numeric if i < len(row) and row[i]]

    def corner(row: list[str]) -> str:
        return row[first] if first < len(row) else ""

    def is_data(row: list[str]) -> bool:
        fields = above_numbers(row)
        if not corner(row) or role(corner(row), _ROW_NAMES) or 2 * len(fields) <= len(numeric):
            return False
        return all(_is_number(field) or field in MISSING for field in fields)

    top = list(takewhile(lambda row: not is_data(row), rows))
    # Numbers can name samples too: such a header of R's gives itself away only by its length.
    if len(top) < len(rows) and len(rows[len(top)]) == width - 1 > 1 and not any(len(row) >= width - 1 for row in top):
        return len(top), ["", *rows[len(top)]]

    def merit(at: int) -> tuple[int, ...]:
        row = aligned(top[at])
        fields = above_numbers(row)
        has_words = not all(map(_is_number, fields))
        is_named = any(role(field, _ROW_NAMES) not in {None, "sample"} for field in (corner(row), row[-1]))
        is_comment = top[at][0].startswith(("# ", "##"))
        return not is_comment, is_named, has_words, len(set(fields)), row is top[at]

    full = [at for at, row in enumerate(top) if 2 * len(above_numbers(aligned(row))) > len(numeric)]
    if not full:
        return len(top) - 1, []
    best = max(full, key=merit)
    return best, aligned(top[best])


def _without_row_numbers(labels: list[int], names: list[str], data: list[list[str]]) -> list[int]:
    """Leave out the running number that R and pandas write in front of a table without row names."""
    if len(labels) < 2 or labels[0] != 0 or names[0] or not data[0][0].isdigit():
        return labels
    numbers = [row[0] for row in data]
    is_running = any(numbers == [str(start + i) for i in range(len(data))] for start in (0, 1))
    return labels[1:] if is_running else labels


def _name_bare_columns(names: list[str], labels: list[int], values: list[int], data: list[list[str]]) -> list[str]:
    """Name the columns of HTSeq and STAR, which write no header."""
    # STAR repeats the number of unmapped reads, which sets its columns apart from three merged samples.
    is_star = data[0][0] == "N_unmapped" and len(values) == 3 and len(set(data[0][1:])) == 1
    given = dict(zip(values, STAR_COLUMNS if is_star else map(str, range(1, len(values) + 1)), strict=True))
    if len(labels) > 1:
        given[labels[1]] = "symbol"
    return [given.get(i, "") for i in range(len(names))]


def _find_key(labels: list[int], names: list[str], first: int) -> int:
    order = list(_ROW_NAMES)

    def rank(column: int) -> int:
        if column == first and not names[column]:
            return -1
        kind = role(names[column], _ROW_NAMES)
        return order.index(kind) if kind else len(order)

    candidates = [i for i in labels if len(labels) == 1 or not role(names[i], ANNOTATION_COLUMNS)]
    if not candidates:
        raise ValueError(
            f"no column names the rows; the columns are {listed(names)}. "
            "If the first one holds numeric gene ids, call it 'gene'."
        )
    return min(candidates, key=rank)
