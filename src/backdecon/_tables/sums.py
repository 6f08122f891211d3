"""Sums of a result's types, as the user names them."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from backdecon._core.messages import listed
from backdecon._core.types import Labels

from .labels import as_text, renamed

TypeMap: TypeAlias = Mapping[Any, Any] | pd.Series


def members_of_sums(type_map: TypeMap, types: list[str]) -> pd.DataFrame:
    """Return types x sums, true where a type goes into a sum. A type that is not mapped is a sum of its own."""
    names = {as_text(old): None if pd.isna(new) is True else new for old, new in type_map.items()}
    if faulty := [old for old, new in names.items() if old not in types or pd.api.types.is_list_like(new)]:
        raise ValueError(
            f"`type_map` maps {listed(faulty)}, and the result has the types {listed(types, 20)}. "
            "Write it as `{type: name of its sum}`."
        )
    given = [names.get(name, name) for name in types]
    sums = renamed(Labels(np.arange(len(types)), types), [None if name is None else as_text(name) for name in given])
    return pd.DataFrame(sums.codes[:, None] == np.arange(len(sums.names)), types, sums.names)


def summed(fractions: pd.DataFrame, members: pd.DataFrame) -> pd.DataFrame:
    """Add up each sample's fractions."""
    sums = pd.DataFrame(fractions.to_numpy() @ members.to_numpy(), fractions.index, members.columns)
    sums.attrs = fractions.attrs
    return sums
