"""What the plots of a comparison's models share."""

import pandas as pd
from mudata import MuData

from backdecon import get
from backdecon._core.types import BASELINE
from backdecon._results.comparisons import (
    backward_key,
)

from ._figure import Palette, check_choice, colours


def comparison_colours(
    mdata: MuData, key: str | None, types: list[str], palette: Palette, sc_mod: str | None, bulk_mod: str
) -> dict[str, str]:
    """Give each type the colour that it has in the comparison's other plots."""
    stored = get.colors(mdata, backward_key(mdata, key), sc_mod=sc_mod, bulk_mod=bulk_mod)
    return dict(zip(types, colours(types, palette, stored), strict=True))


def scored_rows(scores: pd.DataFrame, model: str | None, table: str | None) -> pd.DataFrame:
    """Return the candidates' scores that have this model and this table, best first."""
    rows = scores[scores["method"] != BASELINE]
    for name, value in {"model": model, "table": table}.items():
        check_choice(name, value, [None, *rows[name].unique()])
        rows = rows if value is None else rows[rows[name] == value]
    return rows
