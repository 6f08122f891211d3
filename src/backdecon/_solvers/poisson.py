"""Mixtures of fixed profiles under Poisson noise."""

import numpy as np

from backdecon._core.messages import warn
from backdecon._core.types import Floats

from .gram import WeightedGram
from .least_squares import least_squares

_WARM_UP = 10
_MAX_STEPS = 500
_MAX_HALVINGS = 40
_TOLERANCE = 1e-6  # in units of log-likelihood


def poisson_mixture(profiles: Floats, counts: Floats) -> Floats:
    """Return each sample's reads by profile, samples x profiles, at the fixed point of EM with one pseudo-read each.

    `profiles` is genes x profiles, positive, with columns that sum to one; `counts` is genes x samples. The answer x
    maximises ``Σ counts log(profiles x) + Σ log x - Σ x``. The pseudo-reads stand in for the posterior mean under a
    flat Dirichlet prior: they keep x positive, and unique even if profiles repeat.

    EM needs thousands of rounds for similar profiles, so it only provides the start of Newton's method.
    """
    k = profiles.shape[1]
    x: Floats = np.ones((counts.shape[1], k))
    for _ in range(_WARM_UP):
        x = 1 + x * ((counts / (profiles @ x.T)).T @ profiles)

    gram = WeightedGram(profiles)
    active = np.arange(len(x))
    fitted: Floats = profiles @ x.T
    for _ in range(_MAX_STEPS):
        current = x[active]
        ratio = counts / fitted
        slope = ratio.T @ profiles - 1
        hessian = gram(ratio / fitted)
        # The primal-dual form of the barrier's curvature lets a vanishing profile reach its level in one step.
        hessian[:, range(k), range(k)] += np.maximum(-slope, 1 / current) / current
        gradient = slope + 1 / current
        direction, _ = least_squares(hessian, gradient)
        gain = (gradient * direction).sum(axis=1)
        x[active], fitted = _advance(profiles, counts, fitted, current, direction, gain)
        if (done := gain < _TOLERANCE).all():
            break
        if done.any():
            active, counts, fitted = active[~done], counts[:, ~done], fitted[:, ~done]
    else:
        warn(f"The Poisson fit of {len(active)} samples had not converged after {_MAX_STEPS} steps.")
    return x


def _advance(
    profiles: Floats, counts: Floats, fitted: Floats, x: Floats, direction: Floats, gain: Floats
) -> tuple[Floats, Floats]:
    """Step along `direction`, staying positive and halving the step until the objective rises. Return x and its fit."""
    length = 0.99 / np.maximum((-direction / x).max(axis=1), 0.99)
    for _ in range(_MAX_HALVINGS):
        moved = x + length[:, None] * direction
        refitted = profiles @ moved.T
        rise = np.einsum("gn,gn->n", counts, np.log(refitted / fitted)) + (np.log(moved / x) - moved + x).sum(axis=1)
        # Close to the optimum the full step is safe, and its rise is lost in rounding.
        too_long = (rise < 0.1 * length * gain) & (gain > 0.01)
        if not too_long.any():
            break
        length[too_long] /= 2
    return moved, refitted
