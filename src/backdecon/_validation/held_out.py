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
"""Added to each error, in natural logarithms, so that data without noise do not make much of nothing."""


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
    panel, samples = test.panel, _leaving_out(test.bulk.shape[1])[1:].T
    predicted = [panel.profiles @ own.T for own in fractions]

    def averaged(values: Floats) -> Floats:
        return np.concatenate([values.mean(axis=-1), values[..., 0, :] @ samples], axis=-1)

    def variance(values: Floats) -> Floats:
        values = values - values.mean(axis=0)  # what all types share is the sample's scale
        return np.maximum(averaged(values**2) - averaged(values) ** 2, 0)

    # The folds are scored apart. Together, what each fit copied from its own genes would explain the other's.
    levels, drifts, n_folds = [], np.zeros((panel.types.max() + 1, 2 * N_GROUPS + 1)), np.zeros(panel.types.max() + 1)
    for fold in np.unique(test.folds):
        genes = test.folds == fold
        residuals, types = log_residuals(test.bulk[genes], predicted[fold][genes], test.read), panel.types[genes]
        levels.append(averaged(_by_type(np.abs(residuals), types).mean(axis=0)))
        # Without its mean over the samples, a gene is free of the platform's factor.
        changes = residuals - residuals.mean(axis=1, keepdims=True)
        drifts[np.unique(types)] += variance(_by_type(changes, types, winsorised=True))
        n_folds[np.unique(types)] += 1
    drift = drifts[n_folds > 0] / n_folds[n_folds > 0, None]
    # A fit to half of the genes is noisier than the one that is reported. The mean of two fits errs less than they do
    # by a quarter of their squared difference, which is at most half of their error if they are independent.
    disagreement = variance(_by_type(np.log((predicted[0] + test.read) / (predicted[1] + test.read)), panel.types))
    tracking = np.sqrt(np.maximum(drift - disagreement / 4, drift / 2)).mean(axis=0)
    return np.log(np.array([np.mean(levels, axis=0), tracking]) + LEAST_ERROR)


def _by_type(values: Floats, types: Ints, *, winsorised: bool = False) -> Floats:
    """Average genes x samples within each type, whole and without each group of genes: types x replicates x samples."""
    means = []
    for own in np.split(values, np.flatnonzero(np.diff(types)) + 1):
        if winsorised:  # a wrong fraction moves all of a type's markers, and a few must not pass for that
            ordered, quarter = np.sort(own, axis=0), len(own) // 4
            own = np.clip(own, ordered[quarter], ordered[-1 - quarter])
        means.append(_leaving_out(len(own)) @ own)
    return np.array(means)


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
