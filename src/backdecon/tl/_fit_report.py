"""How well a result explains the bulk."""

from typing import NamedTuple

import pandas as pd
from mudata import MuData

from backdecon._core.docs import documented
from backdecon._core.messages import logger
from backdecon._inputs.reopen import reopen
from backdecon._methods.robust.mixture import measure_known
from backdecon._store.reading import find_result
from backdecon._store.results import UNKNOWN
from backdecon._validation.residuals import residual_tables


class FitReport(NamedTuple):
    """The two tables of :func:`fit_report`."""

    samples: pd.DataFrame
    genes: pd.DataFrame


@documented
def fit_report(
    mdata: MuData, key: str | None = None, *, sc_mod: str | None = None, bulk_mod: str = "bulk"
) -> FitReport:
    """Report how well a result of any method explains each sample, and what the reference leaves unexplained.

    The bulk is compared with the cells' profiles, mixed in the result's fractions, on all shared genes. A result that
    was made without cells, or by a reference-free method, is compared with its own signature. The layers and labels
    are those that the result was made with.

    Parameters
    ----------
    %(mdata)s
    %(key)s
    %(recorded_modalities)s

    Returns
    -------
    Two tables; nothing is stored. A gene is unexplained if it is over three standard deviations from the mixture.

    ``samples``
        ``r``, the correlation of observed and expected log expression on the genes that tell the types apart, and
        ``fold_error``, their median ratio either way. ``unexplained``, the share of RNA from no type of the reference:
        the same number that ``unknown=True`` gives, whatever the method. Platforms alone can bring it to a quarter,
        and microarrays to a half. ``n_unexplained_genes``, and ``surplus_genes``, those of them that exceed the
        mixture most. A sample in :func:`backdecon.get.flagged` has NaN. A malignant type stands for all that the others
        leave, so beside one nothing is unexplained.
    ``genes``
        Means over the samples: ``observed`` and ``expected`` per million, ``log2_ratio``, and ``score``, which is that
        in standard deviations. ``unexplained_in`` is a share of the samples. A missing type's markers come first.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pseudobulk(bd.datasets.pbmc68k(), "cell_type", leave_out="B")
    >>> bd.tl.deconvolve(mdata, "cell_type")
    >>> report = bd.tl.fit_report(mdata)
    >>> "MS4A1" in report.genes.index[:5]
    True
    """
    stored = find_result(mdata, key, bulk_mod)
    inputs, reference = reopen(mdata, stored, sc_mod, bulk_mod)
    by_sample, by_gene = residual_tables(inputs, reference, stored.rna_fractions())
    if stored.types == stored.known_types:
        unknown = measure_known(reference, inputs.view(inputs.positions(reference))).unknown
    else:
        unknown = stored.table().loc[by_sample.index, UNKNOWN]
    by_sample.insert(2, "unexplained", unknown)
    report = FitReport(by_sample.reindex(inputs.bulk.obs_names.copy()), by_gene)
    report.samples.attrs["key"] = report.genes.attrs["key"] = stored.key
    logger.info(f"Fit of the result {stored.key!r}")
    return report
