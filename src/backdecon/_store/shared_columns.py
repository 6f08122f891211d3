"""Keep a MuData writable when the cells and the bulk have a column of one name and two kinds."""

import mudata
from mudata import MuData
from pandas import CategoricalDtype, Series

from backdecon._core.messages import listed, logger


def keep_writable(mdata: MuData) -> None:
    """Stop mudata 0.3 from joining such columns in ``mdata.obs``, where the mixture cannot be written.

    It joins them anew after each write, and its only switch is global. So that is turned only where it must be.
    """
    if not hasattr(mudata, "set_options"):  # later versions join nothing, and have no switch
        return
    tables = [modality.obs for modality in mdata.mod.values()]
    shared = [name for name in tables[0] if len(tables) > 1 and all(name in table for table in tables)]
    if mixed := [name for name in shared if len({_kind(table[name]) for table in tables}) > 1]:
        mudata.set_options(pull_on_update=False)
        mdata.obs.drop(columns=mixed, errors="ignore", inplace=True)
        logger.info(
            f"The cells and the bulk hold different kinds of value in {listed(mixed)}. So that the MuData can be "
            "saved, mudata no longer copies columns into `mdata.obs` (`pull_on_update=False`, its default from 0.4)"
        )


def _kind(column: Series) -> str:
    """Tell numbers, text and truth values apart, and categories of the first or the last."""
    is_categorical = isinstance(column.dtype, CategoricalDtype)
    kind = (column.cat.categories if is_categorical else column).dtype.kind
    return "text" if kind in "OUT" else f"{'number' if kind in 'iuf' else kind}, {is_categorical=}"
