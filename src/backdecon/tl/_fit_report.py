"""How well a result explains the bulk."""

from typing import NamedTuple

import pandas as pd
from mudata import MuData

from backdecon._core.docs import documented
from backdecon._core.fractions import normalised
from backdecon._inputs.reopen import reopen
from backdecon._methods import robust
from backdecon._methods.robust.profiles import Profiles, informative_genes
from backdecon._methods.robust.regression import Samples
from backdecon._methods.run import make_problem
from backdecon._store.reading import find_result
from backdecon._validation.residuals import agreement
from backdecon._validation.unexplained import unexplained_share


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
        ``fold_error``, their median ratio either way. ``unexplained``, the share of RNA from no type of the reference,
        which does not depend on the method and tends to be too low. ``n_unexplained_genes``, and ``surplus_genes``,
        those of them that exceed the mixture most.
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
    bulk, fractions = inputs.bulk, stored.rna_fractions()
    problem = make_problem(robust.METHOD, inputs, reference, inputs.positions(reference), seed=0)
    profiles, samples = Profiles.of(problem), Samples.of(problem)
    markers = informative_genes(profiles)
    fit = agreement(profiles, samples, fractions, markers)
    by_sample = pd.DataFrame(fit.samples, index=bulk.obs_names.copy())
    # A poor method leaves RNA of known types unexplained too, so the share comes from the best fit that we have.
    best = normalised(robust.fit(problem).fractions)
    by_sample.insert(2, "unexplained", unexplained_share(profiles, samples, best, markers))
    by_sample["surplus_genes"] = [", ".join(problem.genes[genes]) for genes in fit.surplus_genes]
    return FitReport(by_sample, pd.DataFrame(fit.genes, index=problem.genes).sort_values("score", ascending=False))
