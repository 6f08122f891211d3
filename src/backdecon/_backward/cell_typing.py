"""Type all cells by a comparison's reported model."""

import numpy as np

from backdecon._core.types import Floats

from .binned import BinnedCells
from .comparison import Candidate, Comparison
from .posterior import cell_priors, posterior
from .ranking import scored_composition


def type_probabilities(binned: BinnedCells, comparison: Comparison, model: Candidate) -> Floats:
    """Return cells x types; missing for a cell without counts."""
    split, tables = comparison.split, model.expression.tables
    table = "reference" if split.types is not None and "reference" in tables else comparison.ranking.best["table"]
    prior = cell_priors(scored_composition(comparison, model), split.subtypes.codes)
    log_likelihood = binned.evidence.explain(tables[table], prior).log_likelihood
    probabilities = posterior(log_likelihood, prior, np.nan_to_num(comparison.temperature, nan=1))
    probabilities[~binned.counts.is_filled] = np.nan
    return probabilities
