"""Many small unconstrained least-squares problems, some of which may be singular."""

import numpy as np

from backdecon._core.types import Bools, Floats

# A column with less than this share of its squared length outside the span of the earlier ones depends on them.
_DEPENDENT = 1e-12


def least_squares(gram: Floats, rhs: Floats) -> tuple[Floats, Bools]:
    """Solve the normal equations (N, K, K) and (N, K), and say which problems have full rank.

    As in R's regressions, a column that is zero or depends on earlier ones gets the coefficient zero.
    LAPACK's batched solvers would raise for the whole batch instead.
    """
    k = rhs.shape[1]
    # With the problems along the last axis, each step of the Cholesky factorisation is one vector operation.
    # The right-hand side rides along as an extra row, which does the forward substitution.
    factor = np.empty((k + 1, k, len(rhs)))
    factor[:k], factor[k] = gram.transpose(1, 2, 0), rhs.T
    inverse_diagonal = np.zeros((k, len(rhs)))
    for j in range(k):
        column = factor[j:, j] - np.einsum("imn,mn->in", factor[j:, :j], factor[j, :j])
        independent = column[0] > _DEPENDENT * factor[j, j]
        inverse_diagonal[j] = independent / np.sqrt(np.where(independent, column[0], 1))
        factor[j:, j] = column * inverse_diagonal[j]
    x = factor[k]
    for j in reversed(range(k)):
        x[j] *= inverse_diagonal[j]
        x[:j] -= factor[j, :j] * x[j]
    return x.T.copy(), inverse_diagonal.min(axis=0) > 0
