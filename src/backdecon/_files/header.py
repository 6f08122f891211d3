"""Finding the header among a table's first rows, and what each column holds."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import takewhile, zip_longest

from backdecon._core.messages import listed

from .layouts import (
    ANNOTATION_COLUMNS,
    DONOR_COLUMN,
    GAPS,
    GENE_COLUMNS,
    SAMPLE_COLUMN,
    SAMPLE_TRAITS,
    STAR_COLUMNS,
    SUBJECT_COLUMN,
    SUMMARY_ROWS,
    TYPE_COLUMN,
    describing_genes,
    is_a,
    role,
)

# Wider than what is accepted: a column of `1 234,5` must end in an error, and not pass for an annotation.
_NUMBER = re.compile(r"[-+−]?([\d.,][\d.,'\s]*([eE][-+]?\d+)?\s*%?|[iI]nf(inity)?)")
_ROW_NAMES = {**GENE_COLUMNS, "sample": SAMPLE_COLUMN, "type": TYPE_COLUMN, "donor": DONOR_COLUMN}


@dataclass(frozen=True)
class Header:
    """The columns of a table, by position."""

    n_rows: int
    """How many of the first rows lie above the data."""
    names: list[str]
    key: int
    """The column that names the rows."""
    annotations: list[int]
    values: list[int]
    descriptions: list[list[str]]
    """Further header rows, such as each sample's group."""
    named: bool
    """Whether the file names its columns of values."""


def find_header(
    rows: list[list[str]], *, annotated: bool, n_annotations: int | None = None, wanted: Collection[str] = ()
) -> Header:
    """Tell titles, header and data apart.

    With `annotated`, columns that are named like a gene annotation are no values, whatever they hold.
    `n_annotations` is the number of columns after the first that the format declares to be annotations. If the user has
    named columns as `wanted`, they are the only values.
    """
    # Titles are few and come first, so the later rows show the shape of the data.
    body = [row for row in rows if any(map(_is_number, row)) and not re.fullmatch(SUMMARY_ROWS, row[0])]
    body = body[len(body) // 2 :]
    if not body:
        raise ValueError(f"it holds no table of numbers. Its first fields: {listed(rows[0] if rows else [])}.")
    columns = [[field for field in column if field not in GAPS] for column in zip_longest(*body, fillvalue="")]
    numeric = [i for i, column in enumerate(columns) if _holds_numbers(column)]
    first = next(i for i, column in enumerate(columns) if column or _is_text_column(rows, i))
    width = max(Counter(map(len, body)).items(), key=lambda item: item[::-1])[0]

    at, names, descriptions = (
        (0, rows[0], []) if n_annotations is not None else _find_names(rows, numeric, first, width)
    )
    data = rows[at + 1 :]
    if not data:
        raise ValueError(f"no row has both a name and values. Its last fields: {listed(rows[-1])}.")
    named = bool(names)
    names = names + [""] * (max(map(len, data)) - len(names))
    is_text = {i for i, column in enumerate(columns) if column} - set(numeric)
    described = describing_genes(names) if annotated else set()
    chosen = [
        i for i, name in enumerate(names) if name in wanted and (i not in is_text | described or names.count(name) == 1)
    ]
    labels = [
        i
        for i, name in enumerate(names)
        if i in is_text
        or i in described
        or (i == first and (not name or role(name, _ROW_NAMES)))
        or i <= (n_annotations or -1)
        if i not in chosen
    ]
    labels = _without_row_numbers(labels, names, data)
    unlabelled = [i for i in range(first + 1 if not names[first] else first, len(names)) if i not in labels]
    values = chosen or [i for i in unlabelled if names[i] or any(len(row) > i and row[i] for row in data)]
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
    key = _find_key(labels, names, first, data)
    return Header(at + 1, names, key, [i for i in labels if i != key], values, descriptions, named)


def _is_number(field: str) -> bool:
    return field.isdigit() or bool(_NUMBER.fullmatch(field))


def _holds_numbers(fields: list[str]) -> bool:
    """Whether most are numbers, or all but one word such as `n.d.`, which must then be named as an error."""
    words = [field for field in fields if not _is_number(field)]
    return len(words) < len(fields) and (2 * len(words) <= len(fields) or len(set(words)) == 1)


def _is_text_column(rows: list[list[str]], column: int) -> bool:
    """Whether a column that is blank further down is nevertheless part of the table."""
    return any(row[column] for row in rows if len(row) > column + 1)


def _find_names(
    rows: list[list[str]], numeric: list[int], first: int, width: int
) -> tuple[int, list[str], list[list[str]]]:
    """Return the position of the last row above the data, the columns' names, and the other rows of the header."""
    numeric = [i for i in numeric if i != first] or numeric

    def aligned(row: list[str]) -> list[str]:
        # R leaves out the field above the row names.
        names_rows = len(row) > first and role(row[first], _ROW_NAMES) in _ROW_NAMES.keys() - {"entrez"}
        return ["", *row] if len(row) == width - 1 > 1 and not (names_rows and first + 1 in numeric) else row

    def above_numbers(row: list[str]) -> list[str]:
        return [row[i] for i in numeric if i < len(row) and row[i]]

    def corner(row: list[str]) -> str:
        return row[first] if first < len(row) else ""

    def is_trait(row: list[str]) -> bool:
        return is_a(corner(row), SAMPLE_TRAITS)

    def is_data(row: list[str]) -> bool:
        fields = above_numbers(row)
        if not corner(row) or role(corner(row), _ROW_NAMES) or 2 * len(fields) <= len(numeric):
            return False
        return not is_trait(row) and all(_is_number(field) or field in GAPS for field in fields)

    top = list(takewhile(lambda row: not is_data(row), rows))
    # Numbers can name samples too: such a header of R's gives itself away only by its length.
    if len(top) < len(rows) and len(rows[len(top)]) == width - 1 > 1 and not any(len(row) >= width - 1 for row in top):
        return len(top), ["", *rows[len(top)]], []

    def merit(at: int) -> tuple[int, ...]:
        row = aligned(top[at])
        fields = above_numbers(row)
        has_words = not all(map(_is_number, fields))
        is_named = [role(field, _ROW_NAMES) not in {None, "sample", "donor"} for field in (corner(row), row[-1])]
        is_comment = top[at][0].startswith(("# ", "##"))
        return not is_comment, *is_named, has_words, len(set(fields)), row is top[at]

    full = [at for at, row in enumerate(top) if 2 * len(above_numbers(aligned(row))) > len(numeric)]
    if not full:
        return len(top) - 1, [], []
    best = max(full, key=merit)
    names, used = aligned(top[best]), [best]
    for at in sorted(set(range(len(top))) - {best}, key=lambda at: abs(at - best)):
        other = aligned(top[at]) if all(top[at]) else top[at]
        if len(set(above_numbers(names))) < len(numeric) and above_numbers(other):
            levels = (other, names) if at < best else (names, other)
            if joined := _joined_levels(*levels, numeric, width):
                names, used = joined, [best, at]
    # One word among numbers is a spoilt cell, and not a row that describes the samples.
    described = [
        at
        for at in full
        if at not in used and corner(top[at]) and top[at] is aligned(top[at])
        if at < best or is_trait(top[at]) or (len(numeric) > 1 and not any(map(_is_number, above_numbers(top[at]))))
    ]
    return max(used + described), names, [top[at] for at in described]


def _joined_levels(upper: list[str], lower: list[str], numeric: list[int], width: int) -> list[str] | None:
    """Name the columns by one of two header rows or else by both, if that tells them apart."""
    upper, lower = (row + [""] * (width - len(row)) for row in (upper, lower))
    # A merged cell leaves blanks to its right.
    filled = [next(filter(None, upper[i::-1]), "") for i in range(len(upper))]
    both = ["_".join(filter(None, pair)) for pair in zip(filled, lower, strict=False)]
    for names in (upper, lower, both):
        if len({names[i] for i in numeric if i < len(names)} - {""}) == len(numeric):
            span = range(numeric[0], len(names))
            return [
                name if i in span else below or above
                for i, (name, above, below) in enumerate(zip(names, upper, lower, strict=False))
            ]
    return None


def _without_row_numbers(labels: list[int], names: list[str], data: list[list[str]]) -> list[int]:
    """Leave out the running number that R and pandas write in front of a table without row names."""
    if len(labels) < 2 or labels[0] != 0 or names[0] or not data[0][0].isdigit():
        return labels
    numbers = [row[0] for row in data]
    is_running = any(numbers == [str(start + i) for i in range(len(data))] for start in (0, 1))
    return labels[1:] if is_running or any(is_a(names[i], SUBJECT_COLUMN) for i in labels) else labels


def _name_bare_columns(names: list[str], labels: list[int], values: list[int], data: list[list[str]]) -> list[str]:
    """Name the columns of HTSeq and STAR, which write no header."""
    # STAR repeats the number of unmapped reads, which sets its columns apart from three merged samples.
    is_star = data[0][0] == "N_unmapped" and len(values) == 3 and len(set(data[0][1:])) == 1
    given = dict(zip(values, STAR_COLUMNS if is_star else map(str, range(1, len(values) + 1)), strict=True))
    if len(labels) > 1:
        given[labels[1]] = "symbol"
    return [given.get(i, "") for i in range(len(names))]


def _find_key(labels: list[int], names: list[str], first: int, data: list[list[str]]) -> int:
    order = list(_ROW_NAMES)

    def rank(column: int) -> int:
        if column == first and not names[column]:
            return -1
        if kind := role(names[column], _ROW_NAMES):
            return order.index(kind)
        return len(order) + (2 * len({row[column] for row in data if column < len(row)}) <= len(data))

    candidates = [i for i in labels if len(labels) == 1 or not role(names[i], ANNOTATION_COLUMNS)]
    if not candidates:
        raise ValueError(
            f"no column names the rows; the columns are {listed(names)}. "
            "If the first one holds numbers that are names, call it 'gene' or 'sample'."
        )
    return min(candidates, key=rank)
