"""MOMF's default solver, which maximises the model's posterior by accelerated EM."""

from typing import NamedTuple

import numpy as np

from backdecon._core.messages import progress, warn
from backdecon._core.types import MILLION, Floats
from backdecon._reference.reference import Reference
from backdecon._reference.sampling import CellSample
from backdecon._solvers.scaling import shares

from .bulk import BulkModel
from .cells import update_cells

TOLERANCE = 1e-3
WINDOW = 10
"""The fit has converged once no fraction has moved by `TOLERANCE` over so many rounds."""
_CELL_STEPS = 3
_FLOOR = 1e-6


class Prior(NamedTuple):
    """The truncated normal distribution of the profiles. Both are genes x types, per million."""

    panel: Floats
    variance: Floats

    @classmethod
    def of(cls, reference: Reference) -> "Prior":
        """Take the panel's standard error as σ: from counting noise, between cells or between donors, the largest."""
        one_count = MILLION / reference.totals
        panel = reference.counts * one_count
        # A gene that was never seen in a type may yet be there, at up to one count or its level in the other types.
        unseen = one_count / (1 + one_count / panel.mean(axis=1, keepdims=True))
        variance = np.maximum((panel + unseen) * one_count, reference.variance / reference.n_cells)
        if reference.donors is not None:
            variance = np.maximum(variance, reference.donors.variance_of_mean)
        return cls(panel + unseen / 20, variance)

    def log_density(self, profiles: Floats) -> float:
        """Return it up to a constant."""
        return -np.sum((profiles - self.panel) ** 2 / self.variance) / 2

    def mode(self, expected: Floats, exposure: Floats) -> Floats:
        """Maximise ``expected * log(w) - exposure * w`` plus the log-density."""
        half = (self.panel - exposure * self.variance) / 2
        return np.maximum(half + np.sqrt(half**2 + expected * self.variance), _FLOOR)


class State(NamedTuple):
    """A point of the search."""

    profiles: Floats
    fractions: Floats
    loadings: Floats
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


def solve_em(bulk: Floats, cells: CellSample, prior: Prior, max_rounds: int) -> Solution:
    """Fit profiles, fractions and the cells' loadings to a bulk of samples x genes. Each gene occurs in some type."""
    model, fractions = BulkModel.estimate(bulk, *prior)

    def evaluate(profiles: Floats, fractions: Floats, loadings: Floats) -> State:
        loadings, from_cells, of_cells = update_cells(cells.counts, profiles, loadings, _CELL_STEPS)
        from_bulk, exposure, of_bulk = model.statistics(profiles, fractions)
        proposal = prior.mode(from_cells + from_bulk, loadings.sum(axis=0, dtype=float) + exposure)
        return State(profiles, fractions, loadings, of_cells + of_bulk + prior.log_density(profiles), proposal)

    # Each cell starts as its own type, with enough of the others for multiplicative steps to act on.
    loadings = (np.eye(len(fractions))[cells.type] + 0.01) * cells.totals[:, None] / MILLION
    state = evaluate(prior.panel, fractions, loadings)
    objective, recent = [state.objective], [shares(fractions)]
    previous, streak = state.proposal, 0
    # Most fits end long before the limit, so the bar counts rounds and promises no end.
    for _ in progress(iter(range(max_rounds)), "MOMF"):
        # Profiles and fractions can trade against each other along a flat ridge, which plain EM takes thousands of
        # rounds to follow. So try Nesterov's leap first, and fall back on the plain step if that goes downhill.
        leap = state.proposal * np.clip(state.proposal / previous, 0.5, 2) ** (streak / (streak + 3))
        previous, streak = state.proposal, streak + 1
        trial = evaluate(leap, model.scoring_step(leap, state.fractions), state.loadings)
        if not trial.objective > state.objective:
            trial, streak = evaluate(previous, model.em_step(previous, state.fractions), state.loadings), 0
        if not trial.objective > state.objective:
            break
        state = trial
        objective.append(state.objective)
        recent = [*recent[-WINDOW:], shares(state.fractions)]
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
