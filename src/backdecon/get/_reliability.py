"""Which cell types of a result can be believed."""

import pandas as pd
from mudata import MuData

from backdecon._backward.models import model_reliability
from backdecon._core.docs import documented
from backdecon._store.reading import find_result
from backdecon._store.slots import modality
from backdecon._validation.reliability import as_table, stored_reliability


@documented
def reliability(
    mdata: MuData, key: str | None = None, *, model: str | None = None, bulk_mod: str = "bulk"
) -> pd.DataFrame:
    """Tell for each cell type whether its differences between samples can be believed.

    A type's marker genes should rise and fall together, and its fraction with them. This was checked when the result
    was made, for the cohort as it was then. It says nothing of an error that all samples share, such as a type that
    is too high throughout.

    Parameters
    ----------
    %(mdata)s
    %(key)s
    model
        One model of a cross-validation, or ``"ensemble"``.
    %(bulk_mod)s

    Returns
    -------
    A row per type. ``.attrs["key"]`` names the result.

    ``reliable``
        Whether ``support`` is at least 0.8.
    ``support``
        From 0 to 1: the correlation with the true fractions that the markers bear out. Errors that the markers share
        make the real one lower. NaN where nothing can be judged, as for one sample or a reference-free method.
    ``n_markers``
        The genes that are surely twice as high in this type as in any other, counted up to 50.
    ``reason``
        The verdict in words.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.tl.deconvolve(mdata, "cell_type")
    >>> bd.get.reliability(mdata).loc["B", "reason"]
    'its markers rise and fall with it'
    """
    modality(mdata, bulk_mod, "bulk_mod")
    if model is None:
        stored = find_result(mdata, key, bulk_mod)
        key, table = stored.key, as_table(stored_reliability(stored), stored.types)
    else:
        key, table = model_reliability(mdata, key, model)
    table.attrs = {"key": key}
    return table
