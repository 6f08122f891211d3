"""Fractions beside clinical columns: what an outcome analysis reads, and what its plot reads again."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from mudata import MuData

from backdecon._core.types import Bools
from backdecon._results.estimates import Estimate, read_estimate
from backdecon._tables.labels import TypeMap
from backdecon._validation.reliability import verdicts_of

from .clinical import complete_rows
from .fractions import joined_notes


class CompleteCases(NamedTuple):
    """The samples that have all the columns of an analysis."""

    estimate: Estimate
    """Of all samples."""
    is_complete: Bools
    fractions: pd.DataFrame
    clinical: pd.DataFrame
    source: dict[str, Any]
    """The arguments that read these samples again."""

    @property
    def fingerprint(self) -> str:
        """A digest that changes with the values."""
        return " ".join(
            str(pd.util.hash_pandas_object(table).sum()) for table in (self.fractions, self.clinical.astype(str))
        )

    def signed(self, table: pd.DataFrame, analysis: str, **settings: object) -> pd.DataFrame:
        """Add the dropped samples and the types' reliability to a table, and record what it was computed from."""
        table.insert(list(table).index("note"), "n_dropped", np.count_nonzero(~self.is_complete))
        if "type" in table:
            verdicts = self.estimate.reliability.loc[table["type"]].set_axis(table.index)
            reliable = verdicts_of(verdicts)
            table.insert(list(table).index("note"), "reliable", reliable)
            doubts = ("not reliable: " + verdicts["reason"].astype(str)).mask(reliable.fillna(True), "")
            table["note"] = list(map(joined_notes, table["note"], doubts))
        table.attrs = {"analysis": analysis, "source": self.source, "fingerprint": self.fingerprint, **settings}
        return table


def read_cases(
    mdata: MuData, columns: Sequence[str], key: str | None, model: str | None, type_map: TypeMap | None, bulk_mod: str
) -> CompleteCases:
    """Read a result's fractions and these columns of the bulk's ``.obs``."""
    estimate, obs = read_estimate(mdata, key, model, bulk_mod, type_map), mdata.mod[bulk_mod].obs
    is_complete = complete_rows(obs, columns, estimate.fractions)
    type_map = None if type_map is None else dict(type_map.items())
    # The key is settled now, since another result may be the latest by the time of the plot.
    source = {"columns": list(columns), "key": estimate.key, "model": model, "type_map": type_map, "bulk_mod": bulk_mod}
    clinical = obs.loc[is_complete, list(columns)]
    return CompleteCases(estimate, is_complete, estimate.fractions[is_complete], clinical, source)


def cases_behind(mdata: MuData, table: pd.DataFrame, analysis: str) -> CompleteCases:
    """Read the samples that a table was computed from, so that a plot never sets its p-values beside other data."""
    if not isinstance(table, pd.DataFrame) or table.attrs.get("analysis") != analysis or table.empty:
        raise ValueError(f"Pass the table that `bd.tl.{analysis}` returned, or one or more of its rows.")
    cases = read_cases(mdata, **table.attrs["source"])
    if cases.fingerprint != table.attrs["fingerprint"]:
        raise ValueError(f"The fractions or `.obs` have changed since this table was made. Rerun `bd.tl.{analysis}`.")
    return cases
