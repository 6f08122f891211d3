"""Fractions that were measured or are otherwise known, set beside estimated ones."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from backdecon._core.messages import listed, warn
from backdecon._core.types import Floats, Ints
from backdecon._store.slots import storable_frame
from backdecon._tables.checks import aligned_fractions
from backdecon._tables.labels import TypeMap, as_text

Results = str | Sequence[str] | Mapping[str, str | pd.DataFrame] | None


class Measured(NamedTuple):
    """Known fractions, on the samples and types that an estimate has too."""

    fractions: pd.DataFrame
    """Samples x measured types; each row sums to one."""
    rows: Ints
    """The samples' positions in the bulk."""
    membership: Floats
    """Estimated types x measured types: one where the first is a part of the second."""


def read_measured(
    bulk: AnnData, table: str | pd.DataFrame, types: list[str], type_map: TypeMap | None, argument: str
) -> Measured:
    """Match a table of samples x types, or the one of that name in ``.obsm``, with the bulk and with these types."""
    table = _table(bulk, table, argument).rename(index=as_text, columns=as_text)
    # A table that was stored has `L2∕3` for `L2/3`.
    stored = storable_frame(np.empty((0, len(types))), pd.Index([]), types).columns
    table = table.rename(columns=dict(zip(stored, types, strict=True)))
    if not bulk.obs_names.isin(table.index).any():
        table = table.T if bulk.obs_names.isin(table.columns).any() else table
    rows = np.flatnonzero(bulk.obs_names.isin(table.index))
    if not len(rows):
        raise ValueError(
            f"`{argument}` has none of the bulk's samples: its rows are {listed(table.index)}, "
            f"and the samples are {listed(bulk.obs_names)}."
        )

    renames = {as_text(fine): as_text(coarse) for fine, coarse in ({} if type_map is None else type_map).items()}
    targets = [renames.get(name, name) for name in types]
    shared = [name for name in table.columns.unique() if name in targets]
    only_known = [name for name in table.columns if name not in shared]
    only_estimated = [name for name in types if name not in renames and name not in shared]
    fix = "Say which is which with `type_map={estimated: known}`."
    if len(shared) < 2:
        raise ValueError(
            f"`{argument}` has the types {listed(table.columns, 10)}, and the result has {listed(targets, 10)}. "
            f"At least two must match. {fix}"
        )
    if only_known and only_estimated:
        warn(f"Leaving out {listed(only_known)} of `{argument}` and {listed(only_estimated)} of the result. {fix}")
    fractions = aligned_fractions(table[shared], bulk.obs_names[rows], None, f"`{argument}`")
    return Measured(fractions, rows, np.array([[target == name for name in shared] for target in targets], float))


def _table(bulk: AnnData, table: str | pd.DataFrame, argument: str) -> pd.DataFrame:
    if isinstance(table, str):
        if table not in bulk.obsm:
            raise KeyError(f"The bulk has no `.obsm[{table!r}]`. Pass a DataFrame of samples x types as `{argument}`.")
        table = bulk.obsm[table]
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"`{argument}` must be a DataFrame of samples x types, found {type(table).__name__}.")
    return table
