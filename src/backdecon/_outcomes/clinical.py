"""Clinical columns as checked numbers."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from backdecon._core.messages import listed, logger
from backdecon._core.types import Bools, Floats
from backdecon._tables.labels import MISSING, read_labels

MIN_EVENTS = 5
"""Per coefficient of a Cox model, and for a log-rank test."""
MOST_NUMBERED_LEVELS = 10
COLLINEAR = 1e-3
"""A column is collinear with others if they leave less than this share of its variance."""


def complete_rows(obs: pd.DataFrame, columns: Sequence[str], fractions: pd.DataFrame) -> Bools:
    """Mark the samples that have fractions and a value in each of these columns, and say how many do not."""
    absent = [name for name in columns if name not in obs]
    if absent:
        raise KeyError(f"The `.obs` of the bulk has no column {listed(absent)}. It has {listed(obs.columns, 15)}.")
    if len(set(columns)) < len(columns):
        raise ValueError(f"Each column can play one part in an analysis, found {listed(columns, 15)}.")
    table = obs[list(columns)]
    is_missing = table.isna() | table.astype(str).isin(MISSING)
    is_missing.insert(0, "fractions", fractions.isna().any(axis=1).to_numpy(), allow_duplicates=True)
    kept = ~is_missing.any(axis=1).to_numpy()
    counts = ", ".join(f"{name!r} in {n:,}" for name, n in is_missing.sum().items() if n)
    if not kept.any():
        raise ValueError(f"No sample has all of {listed(columns, 15)}. Missing: {counts}.")
    if counts:
        logger.info(f"Dropped {(~kept).sum():,} of {len(table):,} samples for missing values: {counts}")
    return kept


def read_numbers(column: pd.Series, advice: str = "") -> Floats:
    """Read a column of measurements, which may be stored as text."""
    numbers = _parsed(column)
    if not np.isfinite(numbers).all():
        raise ValueError(
            f"{column.name!r} must hold finite numbers, found {listed(column[~np.isfinite(numbers)].unique())}. "
            f"Convert these values, or replace them with NaN.{advice}"
        )
    return numbers


def read_survival(time: pd.Series, event: pd.Series, n_coefficients: int = 1) -> tuple[Floats, Bools]:
    """Read the follow-up times, and whether each ended in the event."""
    times, events = read_numbers(time), _parsed(event)
    if times.min() < 0:
        raise ValueError(f"{time.name!r} must not be negative, found {times.min():g}. Replace such times with NaN.")
    if np.ptp(times) == 0:
        raise ValueError(f"{time.name!r} is {times[0]:g} in every sample. Pass the column of follow-up times.")
    if not np.isin(events, (0, 1)).all():
        raise ValueError(
            f"{event.name!r} must be 1 or True for an event and 0 or False for censoring, found "
            f"{listed(event.unique())}. Recode it, as in `obs[{event.name!r}].map({{'Dead': 1, 'Alive': 0}})`."
        )
    if events.sum() < MIN_EVENTS * n_coefficients:
        advice = "fewer covariates" if events.sum() >= MIN_EVENTS else "an endpoint with more events"
        raise ValueError(
            f"Too few events: {event.name!r} has {events.sum():.0f} in {len(events):,} samples, and this analysis "
            f"needs {MIN_EVENTS * n_coefficients} ({MIN_EVENTS} for each effect that it estimates). Use {advice}."
        )
    return times, events.astype(bool)


def read_covariates(covariates: pd.DataFrame) -> Floats:
    """Return standardised columns: one for a numeric covariate, and one per level after the first for any other."""
    design = np.empty((len(covariates), 0))
    for position, (name, column) in enumerate(covariates.items()):
        if column.nunique() == 1:
            raise ValueError(f"The covariate {name!r} is the same in all {len(column):,} samples. Leave it out.")
        block = read_numbers(column)[:, None] if _is_measurement(column) else _indicators(column)
        for values in block.T:
            if is_collinear(values, design):
                raise ValueError(
                    f"The covariate {name!r} is collinear with {listed(covariates.columns[:position])}. Leave one out."
                )
            design = np.column_stack([design, standardised(values)])
    return design


def check_outcome(name: object, values: Floats, design: Floats, covariates: pd.DataFrame) -> None:
    """Refuse an outcome of which the covariates leave nothing to explain."""
    if np.ptp(values) > 0 and is_collinear(values, design):
        raise ValueError(
            f"{name!r} is collinear with the covariates {listed(covariates.columns)}, so nothing is left for the "
            "fractions to explain. Leave out the covariate that restates it."
        )


def is_collinear(values: Floats, design: Floats) -> bool:
    """Tell whether the centred columns of `design` all but determine `values`."""
    target = standardised(values)
    return bool(np.var(target - design @ np.linalg.lstsq(design, target)[0]) < COLLINEAR)


def standardised(values: Floats) -> Floats:
    """Centre, and scale to a standard deviation of one."""
    return (values - values.mean()) / values.std(ddof=1)


def _parsed(column: pd.Series) -> Floats:
    """Return NaN for what is not a number. Dates and durations are not: they have no unit that we could assume."""
    values = column if pd.api.types.is_numeric_dtype(column) else column.astype(str)
    return pd.to_numeric(values.replace({"True": "1", "False": "0"}), errors="coerce").to_numpy(float)


def _is_measurement(column: pd.Series) -> bool:
    """Tell ages from batches, also where one entry such as "unknown" has turned the ages into text."""
    if pd.api.types.is_numeric_dtype(column):
        return True
    if isinstance(column.dtype, pd.CategoricalDtype) and pd.api.types.is_numeric_dtype(column.cat.categories):
        return False
    return column.nunique() > MOST_NUMBERED_LEVELS and bool(np.isfinite(_parsed(column)).mean() > 0.5)


def _indicators(column: pd.Series) -> Floats:
    levels = read_labels(column.to_frame(), str(column.name), argument="covariates", of="bulk")
    if len(levels.names) > len(column) / 2:
        raise ValueError(
            f"The covariate {column.name!r} has {len(levels.names):,} categories in {len(column):,} samples "
            f"({listed(levels.names, 3)}). Make it numeric, merge categories, or leave it out."
        )
    return (levels.codes[:, None] == np.arange(1, len(levels.names))).astype(float)
