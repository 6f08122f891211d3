"""Tables that give several names for each gene."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import pandas as pd

from backdecon._core.messages import listed
from backdecon._genes.names import as_names

from .samples import read_sheets
from .text import FilePath


def read_gene_table(given: pd.DataFrame | pd.Series | Mapping[Any, Any] | FilePath) -> pd.DataFrame:
    """Keep the table as text under plain column names, so that it can be saved."""
    table, *_ = read_sheets(pd.Series(given).to_frame() if isinstance(given, Mapping | pd.Series) else given)
    if table.shape[1] < 2 or table.empty:
        raise ValueError(f"`gene_table` needs two kinds of name for each gene. Its columns: {listed(table.columns)}.")
    if isinstance(given, str | PathLike):
        # Such files often have no header. If there is one, it matches no gene.
        table = pd.concat([table, table.columns.to_frame().T])
    columns = {str(name).replace("/", "_"): as_names(column) for name, column in table.items()}
    return pd.DataFrame(columns, dtype=object)
