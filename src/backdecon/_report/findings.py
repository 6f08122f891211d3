"""Gather what a report says of a result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from mudata import MuData

from backdecon import get, tl
from backdecon._core.fractions import FRACTION_NAMES
from backdecon._outcomes.cases import cases_behind
from backdecon._results.comparisons import (
    comparison_keys,
    read_comparison,
)
from backdecon._results.summary import comparison_sentences
from backdecon._store.reading import StoredResult, find_result, result_keys
from backdecon._tables.labels import read_labels
from backdecon._validation.reliability import verdicts_of

from .fit import fit_of_samples

MOST_COLUMNS = 10
MOST_GROUPS = 6
"""Columns of the metadata are compared unasked only if they have this few groups."""
MOST_QUOTED = 2


class ComparisonScores(NamedTuple):
    """A comparison of methods, in words and as a table."""

    chose_result: bool
    sentences: list[str]
    scores: pd.DataFrame


@dataclass(frozen=True, kw_only=True)
class Findings:
    """A result, and all that is known of it."""

    key: str
    record: Mapping[str, Any]
    arguments: Mapping[str, Any]
    fractions: pd.DataFrame
    interval: list[pd.DataFrame]
    """The lower and the upper bounds, or neither."""
    types: pd.DataFrame
    """A row per type, the most abundant first, and last any unknown share."""
    unknown: str | None
    """The name of that share."""
    undivided: list[list[str]]
    """The sets of types of which only the sum was measured."""
    colours: Mapping[str, str]
    n_genes: int
    fit: pd.DataFrame
    """A row per sample."""
    comparison: ComparisonScores | None
    groups: list[pd.DataFrame]
    """Tables from `tl.differences`."""
    groups_were_named: bool

    @property
    def method(self) -> str:
        """The name of the method."""
        return self.record["method"]

    @property
    def kind(self) -> str:
        """What the fractions are fractions of."""
        return FRACTION_NAMES[self.record["fraction"]]

    @cached_property
    def unreliable(self) -> list[str]:
        """The types that were judged and found wanting."""
        return list(self.types.index[~verdicts_of(self.types).fillna(True)])

    @property
    def known(self) -> pd.DataFrame:
        """The types without the unknown share."""
        return self.types[:-1] if self.unknown else self.types

    @cached_property
    def left_out(self) -> pd.Index:
        """The samples that have no fractions."""
        return self.fractions.index[self.fractions.isna().any(axis=1)]

    @cached_property
    def problems(self) -> pd.DataFrame:
        """The samples that were left out, and then those that fit badly, the worst first."""
        found = self.fit[self.fit["problem"] != ""]
        return found.sort_values("fold_error", ascending=False, na_position="first") if "r" in found else found

    @property
    def threshold(self) -> float:
        """The adjusted p of a clear difference. Of ten columns compared unasked, one would often pass 0.05 by luck."""
        return 0.05 / (1 if self.groups_were_named else len(self.groups))

    def called(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the rows of a table of groups that differ clearly."""
        return table[table["p_adjusted"] < self.threshold]

    def is_quoted(self, table: pd.DataFrame) -> bool:
        """Tell whether a table of groups is shown in full: it was asked for, is alone, or has the first changes."""
        first = [own for own in self.groups if len(self.called(own))][:MOST_QUOTED]
        return self.groups_were_named or len(self.groups) == 1 or any(table is own for own in first)


def gather(
    mdata: MuData, key: str | None, groups: Sequence[str | pd.DataFrame] | None, sc_mod: str | None, bulk_mod: str
) -> Findings:
    """Read a result; without a key, the latest that has fractions."""
    stored = find_result(mdata, next(reversed(result_keys(mdata, bulk_mod)), None) if key is None else key, bulk_mod)
    key, fractions = stored.key, stored.table()
    obs = stored.bulk.obs[fractions.notna().all(axis=1).to_numpy()]
    compared = _grouping_columns(obs)[:MOST_COLUMNS] if groups is None else groups
    return Findings(
        key=key,
        record=stored.record,
        arguments=stored.arguments,
        fractions=fractions,
        interval=[stored.table(bound) for bound in ("lower", "upper") if stored.per_sample(bound) is not None],
        types=_types(mdata, stored, bulk_mod),
        unknown=None if stored.types == stored.known_types else stored.types[-1],
        colours=get.colors(mdata, key, sc_mod=sc_mod, bulk_mod=bulk_mod),
        undivided=stored.undivided(),
        n_genes=stored.record.get("read", {}).get("used_genes") or len(stored.signature()),
        fit=fit_of_samples(mdata, stored, sc_mod, bulk_mod),
        comparison=_comparison(mdata, stored.arguments.get("calibrated_from", key)),
        groups=[_differences(mdata, own, key, bulk_mod) for own in compared],
        groups_were_named=groups is not None,
    )


def _types(mdata: MuData, stored: StoredResult, bulk_mod: str) -> pd.DataFrame:
    fractions = stored.table()
    types = fractions.quantile([0, 0.25, 0.5, 0.75, 1]).T
    types.columns = pd.Index(["lowest", "lower_quartile", "median", "upper_quartile", "highest"])
    types.insert(0, "mean", fractions.mean())
    types = types.join(get.reliability(mdata, stored.key, bulk_mod=bulk_mod)).assign(only_in_sum="")
    for names in stored.undivided():
        types.loc[names, "only_in_sum"] = " + ".join(names)
    n_known = len(stored.known_types)
    return pd.concat([types[:n_known].sort_values("mean", ascending=False, kind="stable"), types[n_known:]])


def _comparison(mdata: MuData, key: str) -> ComparisonScores | None:
    """Return the comparison that chose this result, or else the latest."""
    if not (keys := comparison_keys(mdata)):
        return None
    chose_result, key = key in keys, key if key in keys else keys[-1]
    # The report says itself which fractions it shows, and they need not be the comparison's.
    sentences = [line for line in comparison_sentences(read_comparison(mdata, key)) if not line.startswith("Reported:")]
    return ComparisonScores(chose_result, sentences, get.scores(mdata, key))


def _grouping_columns(obs: pd.DataFrame) -> list[str]:
    """Find the columns that put the samples into a few groups, and are no copy of an earlier one."""
    found: dict[bytes, str] = {}
    for name, column in obs.items():
        # Numbers are groups only as a code for yes and no.
        is_number = pd.api.types.is_numeric_dtype(column)
        if column.dropna().isin([0, 1]).all() if is_number else all(map(pd.api.types.is_scalar, column)):
            codes, groups = read_labels(obs, name, argument="groups", of="bulk")
            if 2 <= len(groups) <= min(MOST_GROUPS, (codes >= 0).sum() / 2):
                found.setdefault(pd.factorize(codes)[0].tobytes(), name)
    return list(found.values())


def _differences(mdata: MuData, groups: str | pd.DataFrame, key: str, bulk_mod: str) -> pd.DataFrame:
    if not isinstance(groups, pd.DataFrame):
        codes, names = read_labels(mdata.mod[bulk_mod].obs, groups, argument="groups", of="bulk")
        sizes = np.bincount(codes[codes >= 0], minlength=1)
        # The first group may be a stray value such as "indeterminate", against which nothing could be found.
        reference = names[sizes.argmax()] if sizes[0] < sizes.max() / 5 else None
        return tl.differences(mdata, groups, reference=reference, key=key, bulk_mod=bulk_mod)
    source = cases_behind(mdata, groups, "differences").source
    if (source["key"], source["model"], source["bulk_mod"]) != (key, None, bulk_mod):
        raise ValueError(
            f"A table in `groups` compares the fractions of {source['model'] or source['key']!r}, and the report is of "
            f"{key!r}. Make it with `bd.tl.differences(..., key={key!r})`."
        )
    return groups
