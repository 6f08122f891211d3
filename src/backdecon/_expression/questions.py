"""What a test asks of the samples: one group against the control, or a trend along a number."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from backdecon._core.messages import listed, logger
from backdecon._core.types import Floats, Ints
from backdecon._outcomes.clinical import read_covariates, read_numbers
from backdecon._outcomes.contrasts import read_groups

from .regression import Terms, free_residuals

MIN_PER_GROUP = 3
MIN_FREEDOM = 2
MIN_UNCONFOUNDED = 0.02
"""The share of the variable's variance that the covariates must leave."""


class Question(NamedTuple):
    """One comparison."""

    group: str
    """For a number, its name."""
    control: str
    """Empty for a number."""
    rows: Ints
    terms: Terms
    unit: float
    """How far the variable of `terms` moves from the control to the group, or with one unit of the number."""

    @property
    def least_samples(self) -> int:
        """The number of samples in which a gene must be expressed: most of the smaller group, or of half of all."""
        above = np.count_nonzero(self.terms.variable > 0)
        return int(np.ceil(0.7 * min(above, len(self.rows) - above)))


def is_number(column: pd.Series, reference: object) -> bool:
    """Tell a measurement from groups."""
    return reference is None and pd.api.types.is_numeric_dtype(column) and column.nunique() > 2


def read_questions(
    obs: pd.DataFrame, variable: str, reference: object, covariates: list[str], pair_key: str | None
) -> list[Question]:
    """Read and check every comparison, from columns that have no missing values."""
    if is_number(obs[variable], reference):
        values = read_numbers(obs[variable])
        # Two equal groups lie two standard deviations apart, so that one prior serves both kinds of variable.
        unit = 1 / (2 * values.std())
        rows, terms = _terms(obs, np.arange(len(obs)), values * unit, variable, covariates, pair_key)
        _check_size(len(rows), 2 * MIN_PER_GROUP, f"the trend along {variable!r}")
        return [Question(variable, "", rows, terms, unit)]

    advice = "If it is a measurement, convert it with `pd.to_numeric`."
    groups, control = read_groups(obs, variable, reference, argument="variable", advice=advice)
    for name, n in zip(groups.names, np.bincount(groups.codes), strict=True):
        _check_size(n, MIN_PER_GROUP, f"the group {name!r} of {variable!r}")
    is_control, questions = groups.codes == groups.names.index(control), []
    for code, name in enumerate(groups.names):
        if name != control:
            rows = np.flatnonzero(is_control | (groups.codes == code))
            rows, terms = _terms(obs, rows, 1.0 - is_control, variable, covariates, pair_key)
            questions.append(Question(name, control, rows, terms, 1))
    return questions


def _terms(
    obs: pd.DataFrame, rows: Ints, values: Floats, variable: str, covariates: list[str], pair_key: str | None
) -> tuple[Ints, Terms]:
    """Return the rows that take part, with each subject's together, and their terms."""
    sizes = None
    if pair_key is not None:
        subjects = pd.Series(values[rows]).groupby(obs[pair_key].to_numpy()[rows])
        codes, varies = subjects.ngroup().to_numpy(), subjects.transform("nunique").to_numpy() > 1
        sizes = np.unique(codes[varies], return_counts=True)[1]
        if len(sizes) < MIN_PER_GROUP:
            raise ValueError(
                f"Only {len(sizes)} subjects of {pair_key!r} have samples that differ in {variable!r}, and a paired "
                f"test needs {MIN_PER_GROUP}. To compare subjects, keep one sample of each and leave `pair_key` out."
            )
        if not varies.all():
            logger.info(f"Dropped {np.count_nonzero(~varies):,} samples without a partner in {pair_key!r}")
        rows = rows[varies][np.argsort(codes[varies], kind="stable")]
    table = obs.iloc[rows]
    # The subjects' own levels take the place of a covariate that never varies within one, such as sex.
    blocks = table.groupby(np.zeros(len(rows)) if sizes is None else np.arange(len(sizes)).repeat(sizes))
    varying = [name for name in covariates if blocks[name].nunique().max() > 1]
    terms = Terms(values[rows] - values[rows].mean(), read_covariates(table[varying]), sizes)
    if terms.freedom - 1 < MIN_FREEDOM:
        raise ValueError(
            f"Too few samples: {len(rows)} leave {max(terms.freedom - 1, 0)} degrees of freedom after {variable!r} and "
            f"the covariates ({listed(varying)}), and the test needs {MIN_FREEDOM}. Add samples or drop covariates."
        )
    left = free_residuals(terms.variable[None], np.ones((1, len(rows))), terms)
    if varying and left.var() < MIN_UNCONFOUNDED * terms.variable.var():
        raise ValueError(
            f"{variable!r} is confounded with the covariates {listed(varying)}: they all but determine it, so no test "
            "can tell their effects apart. If a covariate only restates it, leave that one out."
        )
    return rows, terms


def _check_size(n: int, least: int, what: str) -> None:
    if n < least:
        raise ValueError(
            f"Too few samples: {what} has {n}, and the test needs {least}. Add samples; or, to leave "
            "a small group out, set it to NaN."
        )
