"""The share of each sample's RNA that comes from no type of the reference.

A missing type shows in two ways: its own genes exceed the mixture, and it dilutes the markers of all known types.
The first is precise but tells only of a part of its RNA. The second has the right scale but is noisy, and a difference
between platforms shifts it. So the surplus gives patterns over samples, and the dilution along each gives its scale.
"""

import numpy as np

from backdecon._core.types import MILLION, Floats, Ints
from backdecon._methods.robust.profiles import Profiles
from backdecon._methods.robust.regression import Samples
from backdecon._solvers.batches import map_batches

from .residuals import SAMPLES_PER_BATCH, UNEXPLAINED_SCORE, correlation, residuals

_CANDIDATES = 300
_PATTERN_GENES = 30
_FOLLOWS = 0.7
_MOST_SPECIFIC = 50
_MOST_PATTERNS = 3
_SAMPLES_PER_PATTERN = 6
_LEAST_T = 3


def unexplained_share(profiles: Profiles, samples: Samples, fractions: Floats, markers: Ints) -> Floats:
    """Estimate it from the RNA fractions of the known types. Where the cohort shows no pattern it is a lower bound."""
    n_samples = len(fractions)

    def screen(batch: slice) -> tuple[Floats, Floats, Floats]:
        part = samples.take(batch)
        level, expected, _, score = residuals(profiles, part, fractions[batch])
        surplus = (part.values - expected).sum(axis=0, where=score > UNEXPLAINED_SCORE) / MILLION
        return surplus, level, (np.maximum(score - UNEXPLAINED_SCORE, 0) ** 2).sum(axis=1)

    surpluses, levels, evidence = zip(*map_batches(screen, n_samples, SAMPLES_PER_BATCH, "Unexplained"), strict=True)
    height = np.sum(evidence, axis=0) ** 0.25  # the root keeps one extreme gene from setting the pattern
    candidates = np.argsort(-height)[: min(_CANDIDATES, np.count_nonzero(height))]
    if n_samples < _SAMPLES_PER_PATTERN or len(candidates) < 3:
        return np.concatenate(surpluses)

    expected = profiles.mean[candidates] @ fractions.T * np.concatenate(levels)
    surplus = np.maximum(samples.values[candidates] - expected, 0).T
    basis = _composition_basis(fractions)
    patterns = np.empty((n_samples, 0))
    for _ in range(min(_MOST_PATTERNS, n_samples // _SAMPLES_PER_PATTERN)):
        pattern = _pattern(surplus, height[candidates], np.column_stack([basis, patterns]))
        patterns = np.column_stack([patterns, pattern])
    known = _marker_level(profiles.mean[markers], samples.select(markers), fractions)
    shares = _dilution(known, patterns, basis)
    # The leading pattern's own genes are a part of its RNA even where it dilutes too little to be seen.
    follows = correlation(surplus, patterns[:, :1]) > _FOLLOWS
    shares[0] = max(shares[0], surplus[:, follows].mean(axis=0).sum() / MILLION)
    return np.minimum(patterns @ shares, 1)


def _composition_basis(fractions: Floats) -> Floats:
    """Span what follows the known types. That is an error in their profiles, and no evidence of another type."""
    n_samples, n_types = fractions.shape
    directions = np.linalg.svd(fractions - fractions.mean(axis=0), full_matrices=False)[0]
    return np.column_stack([np.ones(n_samples), directions[:, : min(n_types - 1, n_samples // 3)]])


def _beyond(values: Floats, basis: Floats) -> Floats:
    return values - basis @ np.linalg.lstsq(basis, values)[0]


def _pattern(surplus: Floats, height: Floats, basis: Floats) -> Floats:
    """Average, to a mean of one, the surplus (samples x genes) of the genes that rise and fall together."""
    relative = surplus / surplus.mean(axis=0)
    standardised = _beyond(relative, basis) / (np.linalg.norm(relative - 1, axis=0) + 1e-9)
    loadings = np.linalg.svd(standardised * height, full_matrices=False)[2][0]
    loadings *= np.copysign(1, loadings.sum())
    genes = np.argsort(-loadings)[:_PATTERN_GENES]
    return np.average(relative[:, genes], axis=1, weights=np.maximum(loadings[genes], 0) ** 2)


def _marker_level(profiles: Floats, samples: Samples, fractions: Floats) -> Floats:
    """Return, up to one factor, how much of each sample the known types make up."""
    mixture, owner = profiles @ fractions.T, profiles.argmax(axis=1)
    highest, share = profiles.max(axis=1, keepdims=True), fractions.T[owner]
    # A gene that most types lack is likely to be lacking from the missing one too.
    specificity = np.minimum(highest / np.quantile(profiles, 0.5, axis=1, method="lower")[:, None], _MOST_SPECIFIC)
    weights = (specificity * highest * share / mixture) ** 2
    weights *= share / (np.eye(profiles.shape[1])[owner].T @ weights)[owner]
    log_ratio = samples.residual(mixture)
    level = np.average(log_ratio, axis=0, weights=weights)
    for _ in range(3):
        platform = np.average(log_ratio - level, axis=1, weights=weights)
        level = np.average(log_ratio - platform[:, None], axis=0, weights=weights)
    return np.exp(level)


def _dilution(known: Floats, patterns: Floats, basis: Floats) -> Floats:
    """Fit ``known = c * (1 - patterns @ shares)``, with the patterns whose slope is clearly above zero."""
    causes, effect = _beyond(patterns, basis), -_beyond(known, basis)
    kept, slopes = np.arange(patterns.shape[1]), np.zeros(patterns.shape[1])
    while len(kept):
        inverse = np.linalg.inv(causes[:, kept].T @ causes[:, kept] + 1e-9 * np.eye(len(kept)))
        fitted = inverse @ causes[:, kept].T @ effect
        variance = ((effect - causes[:, kept] @ fitted) ** 2).sum() / (len(known) - basis.shape[1] - len(kept))
        t = fitted / np.sqrt((variance + 1e-12) * inverse.diagonal())
        if t.min() > _LEAST_T:
            slopes[kept] = fitted
            break
        kept = np.delete(kept, t.argmin())
    return slopes / (known.mean() + slopes.sum())
