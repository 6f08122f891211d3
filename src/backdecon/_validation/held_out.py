"""How well fractions predict marker genes that they were not fitted to: their level, and their rise and fall."""

from typing import NamedTuple

import numpy as np

from backdecon._core.types import Bools, Floats, Ints

from .marker_panel import MarkerPanel, log_residuals

N_FOLDS = 2
"""Each gene is held out once, and a method runs three times in all. More folds would cost more than they tell."""
N_GROUPS = 10
"""Genes, and then samples, are left out in so many groups to find the uncertainty of an error."""
LEAST_ERROR = 0.005
"""Added to each error, in natural logarithms, so that no model gains from getting a silent type exactly right."""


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

    Returns the logarithms of the errors of level and of tracking, as 2 x replicates. The first replicate has all the
    data; the others each leave out a group of genes or of samples, for `standard_error`.
    """
    panel, n_samples = test.panel, test.bulk.shape[1]
    predicted = np.empty_like(test.bulk)
    for fold, own in enumerate(fractions):
        predicted[test.folds == fold] = panel.profiles[test.folds == fold] @ own.T
    residuals = log_residuals(test.bulk, predicted, test.read)

    # Without its mean over the samples, a gene is free of the platform's factor.
    changes, misfit = residuals - residuals.mean(axis=1, keepdims=True), np.abs(residuals)
    levels, drifts = [], []
    for own in np.split(np.arange(len(panel.types)), np.flatnonzero(np.diff(panel.types)) + 1):
        weights = _leaving_out(len(own))
        levels.append(weights @ misfit[own])
        # A wrong fraction moves all of a type's markers. Drawing them in to the middle third keeps a few from doing so.
        ordered, third = np.sort(changes[own], axis=0), len(own) // 3
        drifts.append(weights @ np.clip(changes[own], ordered[third], ordered[-1 - third]))
    level, drift = np.mean(levels, axis=0), np.array(drifts) - np.mean(drifts, axis=0)

    samples = _leaving_out(n_samples).T

    def averaged(values: Floats) -> Floats:
        return np.concatenate([values.mean(axis=-1), values[..., 0, :] @ samples[:, 1:]], axis=-1)

    spread = np.sqrt(np.maximum(averaged(drift**2) - averaged(drift) ** 2, 0))
    return np.array([np.log(averaged(level) + LEAST_ERROR), np.log(spread + LEAST_ERROR).mean(axis=0)])


def standard_error(replicates: Floats) -> Floats:
    """Return the jackknife's error, over genes and samples together, of values whose last axis is the replicates."""
    parts = np.split(replicates[..., 1:], 2, axis=-1)
    return np.sqrt((N_GROUPS - 1) * sum(part.var(axis=-1) for part in parts))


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


def _leaving_out(n: int) -> Floats:
    """Return weights, replicates x items, of the mean of all items and of the means without each group."""
    kept = (np.arange(n) % N_GROUPS != np.arange(-1, N_GROUPS)[:, None]) | (n == 1)
    return kept / kept.sum(axis=1, keepdims=True)
