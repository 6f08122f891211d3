"""Sums of a result's types, as the user names them."""

import numpy as np
import pandas as pd

from backdecon._core.types import Labels

from .labels import TypeMap, read_name_map, renamed


def members_of_sums(type_map: TypeMap, types: list[str]) -> pd.DataFrame:
    """Return types x sums, true where a type goes into a sum. A type that is not mapped is a sum of its own."""
    sums = renamed(Labels(np.arange(len(types)), types), read_name_map(type_map, types, "type_map"))
    return pd.DataFrame(sums.codes[:, None] == np.arange(len(sums.names)), types, sums.names)


def summed(fractions: pd.DataFrame, members: pd.DataFrame) -> pd.DataFrame:
    """Add up each sample's fractions."""
    sums = pd.DataFrame(fractions.to_numpy() @ members.to_numpy(), fractions.index, members.columns)
    sums.attrs = fractions.attrs
    return sums
