"""Sample names, and joining a sample sheet to them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd

from backdecon._core.messages import listed, logger, warn
from backdecon._core.types import Ints

from .layouts import FILE_ENDING, SAMPLE_COLUMN, role
from .preambles import read_geo_samples
from .text import MISSING, FilePath, find_separator, open_sheets, proves_decimal, reading, split

_QUANTITY = r"[-+<>$€£]? ?(?:\d{1,3}(?:[.,'\s]\d{3})+|\d+)(?:[.,]\d+)?(?:[eE][-+]?\d+)? ?[%€]?"


def names_from_files(paths: Sequence[str]) -> list[str]:
    """Name samples after their files, or after the nearest folders that tell them apart."""
    parts = [[part for part in re.split(r"[/\\]", FILE_ENDING.sub("", path)) if part] or [path] for path in paths]
    for depth in range(1, min(map(len, parts)) + 1):
        names = [FILE_ENDING.sub("", part[-depth]) for part in parts]
        if all(names) and len(set(names)) == len(names):
            return names
    return list(paths)


def read_sheets(metadata: FilePath | pd.DataFrame) -> list[pd.DataFrame]:
    """Return the tables that may describe the samples, with every possible source of names as a column."""
    if isinstance(metadata, pd.DataFrame):
        # The default index is a position, and must not pass for samples called 0, 1, 2.
        is_position = metadata.index.name is None and metadata.index.equals(pd.RangeIndex(len(metadata)))
        return [metadata if is_position else metadata.reset_index(names=_free_name(metadata))]
    path = Path(metadata).expanduser()
    with reading(path), ExitStack() as stack:
        texts = [stack.enter_context(text) for text in open_sheets(path).values()]
        return [geo if (geo := read_geo_samples(text)) is not None else _read_sheet(list(text)) for text in texts]


def n_described(samples: pd.Index, sheets: list[pd.DataFrame]) -> int:
    """Count the samples that the best column of the sheets names."""
    return max((int((rows >= 0).sum()) for *_, rows in _pairings(samples, sheets)), default=0)


def join(obs: pd.DataFrame, sheets: list[pd.DataFrame]) -> pd.DataFrame:
    """Add the sheet's columns to `obs`, by the column that names the most samples."""
    pairings = list(_pairings(obs.index, sheets))
    most = max(((rows >= 0).sum() for *_, rows in pairings), default=0)
    if not most:
        first = [name for sheet in sheets if sheet.size for name in sheet.iloc[:, 0]]
        raise ValueError(
            f"No column of the metadata names the samples. The samples are {listed(obs.index)}; the metadata's "
            f"first column holds {listed(first)}. Give it a column with the samples' names."
        )
    best = [pairing for pairing in pairings if (pairing[2] >= 0).sum() == most]
    sheet, key, rows = best[0]
    if rivals := [other for table, other, theirs in best if table is not sheet or (theirs != rows).any()]:
        raise ValueError(
            f"The metadata columns {key!r} and {rivals[0]!r} both hold the samples' names, and disagree. "
            "Pass a DataFrame with only one of them."
        )
    names = _as_text(sheet[key])
    repeated = names.duplicated(keep=False).to_numpy()
    if clashing := list(names.iloc[[row for row in rows if row >= 0 and repeated[row]]]):
        raise ValueError(f"The metadata has several different rows for {listed(clashing)} in {key!r}. Keep one each.")
    unused = names[~np.isin(np.arange(len(names)), rows)]
    if most < len(obs):
        warn(
            f"The metadata lacks {len(obs) - most:,} of {len(obs):,} samples, whose values are left missing: "
            f"{listed(obs.index[rows < 0])}. Its names in {key!r} without a sample: {listed(unused)}."
        )
    elif len(unused):
        logger.info("Names in the metadata without a sample: %s.", listed(unused))
    added = typed(sheet.drop(columns=key).reset_index(drop=True).reindex(rows).set_axis(obs.index))
    return pd.concat([obs.drop(columns=added.columns, errors="ignore"), added], axis=1)


def typed(table: pd.DataFrame) -> pd.DataFrame:
    """Turn columns of text into numbers where they all are, and otherwise into categories, which can be saved."""
    fields = [field for _, column in table.items() if column.dtype.kind == "O" for field in _as_text(column).unique()]
    marks = [mark for mark in ".," if proves_decimal(fields, mark)]
    columns = {str(name).replace("/", "_"): _typed(column, marks) for name, column in table.items()}
    return pd.DataFrame(columns, index=table.index)


def _typed(column: pd.Series, marks: list[str]) -> pd.Series:
    """Convert a column, given the decimal marks that its table is known to use."""
    if column.dtype.kind == "M":
        return column.astype(str).where(column.notna()).astype("category")
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.CategoricalDtype):
        return column
    text = _as_text(column)
    present = text[~text.isin(MISSING)]
    has_commas = proves_decimal(present, ",") or marks == [","]
    # Beside decimal commas, a point may stand for thousands.
    spelled = text.mask(text.str.contains(".", regex=False), "?").str.replace(",", ".") if has_commas else text
    numbers = pd.to_numeric(spelled.mask(text.isin(MISSING)), errors="coerce")
    is_code = present.str.match(r"0\d").any()
    if numbers.count() == len(present) and not is_code:
        return numbers
    labels = present.drop_duplicates()
    alike = labels.str.normalize("NFKC").str.casefold().str.rstrip(".").duplicated(keep=False)
    if len(present) > numbers.count() and present.str.fullmatch(_QUANTITY).mean() > 0.5:
        words = text[numbers.isna() & ~text.isin(MISSING)].unique()
        warn(
            f"The metadata column {column.name!r} was read as groups and not as numbers, because of {listed(words)}. "
            "If it holds numbers, write them plainly, without units or thousands separators."
        )
    elif alike.any():
        warn(f"The metadata column {column.name!r} has {listed(labels[alike])}, which count as different groups.")
    return text.mask(text.isin(MISSING)).astype("category")


def _as_text(column: pd.Series) -> pd.Series:
    if column.dtype.kind == "f" and (column.dropna() % 1 == 0).all():
        column = column.astype("Int64")
    return column.astype(str).astype(object).where(column.notna(), "").str.strip()


def _free_name(table: pd.DataFrame) -> list[str]:
    return [f"index_{level}" if name is None or name in table else name for level, name in enumerate(table.index.names)]


def _read_sheet(lines: list[str]) -> pd.DataFrame:
    rows = [row for _, row in split(lines, find_separator(lines))]
    if len(rows) < 2:
        return pd.DataFrame()
    width = max(map(len, rows[len(rows) // 2 :]))
    # Titles are narrower than the table. So, by one field, is the header that R writes.
    at = next(i for i, row in enumerate(rows) if len(row) >= width)
    names = rows[at]
    has_key = any(role(name, {"sample": SAMPLE_COLUMN}) for name in names)
    if at and len(rows[at - 1]) == width - 1 and not has_key and not rows[at - 1][0].startswith("#"):
        at, names = at - 1, ["", *rows[at - 1]]
    table = pd.DataFrame(rows[at + 1 :], dtype=object)
    table = table.reindex(columns=range(max(len(names), table.shape[1])))
    labels = [
        names[i] if i < len(names) and names[i] and names[i] not in names[:i] else f"column_{i + 1}" for i in table
    ]
    is_used = [(i < len(names) and bool(names[i])) or table[i].any() for i in table]
    return table.set_axis(labels, axis=1).loc[:, is_used]


def _pairings(samples: pd.Index, sheets: list[pd.DataFrame]) -> Iterator[tuple[pd.DataFrame, str, Ints]]:
    """For each column of each sheet, yield each sample's row, or -1."""
    loose_samples = pd.Index([_loosely(name) for name in samples])
    for sheet in sheets:
        sheet = sheet[~sheet.astype(str).duplicated()]
        for key in sheet:
            names = pd.Index(_as_text(sheet[key]))
            rows = _first_rows(names, samples)
            if (rows < 0).any():
                loose = pd.Index([_loosely(name) for name in names])
                # A loose spelling counts only where it fits one name on each side.
                guess = _first_rows(loose, loose_samples)
                is_sure = (guess >= 0) & ~loose_samples.duplicated(keep=False) & ~np.isin(guess, rows)
                is_sure[is_sure] = ~loose.duplicated(keep=False)[guess[is_sure]]
                rows = np.where((rows < 0) & is_sure, guess, rows)
            yield sheet, key, rows


def _first_rows(names: pd.Index, wanted: pd.Index) -> Ints:
    first = {name: row for row, name in reversed(list(enumerate(names)))}
    return np.array([first.get(name, -1) for name in wanted])


def _loosely(name: str) -> str:
    """Spell a name without what R, macOS and file names do to it: `X1.a`, `1-a` and `bam/1-a.bam` are one sample."""
    if FILE_ENDING.search(name):
        (name,) = names_from_files([name])
    return re.sub(r"[^\w]", ".", re.sub(r"^X(?=\d)", "", normalize("NFKC", name)))
