"""Our own estimator: a heavy-tailed fit on the log scale, which learns the bulk's platform from the cohort."""

import pandas as pd

from backdecon._methods.contract import Fit, Method, Problem
from backdecon._reference.reference import Reference
from backdecon._reference.tree import Tree, read_tree

from .mixture import estimate


def fit(problem: Problem, *, tree: Tree | None = None) -> Fit:
    """Estimate RNA fractions and their uncertainty. `tree` says which types belong together."""
    assert problem.signature is not None
    reference = problem.reference or Reference.of_signature(problem.signature, pd.Index(problem.genes), problem.types)
    return estimate(reference.with_malignant(problem.malignant), problem.view, read_tree(tree, problem.types))


METHOD = Method(
    name="robust",
    fit=fit,
    needs="signature",
    fraction="rna",
    paper="This package",
    genes="all",
    models_malignant=True,
)
