"""Check tables that come from the user: fractions, signatures, and patterns of up and down."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from backdecon._core.messages import listed

from .labels import as_text

MAX_TYPES = 250
SOLVER_SLACK = 1e-6
LEVELS = {"up": 1, "+": 1, "+1": 1, "1": 1, "neutral": 0, "0": 0, "down": -1, "-": -1, "-1": -1}


def aligned_fractions(
    table: pd.DataFrame, samples: pd.Index, types: list[str] | None, what: str, *, optional: Collection[str] = ()
) -> pd.DataFrame:
    """Order samples x types by name, and scale each sample to a sum of one. Without `types`, any will do.

    The `optional` samples get NaN if the table has no fractions for them.
    """
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"{what} must be a DataFrame of samples x types, found {type(table).__name__}.")
    table = table.rename(index=as_text, columns=as_text)
    if not samples.isin(table.index).any() and samples.isin(table.columns).any():
        table = table.T
    for kind, names in {"samples": table.index, "types": table.columns}.items():
        if not names.is_unique:
            raise ValueError(f"{what} has the {kind} {listed(names[names.duplicated()])} more than once.")
    if len(missing := samples.difference([*table.index, *optional])):
        raise ValueError(f"{what} lacks the samples {listed(missing)}. Its rows are {listed(table.index)}.")
    if types is not None and set(table.columns) != set(types):
        raise ValueError(
            f"{what} must have the cell types as columns. Missing: {listed([t for t in types if t not in table])}. "
            f"Unknown: {listed(table.columns.difference(types))}. Rename or drop columns; give absent types zeros."
        )
    table = table[types or table.columns].reindex(samples)
    if text := [name for name, dtype in table.dtypes.items() if not pd.api.types.is_numeric_dtype(dtype)]:
        raise ValueError(f"{what} has columns that are not numbers: {listed(text)}.")
    values = table.to_numpy(float, na_value=np.nan)
    is_valid = (np.isfinite(values) & (values >= -SOLVER_SLACK)).all(axis=1) & (values.sum(axis=1) > 0)
    if len(faulty := samples[~is_valid & ~samples.isin(optional)]):
        raise ValueError(f"{what} is negative, missing or all zero for the samples {listed(faulty)}.")
    values = np.where(is_valid[:, None], np.maximum(values, 0), np.nan)
    return pd.DataFrame(values / values.sum(axis=1, keepdims=True), samples, table.columns)


def checked_signature(signature: pd.DataFrame) -> pd.DataFrame:
    """Refuse what is not a linear table of genes x types."""
    if not isinstance(signature, pd.DataFrame):
        raise TypeError(f"`signature` must be a DataFrame of genes x types, found {type(signature).__name__}.")
    if text := [name for name, dtype in signature.dtypes.items() if not pd.api.types.is_numeric_dtype(dtype)]:
        raise ValueError(f"The signature's columns {listed(text)} are not numbers. Put the genes in its index.")
    if not 2 <= signature.shape[1] <= MAX_TYPES or not signature.columns.astype(str).is_unique:
        raise ValueError(
            f"The signature needs from 2 to {MAX_TYPES} distinct types as columns, and genes as rows. "
            f"Its columns are {listed(signature.columns)}."
        )
    values = signature.to_numpy(float)
    if (faulty := ~(np.isfinite(values) & (values >= 0)).all(axis=1)).any():
        raise ValueError(
            f"The signature has negative, missing or infinite values for {listed(signature.index[faulty])}. "
            "Give linear mean expression, and remove genes that were not measured."
        )
    return signature


def pattern_levels(table: pd.DataFrame, what: str) -> pd.DataFrame:
    """Turn gene groups x types of up, neutral and down into 1, 0 and -1."""
    table = table.rename(index=as_text, columns=as_text)
    if table.shape[1] < 2 or not (table.columns.is_unique and table.index.is_unique):
        raise ValueError(
            f"{what} needs distinct gene groups as rows and two or more distinct types as columns. "
            f"Its rows are {listed(table.index)} and its columns {listed(table.columns)}."
        )
    words = table.astype(object).map(lambda value: as_text(value).strip().lower())
    if unknown := sorted(set(words.to_numpy().ravel()) - set(LEVELS)):
        raise ValueError(f"{what} holds {listed(unknown)}. Use 'up', 'neutral' and 'down', or 1, 0 and -1.")
    levels = words.map(LEVELS.get).astype(int)
    if (twins := levels.T.duplicated(keep=False)).any():
        raise ValueError(f"{what} gives the types {listed(table.columns[twins])} equal patterns. Keep one of them.")
    return levels
