"""Which cell types of a result can be believed."""

import pandas as pd
from mudata import MuData

from backdecon._core.docs import documented
from backdecon._results.estimates import read_estimate


@documented
def reliability(
    mdata: MuData, key: str | None = None, *, model: str | None = None, bulk_mod: str = "bulk"
) -> pd.DataFrame:
    """Tell for each cell type whether its differences between samples can be believed.

    If a sample really has more B cells, all the marker genes of B cells are higher in it. So a type is reliable if its
    markers rise and fall together over your samples, and its estimated fraction with them. Check this before you test a
    type against a condition or an outcome. It cannot see an error that all samples share, such as a type that is too
    high throughout. The verdict is that of the cohort as it was when the result was made. See :doc:`/trust`.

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
        How closely the fractions follow the markers, as a correlation from 0 to 1. That with the true fractions is
        usually lower. NaN where nothing can be judged, as for one sample or a reference-free method.
    ``n_markers``
        The number of genes that are surely twice as high in this type as in any other, counted up to 50.
    ``reason``
        The verdict in words, such as ``"too rare"`` or ``"too like NK"``.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.tl.deconvolve(mdata, "cell_type")
    >>> bd.get.reliability(mdata).loc["B", "reason"]
    'its markers rise and fall with it'
    """
    estimate = read_estimate(mdata, key, model, bulk_mod)
    estimate.reliability.attrs = {"key": estimate.key}
    return estimate.reliability
