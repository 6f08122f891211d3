"""The share of each sample's RNA that comes from no type of the reference.

A missing type shows in two ways: its own genes exceed the mixture, and it dilutes the markers of all known types.
The first is precise but tells only of a part of its RNA. The second has the right scale but is noisy, and a difference
between platforms shifts it. So the surplus gives the pattern over samples, and the dilution along it gives the scale.
"""

import numpy as np

from backdecon._methods.robust.profiles import Profiles
from backdecon._methods.robust.regression import Samples
from backdecon._solvers.batches import map_batches
from backdecon._types import MILLION, Floats, Ints

from .residuals import SAMPLES_PER_BATCH, UNEXPLAINED_SCORE, residuals

_CANDIDATES = 300
_PATTERN_GENES = 30
_SCREENED_SAMPLES = 250
_MOST_SPECIFIC = 50
_LEAST_SAMPLES = 5


def unexplained_share(profiles: Profiles, samples: Samples, fractions: Floats, markers: Ints) -> Floats:
    """Estimate it from the RNA fractions of the known types. Where the cohort shows no pattern it is a lower bound."""
    n_samples = len(fractions)
    screened = slice(None, None, -(-n_samples // _SCREENED_SAMPLES))
    height = np.quantile(residuals(profiles, samples.take(screened), fractions[screened]).score, 0.9, axis=1)
    candidates = np.argsort(-height)[: min(_CANDIDATES, np.count_nonzero(height > UNEXPLAINED_SCORE))]

    def measure(batch: slice) -> tuple[Floats, Floats]:
        part = samples.take(batch)
        expected, _, score = residuals(profiles, part, fractions[batch])
        surplus = np.maximum(part.values - expected, 0)
        return surplus.sum(axis=0, where=score > UNEXPLAINED_SCORE) / MILLION, surplus[candidates].T

    parts = map_batches(measure, n_samples, SAMPLES_PER_BATCH, "Unexplained content")
    lower_bound, surplus = (np.concatenate(part) for part in zip(*parts, strict=True))
    if n_samples < _LEAST_SAMPLES or len(candidates) < 3:
        return lower_bound
    basis = _composition_basis(fractions)
    pattern = _pattern(surplus, height[candidates], basis)
    known = _marker_level(profiles.mean[markers], samples.select(markers), fractions)
    return np.clip(_dilution(known, pattern, basis) * pattern, lower_bound, 1)


def _composition_basis(fractions: Floats) -> Floats:
    """Span what follows the known types. That is an error in their profiles, and no evidence of another type."""
    n_samples, n_types = fractions.shape
    directions = np.linalg.svd(fractions - fractions.mean(axis=0), full_matrices=False)[0]
    return np.linalg.qr(np.column_stack([np.ones(n_samples), directions[:, : min(n_types - 1, n_samples // 3)]]))[0]


def _beyond(values: Floats, basis: Floats) -> Floats:
    return values - basis @ (basis.T @ values)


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


def _dilution(known: Floats, pattern: Floats, basis: Floats) -> float:
    """Fit ``known = c * (1 - share * pattern)``, and shrink the share to zero as it nears two standard errors."""
    cause, effect = _beyond(pattern, basis), _beyond(known, basis)
    if cause @ cause < 1e-12 or (slope := -(cause @ effect) / (cause @ cause)) <= 0:
        return 0.0
    variance = ((effect + slope * cause) ** 2).sum() / (len(known) - basis.shape[1] - 1) / (cause @ cause)
    return float(slope / (known.mean() + slope) * max(0, 1 - 4 * variance / slope**2))
