"""Keep a MuData writable when the cells and the bulk have a column of one name and two kinds."""

import mudata
from mudata import MuData
from pandas.api.types import infer_dtype

from backdecon._core.messages import listed, logger


def keep_writable(mdata: MuData) -> None:
    """Stop mudata 0.3 from joining such columns in ``mdata.obs``, where the mixture cannot be written.

    It joins them anew after each write, and its only switch is global. So that is turned only where it must be.
    """
    shared = set.intersection(*(set(modality.obs) for modality in mdata.mod.values()))
    joined = mdata.obs[[name for name in mdata.obs if name in shared]].select_dtypes(object)
    if mixed := [name for name, column in joined.items() if infer_dtype(column) != "string"]:
        mudata.set_options(pull_on_update=False)
        mdata.obs.drop(columns=mixed, inplace=True)
        logger.info(
            f"The cells and the bulk hold different kinds of value in {listed(mixed)}. So that the MuData can be "
            "saved, mudata no longer copies columns into `mdata.obs` (`pull_on_update=False`, its default from 0.4)"
        )
