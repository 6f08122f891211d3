"""Mixtures of fixed profiles under Poisson noise."""

from typing import Any

import numpy as np

from backdecon._core.kernels import kernel
from backdecon._core.messages import warn
from backdecon._core.types import Floats

from .gram import WeightedGram
from .nnls import factor_row, solve_free

_MAX_STEPS = 500
_MAX_HALVINGS = 40
_ROUGH_STEPS = 10
"""For so many steps the curvature is in single precision, and is kept until a share has changed by `_STALE`."""
_STALE = 0.3


class PoissonMixture:
    """Finds each sample's reads by profile, at the fixed point of EM with one pseudo-read each.

    `profiles` is genes x profiles, positive, with columns that sum to one. The answer x maximises
    ``Σ counts log(profiles x) + Σ log x - Σ x``. The pseudo-reads stand in for the posterior mean under a flat
    Dirichlet prior: they keep x positive, and unique even if profiles repeat.

    EM needs thousands of rounds for similar profiles. Here each step goes to the best point of a quadratic model of
    the likelihood plus the exact prior, until a step promises less than `tolerance` in log-likelihood.
    """

    def __init__(self, profiles: Floats, tolerance: float) -> None:
        self._profiles, self._tolerance = profiles, tolerance
        self._rough_gram = WeightedGram(profiles, np.float32)

    def __call__(self, counts: Floats, start: Floats | None = None) -> Floats:
        """Return samples x profiles for counts, samples x genes, from a positive `start` if one is known."""
        profiles, n, k = self._profiles, len(counts), self._profiles.shape[1]
        fitted, ratio = np.empty((2, *counts.shape))

        def slope_at(x: Floats) -> Floats:
            np.divide(counts, np.matmul(x, profiles.T, out=fitted[: len(x)]), out=ratio[: len(x)])
            return ratio[: len(x)] @ profiles - 1

        if start is None:
            # Far from the answer, the expected curvature is the better guide. At equal shares it is shared.
            x = np.ones((n, k)) + counts.sum(axis=1, keepdims=True) / k
            curvature = self._rough_gram(1 / profiles.sum(axis=1, keepdims=True)) / x[:, :1, None]
        else:
            x, curvature = start, np.empty((n, k, k))
        slope, drift = slope_at(x), np.full(n, np.inf)
        reads, active = np.empty((n, k)), np.arange(n)
        for step in range(_MAX_STEPS):
            stale = np.flatnonzero((drift > _STALE) | (step >= _ROUGH_STEPS))
            if len(stale) and (step > 0 or start is not None):
                gram = self._rough_gram if step < _ROUGH_STEPS else WeightedGram(profiles)
                rows = slice(len(x)) if len(stale) == len(x) else stale
                curvature[rows], drift[rows] = gram((ratio[rows] / fitted[rows]).T), 0
            # The ridge outweighs the rounding errors of single precision.
            reads[active] = target = _model_optima(curvature, slope, x, 1e-6 if step < _ROUGH_STEPS else 0.0)
            move = target - x
            gain = np.vecdot(slope + 1 / x, move)
            if not (going := np.abs(gain) > self._tolerance).any():
                break
            if not going.all():
                active, counts, curvature, drift = active[going], counts[going], curvature[going], drift[going]
                x, move, gain = x[going], move[going], gain[going]
            for _ in range(_MAX_HALVINGS):
                slope = slope_at(x + move)
                # A step is too long if it ends on a steeper way down than it began on up.
                if not (too_long := (np.vecdot(slope + 1 / (x + move), move) < -gain) & (gain > 0.01)).any():
                    break
                move[too_long] /= 2
                gain[too_long] /= 2
            x, drift = x + move, drift + np.abs(move / x).max(axis=1)
        else:
            warn(f"The Poisson fit of {len(active)} samples had not converged after {_MAX_STEPS} steps.")
        return reads


@kernel(error_model="numpy")
def _model_optima(curvatures: Floats, slopes: Floats, starts: Floats, ridge: float) -> Floats:
    """Maximise ``slope·d - d·curvature·d / 2 + Σ log(start + d)`` by Newton's method, and return ``start + d``."""
    k = slopes.shape[1]
    optima, factor, work, columns = starts.copy(), np.empty((k, k)), np.empty((2, k)), np.arange(k)
    gradient, direction = np.empty(k), work[0]
    no_anchor: Any = np.int64(-1)  # For a literal, numba would compile the callee a second time.
    for problem in range(len(optima)):
        curvature, x, slope = curvatures[problem], optima[problem], slopes[problem].copy()
        matrix = curvature.copy()
        for _ in range(100):
            for j in range(k):
                # The primal-dual form of the prior's curvature lets a vanishing profile reach its level in one step.
                matrix[j, j] = (1 + ridge) * curvature[j, j] + max(-slope[j], 1 / x[j]) / x[j]
                gradient[j] = slope[j] + 1 / x[j]
                factor_row(matrix, columns, j, factor)
            solve_free(factor, gradient, columns, k, no_anchor, work)
            gain, fall = 0.0, 0.99
            for j in range(k):
                gain, fall = gain + gradient[j] * direction[j], max(fall, -direction[j] / x[j])
            for j in range(k):
                move = 0.99 / fall * direction[j]
                x[j] += move
                slope[j] -= ridge * curvature[j, j] * move
                for i in range(k):
                    slope[i] -= curvature[j, i] * move
            if not gain > 0.01:
                break
    return optima
