"""lsfit: ordinary least squares, from which types with negative coefficients are eliminated one at a time."""

from typing import cast

import numpy as np

from backdecon._core.fractions import normalised
from backdecon._core.kernels import kernel
from backdecon._core.types import Floats
from backdecon._solvers.least_squares import DEPENDENT

from .contract import Fit, Method, Problem


def lsfit(signature: Floats, bulk: Floats) -> Floats:
    """Return fractions, samples x types. This is not NNLS: an eliminated type never returns."""
    return normalised(_eliminate(np.hstack([signature.T @ signature, signature.T @ bulk], dtype=float)), axis=1)


@kernel(error_model="numpy")
def _eliminate(equations: Floats) -> Floats:
    """Solve normal equations, types x (types + samples). Dropping a type updates their triangular factor."""
    k = len(equations)
    least, whole = np.empty(k), equations.copy()
    for j in range(k):
        least[j] = DEPENDENT * equations[j, j]
        # As in R's regressions, a type that depends on earlier ones gets zero. Its row of the factor stays empty.
        whole[j] *= 1 / np.sqrt(whole[j, j]) if whole[j, j] > least[j] else 0.0
        for i in range(j + 1, k):
            for m in range(i, whole.shape[1]):
                whole[i, m] -= whole[j, i] * whole[j, m]

    coefficients = np.zeros((whole.shape[1] - k, k))
    for sample, x in enumerate(coefficients):
        factor, kept = whole[:, : k + 1].copy(), np.ones(k, np.bool_)
        for j in range(k):
            factor[j, k] = whole[j, k + sample]
        while True:
            for j in range(k - 1, -1, -1):
                rest = factor[j, k]
                for m in range(j + 1, k):
                    rest -= factor[j, m] * x[m]
                x[j] = rest / factor[j, j] if kept[j] and factor[j, j] > 0 else 0.0
            worst = x.argmin()
            if not x[worst] < 0:
                break
            kept[worst] = False
            # Givens rotations hand the dropped row over to the later types.
            for j in range(worst + 1, k):
                length = np.hypot(factor[j, j], factor[worst, j])
                if kept[j] and length**2 > least[j]:
                    cos, sin = factor[j, j] / length, factor[worst, j] / length
                    for m in range(j, k + 1):
                        own, dropped = factor[j, m], factor[worst, m]
                        factor[j, m], factor[worst, m] = cos * own + sin * dropped, cos * dropped - sin * own
    return coefficients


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
