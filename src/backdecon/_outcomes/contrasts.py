"""Which samples a comparison of groups sets against which."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from backdecon._core.messages import listed
from backdecon._core.types import Ints
from backdecon._tables.labels import Labels, as_text, read_joint_labels, read_labels

from .clinical import MOST_NUMBERED_LEVELS


class Contrasts(NamedTuple):
    """Each group against the reference group, in each stratum."""

    groups: Labels
    reference: str
    strata: Labels
    subjects: Labels | None

    @classmethod
    def of(
        cls, obs: pd.DataFrame, groupby: str, reference: object, within: Sequence[str], pair_key: str | None
    ) -> "Contrasts":
        """Read the design from columns that have no missing values."""
        advice = "For a measurement, use `bd.tl.trait_regression`."
        groups, name = read_groups(obs, groupby, reference, argument="groupby", advice=advice)
        strata = read_joint_labels(obs, within, argument="within", of="bulk")
        subjects = None if pair_key is None else read_labels(obs, pair_key, argument="pair_key", of="bulk")
        return cls(groups, name, strata, subjects)

    def members(self, stratum: str, group: str) -> Ints:
        """Return the rows of a group in a stratum."""
        is_inside = self.strata.codes == self.strata.names.index(stratum)
        return np.flatnonzero(is_inside & (self.groups.codes == self.groups.names.index(group)))

    def rows(self, stratum: str, group: str) -> tuple[Ints, Ints]:
        """Return the rows that are compared, of a group and of the reference group; pairs are in the same order."""
        rows, reference_rows = self.members(stratum, group), self.members(stratum, self.reference)
        return (rows, reference_rows) if self.subjects is None else _paired(rows, reference_rows, self.subjects)


def read_groups(obs: pd.DataFrame, column: str, reference: object, *, argument: str, advice: str) -> tuple[Labels, str]:
    """Read a column of groups, and name the control group: `reference`, or else the first."""
    groups = read_labels(obs, column, argument=argument, of="bulk")
    # Rounded measurements repeat, so they can pass for groups, but they leave some samples alone.
    is_measurement = (
        pd.api.types.is_numeric_dtype(obs[column])
        and len(groups.names) > MOST_NUMBERED_LEVELS
        and obs[column].value_counts().min() == 1
    )
    if is_measurement or not 2 <= len(groups.names) <= max(2, len(obs) / 2):
        raise ValueError(
            f"{argument}={column!r} must split the {len(obs):,} samples into two or more groups of several, found "
            f"{listed(groups.names)}. {advice}"
        )
    control = groups.names[0] if reference is None else as_text(reference)
    if control not in groups.names:
        raise KeyError(f"reference={reference!r} is not among the groups of {column!r}: {listed(groups.names)}.")
    return groups, control


def _paired(rows: Ints, reference_rows: Ints, subjects: Labels) -> tuple[Ints, Ints]:
    for side in (rows, reference_rows):
        repeated = np.flatnonzero(np.bincount(subjects.codes[side]) > 1)
        if repeated.size:
            raise ValueError(
                f"The subjects {listed([subjects.names[code] for code in repeated])} have several samples in one "
                "group. Keep one each, or name the column that tells them apart with `within=`."
            )
    _, first, second = np.intersect1d(subjects.codes[rows], subjects.codes[reference_rows], return_indices=True)
    return rows[first], reference_rows[second]
