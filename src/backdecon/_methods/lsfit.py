"""lsfit: ordinary least squares, from which types with negative coefficients are eliminated one at a time."""

from typing import cast

import numpy as np

from backdecon._core.types import Floats
from backdecon._solvers.least_squares import least_squares
from backdecon._solvers.scaling import shares

from .contract import Fit, Method, Problem


def lsfit(signature: Floats, bulk: Floats) -> Floats:
    """Return fractions, samples x types. This is not NNLS: an eliminated type never returns."""
    gram, rhs = signature.T @ signature, bulk.T @ signature
    coefficients = np.zeros(rhs.shape)
    kept = np.ones(rhs.shape, dtype=bool)
    active = np.arange(len(rhs))
    while len(active):
        pairs = kept[active, :, None] & kept[active, None, :]
        coefficients[active], _ = least_squares(gram * pairs, rhs[active])
        active = active[(coefficients[active] < 0).any(axis=1)]
        kept[active, coefficients[active].argmin(axis=1)] = False
    return shares(np.where(kept, coefficients, 0), axis=1)


def fit(problem: Problem) -> Fit:
    """Run lsfit on counts per million."""
    return Fit(fractions=lsfit(cast("Floats", problem.signature), problem.bulk))


METHOD = Method(
    name="lsfit",
    fit=fit,
    needs="signature",
    fraction="rna",
    paper="Abbas et al., PLoS ONE 4:e6098 (2009)",
    separable=True,
)
