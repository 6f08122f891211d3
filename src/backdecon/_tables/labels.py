"""Columns of ``.obs`` as integer codes and text names."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from backdecon._core.messages import listed
from backdecon._core.types import Labels

TypeMap: TypeAlias = Mapping[Any, Any] | pd.Series

SEPARATOR = ", "
_NOT_THERE = ("not available", "not collected", "not evaluated", "not provided", "not reported")
MISSING = frozenset(
    {"", "nan", "NaN", "NaT", "<NA>", "N/A", "n/a", "#N/A", "#NV", "#VALUE!", "#REF!", "'--", "‘--"}
    | {"[Not Applicable]", "[Unknown]", "[Discrepancy]", "[Pending]"}
    | {
        spell(text)
        for words in _NOT_THERE
        for text in (words, f"[{words}]")
        for spell in (str.lower, str.capitalize, str.title, str.upper)
    }
)
"""Text that can be nobody's label: what pandas, Excel and clinical databases write for a gap. `None` is a group."""


def read_labels(obs: pd.DataFrame, key: str, *, argument: str, of: str = "cells") -> Labels:
    """Read one column, in the order of its categories, for the argument of that name."""
    if not isinstance(key, Hashable) or key not in obs:
        raise KeyError(
            f"{argument}={key!r} is not a column of the `.obs` of the {of}. It has {listed(obs.columns, 15)}."
        )
    column = pd.Categorical(obs[key])
    return renamed(Labels(column.codes, [as_text(value) for value in column.categories]))


def read_joint_labels(obs: pd.DataFrame, keys: Sequence[str], *, argument: str, of: str) -> Labels:
    """Read the combinations of several columns. No column gives one label for all."""
    joint = Labels(np.zeros(len(obs), int), ["all"])
    for position, key in enumerate(keys):
        labels = read_labels(obs, key, argument=argument, of=of)
        codes = np.where((joint.codes < 0) | (labels.codes < 0), -1, joint.codes * len(labels.names) + labels.codes)
        names = [f"{first}{SEPARATOR}{last}" if position else last for first in joint.names for last in labels.names]
        joint = renamed(Labels(codes, names))
    return joint


def read_name_map(name_map: TypeMap | None, known: Collection[str], argument: str) -> dict[str, str | None]:
    """Read the user's new name for each of some known labels. A missing value drops the label."""
    given = {} if name_map is None else {as_text(old): new for old, new in name_map.items()}
    if faulty := [old for old, new in given.items() if old not in known or pd.api.types.is_list_like(new)]:
        raise ValueError(
            f"`{argument}` maps {listed(faulty)}, and must give one new name each to some of {listed(known, 20)}. "
            "Write it as `{old: new}`."
        )
    return {old: None if pd.isna(new) else as_text(new) for old, new in given.items()}


def renamed(labels: Labels, new_names: Mapping[str, str | None] | None = None) -> Labels:
    """Give some labels new names, merging equal ones, and drop those that are missing or unused."""
    used = np.bincount(labels.codes[labels.codes >= 0], minlength=len(labels.names)) > 0
    given = [(new_names or {}).get(name, name) for name in labels.names]
    kept = [name if is_used and name not in MISSING else None for name, is_used in zip(given, used, strict=True)]
    positions, distinct = pd.factorize(np.array(kept, dtype=object))
    return Labels(np.append(positions, -1)[labels.codes], list(distinct))


def as_text(value: object) -> str:
    """Spell a label. Whole numbers turn into floats beside a missing value, and are still the same labels."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)
