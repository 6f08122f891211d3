"""Sample names, and joining a sample sheet to them."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import pandas as pd

from backdecon._core.messages import listed, logger, warn

from .layouts import DONOR_COLUMN, FILE_ENDING, LABEL_GAPS, SAMPLE_COLUMN, is_a
from .sheets import spelled, typed

_NUMBERING = rf"{SAMPLE_COLUMN}|{DONOR_COLUMN}|(\w+_)?(\w*id|name|no|nr|number|code|barcode)"


class _Join(NamedTuple):
    """One column of a sheet as the source of the samples' names."""

    sheet: pd.DataFrame
    key: str
    rows: list[list[int]]
    """The rows that describe each sample."""
    is_partial: bool
    """Whether the names on one side only begin with those on the other."""

    @property
    def n_told_apart(self) -> int:
        """A column of groups can fit every sample, so what counts is how many it tells apart."""
        return len({rows[0] for rows in self.rows if rows})


def names_from_files(paths: Sequence[str]) -> list[str]:
    """Name samples after their files, or after the nearest folders that tell them apart."""
    parts = [[part for part in re.split(r"[/\\]", FILE_ENDING.sub("", path)) if part] or [path] for path in paths]
    for depth in range(1, min(map(len, parts)) + 1):
        names = [FILE_ENDING.sub("", part[-depth]) for part in parts]
        if all(names) and len(set(names)) == len(names):
            return names
    return list(paths)


def n_described(samples: pd.Index, sheets: list[pd.DataFrame]) -> int:
    """Count the samples that the best column of the sheets names."""
    return max((sum(map(bool, best.rows)) for best in _best_joins(samples, sheets)), default=0)


def join(obs: pd.DataFrame, sheets: list[pd.DataFrame]) -> pd.DataFrame:
    """Add the sheet's columns to `obs`, by the column that names the most samples, or else their patients."""
    joins = _best_joins(obs.index, sheets) or _best_joins(obs.index, list(map(_transposed, sheets)))
    if not joins:
        first = [name for sheet in sheets if sheet.size for name in sheet.iloc[:, 0]]
        raise ValueError(
            f"No column of the metadata names the samples. The samples are {listed(obs.index)}; the metadata's "
            f"first column holds {listed(first)}. Give it a column with the samples' names."
        )
    joins = [join for join in joins if is_a(join.key, SAMPLE_COLUMN)] or joins
    sheet, key, rows, is_partial = joins[0]
    if key in obs.index and not rows[obs.index.get_loc(key)]:
        raise ValueError(f"The metadata begins with the sample {key!r}. Add a first line that names its columns.")
    # Any column of small numbers, such as an order or a score, can fit samples that are only numbered.
    own = [name for name in sheet if is_a(str(name), SAMPLE_COLUMN)]
    if own and obs.index.str.isdigit().all() and not is_a(key, _NUMBERING):
        raise ValueError(
            f"The samples {listed(obs.index)} fit the metadata's column {key!r}, which may be chance, and not "
            f"{own[0]!r} ({listed(sheet[own[0]])}). Put the samples' names in {own[0]!r}."
        )
    if rivals := [other.key for other in joins if other.sheet is not sheet or other.rows != rows]:
        raise ValueError(
            f"The metadata columns {key!r} and {rivals[0]!r} both hold the samples' names, and disagree. "
            "Pass a DataFrame with only one of them."
        )
    owners, taken = np.repeat(range(len(obs)), list(map(len, rows))), np.concatenate(rows).astype(int)
    names = spelled(sheet[key])
    unused = names[~np.isin(np.arange(len(names)), taken)].unique()
    theirs, ours = names.iloc[taken[0]], obs.index[owners[0]]
    example = "" if theirs == ours else f", as in {theirs!r} for {ours!r}"
    logger.info(f"The metadata was joined by {key!r}{example}.")
    if lacking := [name for name, found in zip(obs.index, rows, strict=True) if not found]:
        warn(
            f"The metadata lacks {len(lacking):,} of {len(obs):,} samples, whose values are left missing: "
            f"{listed(lacking)}. Its names in {key!r} without a sample: {listed(unused)}."
        )
    elif len(unused):
        logger.info("Names in the metadata without a sample: %s.", listed(unused))
    added = sheet.iloc[taken].drop(columns=[] if is_partial else key).set_axis(owners)
    if not added.index.is_unique:
        added = _one_row_each(added, obs.index, key)
    added = typed(added.reindex(range(len(obs))).set_axis(obs.index))
    return pd.concat([obs.drop(columns=added.columns, errors="ignore"), added], axis=1)


def _transposed(sheet: pd.DataFrame) -> pd.DataFrame:
    """Turn a sheet that has a column for each sample, as Firehose's have. Its first column names the others."""
    if sheet.empty or not sheet.iloc[:, 0].is_unique:
        return pd.DataFrame()
    return sheet.set_index(sheet.columns[0]).T.infer_objects().reset_index(names="", allow_duplicates=True)


def _one_row_each(table: pd.DataFrame, samples: pd.Index, key: str) -> pd.DataFrame:
    """Keep the columns on which a sample's rows agree, as age does in a table with a row per treatment."""
    groups = table.mask(table.astype(str).isin(LABEL_GAPS)).groupby(level=0)
    differs = groups.nunique() > 1
    if not differs.any(axis=None):
        return groups.first()
    clashing, lost = samples[differs.index[differs.any(axis=1)]], differs.columns[differs.any()]
    found = f"The metadata has several different rows for {listed(clashing)} in {key!r}."
    if table.columns.difference([*lost, key]).empty:
        raise ValueError(f"{found} Keep one each.")
    warn(f"{found} Left out the columns in which they differ: {listed(lost, 12)}.")
    return groups.first().drop(columns=lost)


def _best_joins(samples: pd.Index, sheets: list[pd.DataFrame]) -> list[_Join]:
    joins = list(_joins(samples, sheets, is_partial=False))
    most = max((join.n_told_apart for join in joins), default=0)
    if 2 * most <= len(samples):
        joins += [
            j for j in _joins(samples, sheets, is_partial=True) if j.n_told_apart > max(2 * most, len(samples) > 2)
        ]
        most = max((join.n_told_apart for join in joins), default=0)
    return [join for join in joins if join.n_told_apart == most > 0]


def _joins(samples: pd.Index, sheets: list[pd.DataFrame], *, is_partial: bool) -> Iterator[_Join]:
    loose_samples = _loose_names(samples)
    # GEO puts its own name for a sample in front of the authors'.
    beginnings = [_beginnings(name) + re.findall(r"^gsm\d+\.(.+)", name) for name in loose_samples if is_partial]
    for sheet in sheets:
        for key in sheet:
            by_name: dict[str, list[int]] = {}
            for row, name in enumerate(spelled(sheet[key])):
                by_name.setdefault(name, []).append(row)
            by_name.pop("", None)
            loose = dict(zip(_loose_names(pd.Index(by_name)), by_name, strict=True))
            loose = {spelling: name for spelling, name in loose.items() if spelling and name not in samples}
            names = [
                name if name in by_name else loose.get(other)
                for name, other in zip(samples, loose_samples, strict=True)
            ]
            rows = [by_name.get(name or "", []) for name in names]
            if is_partial:
                whole = {_loosely(name): found for name, found in by_name.items()}
                longer: dict[str, list[int]] = {}
                for name, found in whole.items():
                    for beginning in _beginnings(name):
                        longer.setdefault(beginning, []).extend(found)
                rows = [
                    found or next((whole[part] for part in parts if part in whole), longer.get(name, []))
                    for found, name, parts in zip(rows, loose_samples, beginnings, strict=True)
                ]
            yield _Join(sheet, key, rows, is_partial)


def _loose_names(names: pd.Index) -> list[str]:
    """Spell the names loosely, but for those that would then fit two."""
    loose = pd.Index([_loosely(name) for name in names], dtype=object)
    return list(loose.where(~loose.duplicated(keep=False), ""))


def _loosely(name: str) -> str:
    """Spell a name without what R, Excel and file names do to it: `X1.a`, `1-a` and `bam/1-a.bam` are one sample."""
    if FILE_ENDING.search(name):
        (name,) = names_from_files([name])
    return re.sub(r"[\W_]", ".", re.sub(r"^X?0+(?=\d+$)|^X(?=\d)", "", normalize("NFKC", name))).casefold()


def _beginnings(name: str) -> list[str]:
    """Cut a name where a part of it ends, the longest first: `P1.01A` gives `P1.01` and `P1`; `P10` nothing."""
    parts = [name[: end.start()] for end in re.finditer(r"\.|(?<=\d)[a-z]", name)]
    # A short number is more likely a batch or an age than a patient.
    return [part for part in reversed(parts) if not re.fullmatch(r"\d{0,2}", part)]
