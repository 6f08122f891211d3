"""lsfit: ordinary least squares, from which types with negative coefficients are eliminated one at a time."""

from typing import cast

import numpy as np

from backdecon._core.fractions import normalised
from backdecon._core.kernels import kernel
from backdecon._core.types import Floats
from backdecon._solvers.least_squares import DEPENDENT

from .contract import Fit, Method, Problem

_DROPPED = -1.0


def lsfit(signature: Floats, bulk: Floats) -> Floats:
    """Return fractions, samples x types. This is not NNLS: an eliminated type never returns."""
    k = signature.shape[1]
    # The triangular factor of the normal equations, followed by each sample's right-hand side.
    factor = np.hstack([signature.T @ signature, signature.T @ bulk], dtype=float)
    least = DEPENDENT * factor.diagonal()
    for j in range(k):
        factor[j, j:] -= factor[:j, j] @ factor[:j, j:]
        # As in R's regressions, a type that depends on earlier ones gets zero. Its row stays empty.
        factor[j] *= factor[j, j] ** -0.5 if factor[j, j] > least[j] else 0
    coefficients = factor[:, k:].T.copy()
    _eliminate(factor[:, : k + 1].copy(), least, coefficients)
    return normalised(coefficients, axis=1)


@kernel(error_model="numpy")
def _eliminate(whole: Floats, least: Floats, solutions: Floats) -> None:
    """Replace each right-hand side by its coefficients. Dropping a type updates a copy of the factor."""
    k = len(whole)
    for sample in range(len(solutions)):
        x, factor = solutions[sample], whole.copy()
        for j in range(k):
            factor[j, k] = x[j]
        while True:
            worst, lowest = -1, 0.0
            for j in range(k - 1, -1, -1):
                rest = factor[j, k]
                for m in range(j + 1, k):
                    rest -= factor[j, m] * x[m]
                x[j] = rest / factor[j, j] if factor[j, j] > 0 else 0.0
                if x[j] < lowest:
                    worst, lowest = j, x[j]
            if worst < 0:
                break
            factor[worst, worst] = _DROPPED
            # Givens rotations hand the dropped row over to the later types.
            for j in range(worst + 1, k):
                length = np.hypot(factor[j, j], factor[worst, j])
                if factor[j, j] != _DROPPED and length * length > least[j]:
                    cos, sin = factor[j, j] / length, factor[worst, j] / length
                    for m in range(j, k + 1):
                        own, dropped = factor[j, m], factor[worst, m]
                        factor[j, m], factor[worst, m] = cos * own + sin * dropped, cos * dropped - sin * own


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
