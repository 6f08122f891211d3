"""The grids behind a comparison: hypotheses, the bulk's levels and the zero rule."""

from typing import Literal

import pandas as pd
from mudata import MuData

from backdecon._core.docs import documented
from backdecon._results.comparisons import (
    backward_key,
    find_comparison,
    read_backward,
)


@documented
def hypotheses(mdata: MuData, key: str | None = None) -> dict[str, pd.DataFrame]:
    """Return the pattern of each hypothesis of a comparison, those that the search found too.

    Parameters
    ----------
    %(mdata)s
    %(comparison_key)s

    Returns
    -------
    For each hypothesis, best first, gene groups x types of ``"up"``, ``"neutral"`` and ``"down"``.
    Such a table can be edited and passed to :func:`backdecon.tl.backward` again.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.tumours("M2")
    >>> bd.tl.backward(mdata, subtype_key="subtype", methods=["lsfit"])
    >>> bd.get.hypotheses(mdata)["M2"]
      A-high B-high C-high
    A     up   down   down
    B   down     up   down
    C   down   down     up
    """
    stored = find_comparison(mdata, backward_key(mdata, key))
    if stored["patterns"].empty:
        return {}
    patterns = stored["patterns"].astype(str)
    order = [name for name in dict.fromkeys([*stored["scores"]["hypothesis"], *patterns["hypothesis"]]) if name]
    return {name: _wide(patterns[patterns["hypothesis"] == name], "cell_type", "level") for name in order}


@documented
def grid(
    mdata: MuData, key: str | None = None, *, value: Literal["mean_rank", "level", "zeros"] = "mean_rank"
) -> pd.DataFrame:
    """Return a comparison's grid of gene groups by subtypes.

    Parameters
    ----------
    %(mdata)s
    %(comparison_key)s
    value
        ``"mean_rank"`` and ``"level"`` describe the bulk, in a comparison of hypotheses. ``"zeros"`` is the zero rule's
        test: the standard deviations by which the cells of each type (without labels, of each subtype) have more zeros
        than chance.

    Returns
    -------
    Gene groups x subtypes or types.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.tumours("M2")
    >>> bd.tl.backward(mdata, subtype_key="subtype", methods=["lsfit"])
    >>> bd.get.grid(mdata).shape
    (3, 4)
    """
    comparison = read_backward(mdata, key)
    if value == "zeros":
        return comparison.zero_grid.copy()
    if value not in ("mean_rank", "level") or comparison.grid.empty:
        raise ValueError(
            f"This comparison has no grid of {value!r}. Hypotheses have 'mean_rank' and 'level'; all have 'zeros'."
        )
    return _wide(comparison.grid, "subtype", value)


def _wide(long: pd.DataFrame, columns: str, value: str) -> pd.DataFrame:
    rows, names = list(dict.fromkeys(long["gene_group"])), list(dict.fromkeys(long[columns]))
    return pd.DataFrame(long[value].to_numpy().reshape(len(rows), len(names)), rows, names, copy=True)
