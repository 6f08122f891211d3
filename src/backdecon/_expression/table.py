"""Read the table of changes, also after a trip through a file."""

import pandas as pd

from backdecon._core.messages import listed
from backdecon._tables.labels import as_text

ALL, UNATTRIBUTED = "all", "unattributed"
"""The types of the rows that speak for the whole tissue."""
SMALLEST_RATE = 1e-12


def one_comparison(table: pd.DataFrame, group: object) -> pd.DataFrame:
    """Return the rows of this group, or of the only one."""
    if (
        not isinstance(table, pd.DataFrame)
        or not {"group", "gene", "type", "score", "reliable"} <= set(table)
        or table.empty
    ):
        raise ValueError("Pass the table that `bd.tl.differential_expression` returned.")
    groups = {as_text(name): name for name in table["group"].unique()}
    if group is None and len(groups) == 1:
        return table
    if as_text(group) not in groups:
        raise ValueError(f"Choose a comparison with `group=`, among {listed(groups, 20)}; found {group!r}.")
    return table[table["group"] == groups[as_text(group)]]
