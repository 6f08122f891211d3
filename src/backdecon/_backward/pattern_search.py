"""Propose cell types, as patterns of up, neutral and down, from unlabelled cells.

Each cell is reduced to one score per gene group. The scores are fitted by a Gaussian mixture in which the types share
at most three levels per group. Its criterion, BIC less the entropy of the assignments, rewards only types that stand
apart, so it prefers few types and few levels.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import entr, logsumexp

from backdecon._core.types import Floats, Ints

MAX_TYPES = 10
MAX_CELLS = 3000
N_STARTS = 3
MAX_ROUNDS = 30
MIN_SHARE = 0.01
LEVEL_GAP = 1.0
"""Types whose means lie closer than so many standard deviations of their cells are on one level."""


class Pattern(NamedTuple):
    """A proposal."""

    criterion: float
    levels: Ints
    """Groups x types."""


def propose_patterns(scores: Floats, n_patterns: int, rng: np.random.Generator) -> list[Pattern]:
    """Return the best distinct patterns of two or more types, given cells x groups of mean relative expression."""
    from sklearn.cluster import KMeans

    # The root evens out counting noise between high and low cells.
    scores = np.sqrt(rng.permutation(scores)[:MAX_CELLS])
    scores = (scores - scores.mean(axis=0)) / np.maximum(scores.std(axis=0), 1e-9)
    most = min(MAX_TYPES, 3 ** scores.shape[1], len(np.unique(scores, axis=0)) // 5)
    patterns = []
    for n_types in range(2, most + 1):
        for seed in rng.integers(2**31, size=N_STARTS):
            clusters = KMeans(n_types, n_init=1, random_state=seed).fit_predict(scores)
            patterns.append(_fit(scores, np.eye(n_types)[clusters]))
    distinct: dict[bytes, Pattern] = {}
    for pattern in sorted(patterns, key=lambda pattern: -pattern.criterion):
        if pattern.levels.shape[1] > 1:
            distinct.setdefault(pattern.levels.tobytes(), pattern)
    return list(distinct.values())[:n_patterns]


def _fit(scores: Floats, posterior: Floats) -> Pattern:
    """Run EM, merging types as soon as their patterns are equal."""
    n_cells, previous = len(scores), -np.inf
    for _ in range(MAX_ROUNDS):
        posterior = posterior[:, posterior.mean(axis=0) >= MIN_SHARE]
        levels = np.array([_quantise(group, posterior) for group in scores.T])
        levels, merged = np.unique(-levels, axis=1, return_inverse=True)
        levels, posterior = -levels, posterior @ np.eye(levels.shape[1])[merged.ravel()]

        log_joint = np.log(posterior.mean(axis=0)) + sum(
            _log_density(group, posterior, own) for group, own in zip(scores.T, levels, strict=True)
        )
        per_cell = logsumexp(log_joint, axis=1, keepdims=True)
        posterior = np.exp(log_joint - per_cell)
        if abs(per_cell.mean() - previous) < 1e-3:
            break
        previous = per_cell.mean()
    n_levels = np.array([len(set(own)) for own in levels])
    # A type costs its share and the naming of its pattern; a level costs its mean and variance.
    cost = (levels.shape[1] + 2 * n_levels.sum()) / 2 * np.log(n_cells) + levels.shape[1] * np.log(n_levels).sum()
    return Pattern(float(per_cell.sum() - entr(posterior).sum() - cost), levels)


def _quantise(score: Floats, posterior: Floats) -> Ints:
    """Cut the types, in the order of their means, into as many as three levels that stand apart."""
    sizes = posterior.sum(axis=0)
    means = score @ posterior / sizes
    noise = np.sqrt(np.sum(posterior * (score[:, None] - means) ** 2) / sizes.sum())
    places = means.argsort().argsort()
    for names in ([-1, 0, 1], [-1, 1]):
        cuts = np.array(list(combinations(range(1, len(means)), len(names) - 1))).reshape(-1, len(names) - 1)
        if len(cuts):
            levels = (places >= cuts[:, :, None]).sum(axis=1)
            weights = (levels[:, :, None] == np.arange(len(names))) * sizes[:, None]
            centres = means @ weights / weights.sum(axis=1)
            best = (weights.sum(axis=1) * centres**2).sum(axis=1).argmax()
            if np.diff(centres[best]).min() > LEVEL_GAP * noise:
                return np.array(names)[levels[best]]
    return np.zeros(len(means), int)


def _log_density(score: Floats, posterior: Floats, levels: Ints) -> Floats:
    """Return cells x types, with one normal distribution for each level."""
    weights = posterior @ (levels[:, None] == levels)
    squares = (score[:, None] - score @ weights / weights.sum(axis=0)) ** 2
    variances = np.maximum((weights * squares).sum(axis=0) / weights.sum(axis=0), 0.01)
    return -0.5 * (squares / variances + np.log(variances))
