"""How well fractions predict marker genes that they were not fitted to: their level, and their rise and fall."""

from typing import NamedTuple

import numpy as np

from backdecon._core.types import Bools, Floats, Ints

from .marker_panel import MarkerPanel, log_residuals

N_FOLDS = 2
"""Each gene is held out once, and a method runs three times in all. More folds would cost more than they tell."""
N_GROUPS = 10
"""Genes, and then samples, are played down in so many groups to find the uncertainty of an error."""
PLAYED_DOWN = 0.5
"""The weight that such a group loses. Without one of three samples, any correlation would be perfect."""
LEAST_ERROR = 0.005
"""Added to each error, so that data without noise do not make much of nothing."""


class MarkerTest(NamedTuple):
    """One reference's markers, as the bulk has them."""

    panel: MarkerPanel
    folds: Ints
    """The fold in which each gene is held out."""
    bulk: Floats
    """The panel's genes x samples, per million."""
    read: Floats
    """What one read amounts to in each sample."""


def deal_folds(signature: Floats, is_scored: Bools, is_marker: Bools, folds: Ints) -> Ints:
    """Give a fold to each gene that has -1 in `folds`, so that every type keeps half of its good markers in each."""
    ordered = np.sort(signature, axis=1)
    contrast = ordered[:, -1] / (ordered[:, -2] + ordered[:, -1].mean() / 10)
    order = np.lexsort((-contrast, ~is_scored, ~is_marker, signature.argmax(axis=1)))
    order, folds = order[folds[order] < 0], folds.copy()
    folds[order] = np.arange(len(order)) % N_FOLDS
    return folds


def prediction_errors(test: MarkerTest, fractions: Floats) -> Floats:
    """Score RNA fractions, folds x samples x types, each on the genes that its fold left out.

    The error of level is the markers' mean absolute log ratio to their prediction. That of tracking is one less the
    agreement, over the samples, of a type's markers with their prediction: their correlation, lowered as far as the
    predicted changes are too small or too large (Lin's concordance). Every type counts alike in both.

    Returns their logarithms, as 2 x replicates. The first replicate has all the data; the others each play down a group
    of genes or of samples, for `standard_error`.
    """
    panel, samples = test.panel, _replicate_weights(test.bulk.shape[1])[1:].T

    def mean(values: Floats) -> Floats:
        return np.concatenate([values.mean(axis=-1), values[..., 0, :] @ samples], axis=-1)

    def covariance(first: Floats, second: Floats) -> Floats:
        return mean(first * second) - mean(first) * mean(second)

    # The folds are scored apart. Together, what each fit copied from its own genes would explain the other's.
    errors = []
    for fold in np.unique(test.folds):
        genes = test.folds == fold
        bulk, predicted, types = test.bulk[genes], panel.profiles[genes] @ fractions[fold].T, panel.types[genes]
        level = mean(_by_type(np.abs(log_residuals(bulk, predicted, test.read)), types).mean(axis=0))
        # One read for all samples, or their depths would pass for a change that was predicted.
        seen, foreseen = (_changes(np.log(values + np.median(test.read)), types) for values in (bulk, predicted))
        spread = (covariance(seen, seen) + covariance(foreseen, foreseen)) / 2
        errors.append([level, 1 - np.mean(covariance(seen, foreseen) / (spread + 1e-9), axis=0)])
    return np.log(np.mean(errors, axis=0) + LEAST_ERROR)


def _changes(logs: Floats, types: Ints) -> Floats:
    """Return how each type's markers rise and fall, without each gene's platform factor and each sample's scale."""
    # Back on the linear scale, or a rare type's fall to zero would outweigh all real differences.
    changes = np.exp(_by_type(logs - logs.mean(axis=1, keepdims=True), types, winsorised=True))
    changes /= changes.mean(axis=-1, keepdims=True)
    return changes / changes.mean(axis=0)


def _by_type(values: Floats, types: Ints, *, winsorised: bool = False) -> Floats:
    """Average genes x samples within each type, in each replicate of the genes: types x replicates x samples."""
    means = []
    for own in np.split(values, np.flatnonzero(np.diff(types)) + 1):
        if winsorised:  # a wrong fraction moves all of a type's markers, and a few must not pass for that
            ordered, quarter = np.sort(own, axis=0), len(own) // 4
            own = np.clip(own, ordered[quarter], ordered[-1 - quarter])
        means.append(_replicate_weights(len(own)) @ own)
    return np.array(means)


def standard_error(replicates: Floats) -> Floats:
    """Return the jackknife's error, over genes and samples together, of values whose last axis is the replicates."""
    parts = np.split(replicates[..., 1:], 2, axis=-1)
    return np.sqrt((N_GROUPS - 1) * sum(part.var(axis=-1) for part in parts)) / PLAYED_DOWN


def translation(profiles: Floats, types: list[str], other_profiles: Floats, other_types: list[str]) -> Floats:
    """Express one reference's types in another's, from their profiles over the same markers: types x other types.

    A name that both have is one type, unless it is only a cluster's number. Any other becomes its closest mixture.
    """
    scale = np.maximum(profiles.max(axis=1), other_profiles.max(axis=1))[:, None]
    shares = np.zeros((len(types), len(other_types)))
    for k, name in enumerate(types):
        if name in other_types and not name.isdigit():
            shares[k, other_types.index(name)] = 1
        elif len(scale):
            from scipy.optimize import nnls

            shares[k] = nnls(other_profiles / scale, (profiles / scale)[:, k])[0]
    shares[~shares.any(axis=1)] = 1
    return shares / shares.sum(axis=1, keepdims=True)


def _replicate_weights(n: int) -> Floats:
    """Return weights, replicates x items, of the mean of all items and of the means with each group played down."""
    kept = 1 - PLAYED_DOWN * (np.arange(n) % N_GROUPS == np.arange(-1, N_GROUPS)[:, None])
    return kept / kept.sum(axis=1, keepdims=True)
