"""How well a result explains the bulk."""

from typing import NamedTuple

import pandas as pd
from mudata import MuData

from backdecon._core.docs import documented
from backdecon._core.fractions import normalised
from backdecon._core.messages import logger
from backdecon._inputs.reopen import reopen
from backdecon._methods.robust.genes import informative_genes
from backdecon._methods.robust.profiles import Molecules
from backdecon._methods.run import measure_unknown
from backdecon._store.reading import find_result
from backdecon._store.results import UNKNOWN
from backdecon._validation.residuals import agreement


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
        the same number that ``unknown=True`` gives, whatever the method. Platforms alone can bring it to 0.4.
        ``n_unexplained_genes``, and ``surplus_genes``,
        those of them that exceed the mixture most. A sample in :func:`backdecon.get.flagged` has NaN.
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
    bulk, names = inputs.view(inputs.positions(reference)), inputs.bulk.obs_names
    profiles = Molecules.of(reference).profiles()
    fractions = normalised(stored.rna_fractions()[bulk.samples, : len(reference.types)])
    fit = agreement(profiles, bulk, fractions, informative_genes(profiles).genes)
    by_sample = pd.DataFrame(fit.samples, index=names[bulk.samples])
    has_unknown = stored.types != stored.known_types
    unknown = stored.table()[UNKNOWN] if has_unknown else measure_unknown(inputs, reference).unknown
    by_sample.insert(2, "unexplained", unknown)
    genes = reference.genes.to_numpy()
    by_sample["surplus_genes"] = [", ".join(genes[surplus]) for surplus in fit.surplus_genes]
    by_gene = pd.DataFrame(fit.genes, index=genes).sort_values("score", ascending=False)
    report = FitReport(by_sample.reindex(names.copy()), by_gene)
    report.samples.attrs["key"] = report.genes.attrs["key"] = stored.key
    logger.info(f"Fit of the result {stored.key!r}")
    return report
