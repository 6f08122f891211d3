"""Estimated fractions beside known ones."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from mudata import MuData

from backdecon._core.docs import documented
from backdecon._core.fractions import normalised
from backdecon._store.reading import find_result, result_keys
from backdecon._store.slots import modality
from backdecon._tables.checks import aligned_fractions
from backdecon._tables.labels import TypeMap
from backdecon._validation.measured import Results, read_measured


@documented
def against_truth(
    mdata: MuData,
    truth: str | pd.DataFrame = "truth",
    *,
    results: Results = None,
    type_map: TypeMap | None = None,
    bulk_mod: str = "bulk",
) -> pd.DataFrame:
    """Return estimated fractions beside known ones.

    Only the samples and types that both sides have are kept, and each side is scaled to a sum of one over those types.

    Parameters
    ----------
    %(mdata)s
    truth
        Known fractions or percentages: a DataFrame of samples x types, or its key in the bulk's ``.obsm``.
    results
        Keys of stored results, by default all. Or a dict of name to key or to a table of samples x types, for results
        made elsewhere.
    type_map
        The known type that each of the result's types belongs to, where their names differ or several make up one.
    %(bulk_mod)s

    Returns
    -------
    A long table with the columns ``result``, ``sample``, ``type``, ``known`` and ``estimated``.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.tl.deconvolve(mdata, "cell_type")
    >>> bd.get.against_truth(mdata).shape
    (400, 5)
    """
    bulk = modality(mdata, bulk_mod, "bulk_mod")
    tables = []
    for name, result in _named(mdata, results, bulk_mod).items():
        what = f"The result {name!r}"
        estimate = find_result(mdata, result, bulk_mod).table() if isinstance(result, str) else result
        flagged = estimate.index[estimate.isna().all(axis=1)] if isinstance(estimate, pd.DataFrame) else []
        estimate = aligned_fractions(estimate, bulk.obs_names, None, what, optional=flagged)
        known, rows, membership = read_measured(bulk, truth, list(estimate.columns), type_map, "truth")
        # An estimate that gives none of the known types anything has said nothing of them, and counts as equal shares.
        estimated = normalised(estimate.to_numpy()[rows] @ membership + np.finfo(float).tiny)
        table = pd.MultiIndex.from_product([[name], known.index, known.columns]).to_frame(index=False)
        table.columns = ["result", "sample", "type"]
        tables.append(table.assign(known=known.to_numpy().ravel(), estimated=estimated.ravel()))
    return pd.concat(tables).dropna(subset="estimated", ignore_index=True)


def _named(mdata: MuData, results: Results, bulk_mod: str) -> Mapping[str, str | pd.DataFrame]:
    if isinstance(results, pd.DataFrame):
        raise TypeError("Give a table of fractions a name: `results={'name': table}`.")
    if isinstance(results, Mapping) and results:
        return results
    keys = [results] if isinstance(results, str) else results or result_keys(mdata, bulk_mod)
    keys = keys or [find_result(mdata, None, bulk_mod).key]  # this says what to run
    return {key: key for key in keys}
