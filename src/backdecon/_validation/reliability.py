"""Whether a type's differences between samples can be believed, judged by whether its markers tell one story."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtri

from backdecon._core.types import Floats, Ints

from .marker_panel import MarkerPanel, log_residuals

RELIABLE = 0.8
"""The least support of a reliable type. Its square is about the share of the differences that is not noise."""
MOST_SAMPLES = 500
CHANCE = 0.1
"""In a small cohort, noise alone spreads the samples more than its due. It is allowed what it reaches this often."""
FEW_MARKERS = 5
RARE = 0.02
CONFUSED = -0.6
"""The correlation of two types' errors below which what one gains is mostly what the other loses."""
STEADY = 0.1
"""The coefficient of variation below which a type hardly differs between samples."""


class _MarkerFit(NamedTuple):
    """What the markers alone say of the samples' differences."""

    fractions: Floats
    """Types x samples."""
    noise: Floats
    """Types x types: the covariance of their errors, from how far the markers contradict each other."""


def representative_samples(fractions: Floats) -> Ints:
    """Choose a bounded number of the samples that have a result, whatever their order."""
    complete = np.flatnonzero(np.isfinite(fractions).all(axis=1))
    if len(complete) <= MOST_SAMPLES:
        return complete
    return np.sort(complete[np.argsort(fractions[complete, 0])[:: -(-len(complete) // MOST_SAMPLES)]])


def judge_types(panel: MarkerPanel, bulk: Floats, read: Floats, fractions: Floats, types: list[str]) -> pd.DataFrame:
    """Judge RNA fractions, samples x types, by the bulk's values of the panel's genes. Returns a row per type."""
    n_markers = np.bincount(panel.types[panel.margins > np.log(2)], minlength=len(types))
    table = pd.DataFrame({"reliable": False, "support": np.nan, "n_markers": n_markers, "reason": ""}, types)
    if len(fractions) < 2:
        return table.assign(reason="one sample has no differences to judge")

    fit = _fit_markers(panel, bulk, read, fractions)
    freedom, variance = len(fractions) - 1, fit.fractions.var(axis=1, ddof=1)
    noise = np.diag(fit.noise) * chdtri(freedom, CHANCE) / freedom
    consistency = np.sqrt(np.clip(1 - noise / (variance + 1e-18), 0, 1))
    reported, from_markers = fractions - fractions.mean(axis=0), fit.fractions.T - fit.fractions.mean(axis=1)
    norms = np.linalg.norm(reported, axis=0) * np.linalg.norm(from_markers, axis=0)
    support = consistency * np.clip((reported * from_markers).sum(axis=0) / (norms + 1e-12), 0, 1)

    deviation = np.sqrt(np.diag(fit.noise)) + 1e-12
    confusion = fit.noise / np.outer(deviation, deviation)
    mean, has_markers = fractions.mean(axis=0), ~np.isin(range(len(types)), panel.types[np.isnan(panel.margins)])

    def reason(k: int) -> str:
        partner, is_faint = confusion[k].argmin(), has_markers[k] and n_markers[k] < FEW_MARKERS
        if support[k] >= RELIABLE:
            return "its markers rise and fall with it" if has_markers[k] else "the other types' markers bear it out"
        if is_faint and confusion[k, partner] < CONFUSED:
            return f"too like {types[partner]}"
        if is_faint:
            return "too few markers"
        if mean[k] < RARE:
            return "too rare"
        if consistency[k] >= RELIABLE:
            return "its markers agree with each other, but not with this result"
        if np.sqrt(variance[k]) < STEADY * mean[k]:
            return "hardly differs between samples"
        return "its markers disagree" if has_markers[k] else "the other types' markers disagree"

    return table.assign(reliable=support >= RELIABLE, support=support, reason=[reason(k) for k in range(len(types))])


def _fit_markers(panel: MarkerPanel, bulk: Floats, read: Floats, fractions: Floats) -> _MarkerFit:
    """Regress each gene's ratio to its own mean, from which the platform's factor cancels, on the types' shares in it.

    The noise is the sandwich estimate: what fits on random halves of the genes would show, without drawing any.
    """
    mean, predicted = fractions.mean(axis=0), panel.profiles @ fractions.T
    residuals = log_residuals(bulk, predicted, read)
    observed = np.exp(residuals) * (predicted + read)
    ratios = observed / observed.mean(axis=1, keepdims=True)
    design = panel.profiles / (panel.profiles @ mean + read.mean())[:, None]
    scatter = residuals.var(axis=1) + (read / observed).mean(axis=1) ** 2
    weighted = design.T / (scatter + np.median(scatter) + 1e-12)
    gram = weighted @ design
    solution = np.linalg.solve(gram + np.diag(1e-9 * np.diag(gram)), weighted)

    amounts = solution @ (ratios - 1)
    # A gene that decides a type alone has no residual, though it errs like any other.
    leverage = np.minimum((design * solution.T).sum(axis=1), 0.99)
    squares = (ratios - 1 - design @ amounts).var(axis=1, ddof=1) / (1 - leverage)
    # Fractions sum to one, so a rise of all types together is no change.
    to_fractions = np.eye(len(mean)) - mean[:, None]
    influence = to_fractions @ solution
    return _MarkerFit(mean[:, None] + to_fractions @ amounts, (influence * squares) @ influence.T)
