"""Which samples the reference explains badly."""

import numpy as np
import pandas as pd
from mudata import MuData

from backdecon import get
from backdecon._inputs.reopen import reopen
from backdecon._store.reading import StoredResult
from backdecon._validation.residuals import residual_tables

DEVIATIONS = 3
"""A sample stands out if it is so many robust standard deviations above the cohort's median, and by these factors."""
ERROR_FACTOR = 1.25
GENES_FACTOR = 2
FEW_GENES = 20
"""Added to each count of unexplained genes, so that six against none is not a sign."""


def fit_of_samples(mdata: MuData, stored: StoredResult, sc_mod: str | None, bulk_mod: str) -> pd.DataFrame:
    """Return each sample's figures of fit, and the ``problem`` of those that were left out or stand out.

    A result outlives its inputs. If these are gone or have changed, there are no figures, and ``.attrs`` says why.
    """
    left_out = "It has no fractions: " + get.flagged(mdata, stored.key, bulk_mod=bulk_mod) + "."
    problem = left_out.reindex(stored.bulk.obs_names, fill_value="").rename("problem")
    try:
        inputs, reference = reopen(mdata, stored, sc_mod, bulk_mod)
    except (KeyError, ValueError) as error:
        fit = problem.to_frame()
        fit.attrs["not_checked"] = error.args[0]
        return fit

    fit = residual_tables(inputs, reference, stored.rna_fractions())[0].reindex(problem.index)
    errors, n_genes = fit["fold_error"], fit["n_unexplained_genes"]
    usual_error, usual_n = errors.median(), n_genes.median()
    has_many, is_off = _stands_out(n_genes + FEW_GENES, GENES_FACTOR), _stands_out(errors, ERROR_FACTOR)
    problem[has_many] = [
        f"{n:,.0f} of its genes are far off, against {usual_n:,.0f} in the typical sample." for n in n_genes[has_many]
    ]
    problem[is_off] = [
        f"Its marker genes are {error:.1f}-fold off, against {usual_error:.1f}-fold in the typical sample."
        for error in errors[is_off]
    ]
    return fit.assign(problem=problem)


def _stands_out(values: pd.Series, factor: float) -> pd.Series:
    """Compare with the cohort, since the platforms alone make every sample differ from the reference."""
    excess = np.log(values / values.median())
    return excess > max(DEVIATIONS * 1.4826 * excess.abs().median(), np.log(factor))
