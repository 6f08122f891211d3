"""The explanations of a gene's change, and how probable each is: in one type, in two or all alike, or in several."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from backdecon._core.types import Bools, Floats, Ints

from .mixture import CohortMixture
from .regression import CHANGE_SD, GeneFit, fit_genes, shares_of_gene

_OCTAVES = np.arange(-2, 3.1, 0.5)
_SIZES = np.log(2) * np.concatenate([-(2**_OCTAVES), 2**_OCTAVES])
"""The prior on a change is a mixture of narrow normals about these, from 1.2-fold to 256-fold."""
_SIZE_VARIANCE = (0.25 * _SIZES) ** 2
_USUAL_SIZES = softmax(-(np.tile(_OCTAVES, 2) ** 2) / 2)
_USUAL_SIZES_WEIGHT = 40
"""In genes, as is the next."""
_EXPLANATION_WEIGHT = 0.1
_DOUBT = 0.05
_ROUNDS = 100
_MOST_PAIRS = 10
PAIR_SHARE = 0.1
"""A type shows that it changes along with another only in the genes of which it supplies this much."""
_LEAST_SHARE = 1e-3
_LEAST_BACKGROUND_SHARE = 0.25
"""The background's levels are so free that it could imitate any type, so it answers only for its own genes."""


def explained_by(mixture: CohortMixture) -> Bools:
    """Return explanations x the types that change alike: each alone, the pairs that share most genes, and last all."""
    n_types = mixture.level.shape[1]
    shares = shares_of_gene(mixture.level, mixture.amounts.mean(axis=0, keepdims=True))[0][:, :-1, 0]
    is_seen, (first, second) = (shares > PAIR_SHARE).astype(np.float32), np.triu_indices(n_types - 1, 1)
    pairs = np.argsort(-(is_seen.T @ is_seen)[first, second], kind="stable")[: _MOST_PAIRS * (n_types > 3)]
    alone = np.eye(n_types, dtype=bool)
    return np.vstack([alone, alone[first[pairs]] | alone[second[pairs]], np.ones(n_types, bool)])


class Explanations(NamedTuple):
    """Fits under a broad prior. The last axis follows the rows of `explained_by`."""

    evidence: Floats
    """Log Bayes factors against no change."""
    change: Floats
    variance: Floats
    several_evidence: Floats
    """For a separate change in every type."""
    several_change: Floats
    several_variance: Floats
    share: Floats
    """Genes x types: the type's mean share of the gene's RNA."""

    @classmethod
    def fit(cls, mixture: CohortMixture, members: Bools) -> Self:
        """Fit each explanation to each gene."""
        n_genes, n_types = mixture.level.shape
        each, everything = [slice(k, k + 1) for k in range(n_types)], slice(None)

        def fitted(rows: Ints | slice, changing: Sequence[slice | Ints], start: Floats) -> GeneFit:
            return fit_genes(mixture.genes[rows], mixture.amounts, mixture.design, changing, start[rows])

        unchanged = fitted(everything, [], mixture.level)
        alike = fitted(everything, [everything], unchanged.level)
        several = fitted(everything, each, alike.level)
        share = shares_of_gene(alike.level, mixture.amounts)[0].mean(axis=2)
        evidence, change = np.zeros((2, n_genes, len(members)))
        variance = np.full_like(change, CHANGE_SD**2)
        for j, types in enumerate(map(np.flatnonzero, members)):
            if len(types) == 2 < n_types:
                # Where one of the two supplies next to nothing, the pair is the other alone.
                for values in (evidence, change, variance):
                    values[:, j] = values[np.arange(n_genes), types[share[:, types].argmax(axis=1)]]
            least = PAIR_SHARE if len(types) > 1 else _LEAST_SHARE if j < n_types - 1 else _LEAST_BACKGROUND_SHARE
            is_all = len(types) == n_types
            rows = everything if is_all else np.flatnonzero(share[:, types].min(axis=1) > least)
            own = alike if is_all else fitted(rows, [types], alike.level)
            evidence[rows, j] = own.evidence - unchanged.evidence[rows]
            change[rows, j], variance[rows, j] = own.change[:, 0], own.variance[:, -1]
        separate = several.evidence - unchanged.evidence, several.change, several.variance[:, n_types:]
        return cls(evidence, change, variance, *separate, share)


class Attribution(NamedTuple):
    """The explanations' probabilities under a prior that was learnt from all genes, and the change under each."""

    unchanged: Floats
    several: Floats
    alike: Floats
    """Genes x the rows of `explained_by`, as are the rest."""
    change: Floats
    variance: Floats

    @classmethod
    def learn(cls, fits: Explanations, z: Floats) -> Self:
        """Weigh the explanations. `z` holds each gene's statistics from the screen."""
        logs, means, variances = _by_size(fits)
        top = np.maximum(logs.max(axis=(1, 2)), fits.several_evidence)
        # No Bayes factor can exceed exp(z²/2). One that does rests on outliers, or on too much faith in the reference.
        unchanged = np.maximum(top - (z**2).max(axis=1) / 2, 0)
        top = np.maximum(top, 0)
        likelihood = np.exp(logs - top[:, None, None]).astype(np.float32)
        # Subnormal numbers would slow every round.
        likelihood[likelihood < 1e-20] = 0
        others = np.exp(np.column_stack([unchanged, fits.several_evidence]) - top[:, None])
        prior, other_prior = _learn_prior(likelihood, others)

        weights = np.column_stack([others * other_prior, np.einsum("gks,ks->gk", likelihood, prior)])
        weights /= weights.sum(axis=1, keepdims=True)
        sizes = softmax(logs + np.log(prior), axis=2)
        change = (sizes * means).sum(axis=2)
        variance = (sizes * (variances + (means - change[:, :, None]) ** 2)).sum(axis=2)
        return cls(weights[:, 0], weights[:, 1], weights[:, 2:], change, variance)


def _by_size(fits: Explanations) -> tuple[Floats, Floats, Floats]:
    """Exchange the broad prior for each size's. Return evidence, change and variance, with an axis of sizes."""
    information = np.maximum(1 / fits.variance - CHANGE_SD**-2, 0)
    variance = 1 / (information[:, :, None] + 1 / _SIZE_VARIANCE)
    change = variance * ((fits.change / fits.variance)[:, :, None] + _SIZES / _SIZE_VARIANCE)
    broad = fits.change**2 / fits.variance + np.log(fits.variance / CHANGE_SD**2)
    narrow = change**2 / variance - _SIZES**2 / _SIZE_VARIANCE + np.log(variance / _SIZE_VARIANCE)
    return (fits.evidence - broad / 2)[:, :, None] + narrow / 2, change, variance


def _learn_prior(likelihood: Floats, others: Floats) -> tuple[Floats, Floats]:
    """Learn by EM the weights of explanations x sizes, and those of no change and of several.

    Rises and falls are equally likely. A change in all types has sizes of its own, and the others share theirs.
    """
    n_genes, n_explanations, _ = likelihood.shape
    flat = likelihood.reshape(n_genes, -1)
    prior, other_prior = np.tile(0.05 / n_explanations * _USUAL_SIZES, (n_explanations, 1)), np.array([0.94, 0.01])
    for _ in range(_ROUNDS):
        inverse = 1 / (flat @ prior.ravel().astype(np.float32) + others @ other_prior)
        counts = prior * (inverse.astype(np.float32) @ flat).reshape(prior.shape)
        # Small changes look like none, and the doubt goes to none.
        other_prior = other_prior * (inverse @ others) + [_DOUBT * n_genes, _EXPLANATION_WEIGHT]
        sizes = np.vstack([np.tile(counts[:-1].sum(axis=0), (n_explanations - 1, 1)), counts[-1]])
        sizes += np.roll(sizes, len(_OCTAVES), axis=1) + _USUAL_SIZES_WEIGHT * _USUAL_SIZES
        prior = (counts.sum(axis=1, keepdims=True) + _EXPLANATION_WEIGHT) * sizes / sizes.sum(axis=1, keepdims=True)
        total = prior.sum() + other_prior.sum()
        prior, other_prior = prior / total, other_prior / total
    return prior, other_prior
