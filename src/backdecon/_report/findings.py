"""Gather what a report says of a result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from mudata import MuData

from backdecon import get, tl
from backdecon._backward.storage import comparison_keys
from backdecon._core.fractions import FRACTION_NAMES
from backdecon._outcomes.cases import cases_behind
from backdecon._store.reading import find_result, result_keys
from backdecon._tables.labels import read_labels

MOST_COLUMNS = 10
MOST_GROUPS = 6
"""Columns of the metadata are compared unasked only if they have this few groups."""


class ComparisonScores(NamedTuple):
    """A comparison of methods, in words and as a table."""

    key: str
    summary: str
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
    """A row per type, the most abundant first."""
    colours: Mapping[str, str]
    n_genes: int
    fit: pd.DataFrame | None
    """A row per sample, if the fit was checked."""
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
        return list(self.types.index[self.types["support"].notna() & ~self.types["reliable"]])

    @property
    def flagged(self) -> pd.Series:
        """Why each sample that fits badly does."""
        return pd.Series(dtype=str) if self.fit is None else self.fit["reason"][self.fit["flagged"]]


def gather(
    mdata: MuData, key: str | None, groups: Sequence[str | pd.DataFrame] | None, sc_mod: str, bulk_mod: str
) -> Findings:
    """Read a result; without a key, the latest that has fractions."""
    stored = find_result(mdata, next(reversed(result_keys(mdata, bulk_mod)), None) if key is None else key, bulk_mod)
    key, fractions = stored.key, stored.table()
    spread = fractions.quantile([0, 0.25, 0.5, 0.75, 1]).T
    spread.columns = pd.Index(["lowest", "lower_quartile", "median", "upper_quartile", "highest"])
    spread.insert(0, "mean", fractions.mean())
    obs = stored.bulk.obs[fractions.notna().all(axis=1).to_numpy()]
    compared = _grouping_columns(obs)[:MOST_COLUMNS] if groups is None else groups
    return Findings(
        key=key,
        record=stored.record,
        arguments=stored.arguments,
        fractions=fractions,
        interval=[stored.table(bound) for bound in ("lower", "upper") if stored.per_sample(bound) is not None],
        types=spread.join(get.reliability(mdata, key, bulk_mod=bulk_mod)).sort_values("mean", ascending=False),
        colours=get.colors(mdata, key, sc_mod=sc_mod, bulk_mod=bulk_mod),
        n_genes=len(stored.signature()),
        fit=get.flagged(mdata, key, bulk_mod=bulk_mod).to_frame().assign(flagged=True),
        comparison=_comparison(mdata, key),
        groups=[_differences(mdata, own, key, bulk_mod) for own in compared],
        groups_were_named=groups is not None,
    )


def _comparison(mdata: MuData, key: str) -> ComparisonScores | None:
    """Return the comparison that chose this result, or else the latest."""
    if not (keys := comparison_keys(mdata)):
        return None
    key = key if key in keys else keys[-1]
    return ComparisonScores(key, get.summary(mdata, key), get.scores(mdata, key))


def _grouping_columns(obs: pd.DataFrame) -> list[str]:
    """Find the columns that put the samples into a few groups. Numbers do only as a code for yes and no."""
    found = []
    for name, column in obs.items():
        if not pd.api.types.is_numeric_dtype(column) or column.dropna().isin([0, 1]).all():
            codes, groups = read_labels(obs, name, argument="groups", of="bulk")
            if 2 <= len(groups) <= min(MOST_GROUPS, (codes >= 0).sum() / 2):
                found.append(name)
    return found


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
