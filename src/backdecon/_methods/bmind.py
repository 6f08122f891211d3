"""bMIND's fractions: non-negative least squares on the log scale."""

from typing import cast

import numpy as np

from backdecon._core.fractions import normalised
from backdecon._core.types import Floats
from backdecon._solvers.nnls import nnls

from .contract import Fit, Method, Problem


def bmind(signature: Floats, bulk: Floats) -> Floats:
    """Return fractions, samples x types, from counts per million."""
    logged = np.log2(signature + 1)
    return normalised(nnls(logged.T @ logged, np.log2(bulk + 1).T @ logged), axis=1)


def fit(problem: Problem) -> Fit:
    """Run bMIND's estimate of the fractions."""
    return Fit(fractions=bmind(cast("Floats", problem.signature), problem.bulk))


METHOD = Method(
    name="bmind",
    fit=fit,
    needs="signature",
    fraction="neither",
    paper="Wang, Roeder & Devlin, Genome Research 31:1807 (2021)",
    separable=True,
)
