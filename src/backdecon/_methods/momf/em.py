"""MOMF's default solver, which maximises the model's posterior by accelerated EM."""

from typing import NamedTuple

import numpy as np

from backdecon._core.fractions import normalised
from backdecon._core.messages import progress, warn
from backdecon._core.types import MILLION, Floats
from backdecon._matrix.bulk import Matrix

from .bulk import BulkModel
from .prior import Prior

TOLERANCE = 1e-3
WINDOW = 10
"""The fit has converged once no fraction has moved by `TOLERANCE` over so many rounds."""
_ROUNDS_PER_CURVATURE = 8


class State(NamedTuple):
    """A point of the search."""

    profiles: Floats
    fractions: Floats
    objective: float
    proposal: Floats
    """The profiles that one EM step from here gives."""


class Solution(NamedTuple):
    """The posterior's mode."""

    profiles: Floats
    """Genes x types, with the totals of the panel."""
    fractions: Floats
    """Types x samples."""
    objective: Floats
    """The log-posterior by round, up to a constant."""
    weights: Floats
    """The number of Poisson reads that each sample was worth."""


def solve_em(bulk: Matrix, prior: Prior, max_rounds: int) -> Solution:
    """Fit profiles and fractions to a bulk of samples x genes. Each gene occurs in some type."""
    model, fractions = BulkModel.estimate(bulk, prior.panel, prior.variance)

    def evaluate(profiles: Floats, fractions: Floats) -> State:
        expected, exposure, log_likelihood = model.statistics(profiles, fractions)
        return State(profiles, fractions, log_likelihood + prior.log_density(profiles), prior.mode(expected, exposure))

    state = evaluate(prior.panel, fractions)
    objective, recent = [state.objective], [normalised(fractions, axis=0)]
    previous, streak = state.proposal, 0
    # Most fits end long before the limit, so the bar counts rounds and promises no end.
    for _ in progress(iter(range(max_rounds)), "MOMF"):
        # Profiles and fractions can trade against each other along a flat ridge, which plain EM takes thousands of
        # rounds to follow. So try Nesterov's leap first, and fall back on the plain step if that goes downhill.
        leap = state.proposal * np.clip(state.proposal / previous, 0.5, 2, dtype=np.float32) ** (streak / (streak + 3))
        if streak % _ROUNDS_PER_CURVATURE == 0:
            curvature = model.curvature(leap, state.fractions)
        previous, streak = state.proposal, streak + 1
        trial = evaluate(leap, model.scoring_step(leap, state.fractions, curvature))
        if not trial.objective > state.objective:
            trial, streak = evaluate(previous, model.em_step(previous, state.fractions)), 0
        if not trial.objective > state.objective:
            break
        state = trial
        objective.append(state.objective)
        recent = [*recent[-WINDOW:], normalised(state.fractions, axis=0)]
        if len(recent) > WINDOW and np.ptp(recent, axis=0).max() < TOLERANCE:
            break
    else:
        warn(
            f"MOMF's fractions were still moving after {max_rounds:,} rounds. Raise `rounds=`, or merge similar types."
        )

    scale = state.profiles.sum(axis=0) / prior.panel.sum(axis=0)
    return Solution(
        state.profiles / scale, state.fractions * scale[:, None], np.array(objective), model.weights * MILLION
    )
