"""Score results against known fractions."""

import pandas as pd
from mudata import MuData

from backdecon._core.docs import documented
from backdecon._tables.labels import TypeMap
from backdecon._validation.measured import Results
from backdecon._validation.scores import result_scores, type_scores
from backdecon.get import against_truth


@documented
def evaluate(
    mdata: MuData,
    truth: str | pd.DataFrame = "truth",
    *,
    results: Results = None,
    type_map: TypeMap | None = None,
    by_type: bool = False,
    bulk_mod: str = "bulk",
) -> pd.DataFrame:
    """Score results, ours or any other program's, against known fractions.

    Only the samples and types that both sides have count, and each side is scaled to a sum of one over those types.

    Parameters
    ----------
    %(mdata)s
    truth, results, type_map
        As in :func:`backdecon.get.against_truth`.
    by_type
        Whether to give a row for each type of each result, with its mean error as ``bias``.
    %(bulk_mod)s

    Returns
    -------
    A row per result, best first. Nothing is stored.

    ``rmse``
        The root mean squared error over samples and types.
    ``r``
        The correlation over samples within a type, averaged over the types whose known fraction varies. An estimate
        that is the same for all samples scores zero, however close it is.
    ``n_types``
        The number of types that were scored. Compare only results that agree in it.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.tl.deconvolve(mdata, "cell_type")
    >>> bd.tl.deconvolve(mdata, "cell_type", method="lsfit")
    >>> bd.tl.evaluate(mdata).columns.tolist()
    ['rmse', 'r', 'n_types']
    """
    scores = type_scores(against_truth(mdata, truth, results=results, type_map=type_map, bulk_mod=bulk_mod))
    return scores if by_type else result_scores(scores)
