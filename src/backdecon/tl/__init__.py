"""Tools: deconvolve, compare methods, and analyse the fractions."""

from ._backward import backward
from ._calibrate import calibrate
from ._cross_validate import cross_validate
from ._deconvolve import deconvolve
from ._differential_expression import differential_expression
from ._evaluate import evaluate
from ._expression import expression
from ._fit_report import fit_report
from ._methods import methods
from ._n_types import n_types
from ._outcomes import cox, differences, kaplan_meier, trait_regression
from ._score import score
from ._signature import signature
from ._similar_types import similar_types
from ._virtual import compare_clusters, sample_cells

__all__ = [
    "backward",
    "calibrate",
    "compare_clusters",
    "cox",
    "cross_validate",
    "deconvolve",
    "differences",
    "differential_expression",
    "evaluate",
    "expression",
    "fit_report",
    "kaplan_meier",
    "methods",
    "n_types",
    "sample_cells",
    "score",
    "signature",
    "similar_types",
    "trait_regression",
]
