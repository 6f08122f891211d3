"""A cohort as mixtures of the types: what all genes share, learnt before any one of them is judged."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from backdecon._core.types import MILLION, Bools, Floats, Ints
from backdecon._solvers.batches import map_batches

from .noise import Noise, scale_prior
from .regression import GeneData, Terms, fit_genes, free_residuals, shares_of_gene

REFERENCE_SD = 0.5
"""How far a type's log level of a gene lies from the reference's, beyond the reference's own sampling error."""
FOREIGN_SD = 1.5
"""The same for a malignant type, and for the cells that the reference lacks."""
PLATFORM_SD = 1.0
"""How far the bulk's platform moves a gene's log level in all types alike."""
AMOUNT_SD = 0.5
"""How far a sample's log amount of a type lies from the estimate."""
ASSUMED_DEPTH = 2e6
"""Reads per sample, for values that are not counts. It sets only the offset of the logarithm."""
_BACKGROUND = 0.03
_MOST_LACKING = 0.4
_LEAST_AMOUNT = 0.05
"""Of a type's mean fraction: an estimate of zero means few cells, and not none."""
_PLATFORM_EXCESS = 4
_ROUNDS = 2
"""More would let the amounts of a type drift towards the genes that changed in it."""
_LEARNING_GENES = (300, 1500)
_LEARNING_ENTRIES = 10**7
_MARKERS = 40
_MISSING_MARKERS = (20, 200)
"""So many are chosen, among at most so many."""
_EFFECTIVE_GENES = 1000
_BATCH_ENTRIES = 2**19


class Tissue(NamedTuple):
    """The bulk, with what the reference and a deconvolution say of it."""

    bulk: Floats
    """Genes x samples, per million."""
    depth: Floats | None
    """Each sample's reads, if the bulk is counts."""
    fractions: Floats
    """Samples x types, of RNA. What a row lacks of one belongs to cells that are not in the reference."""
    profiles: Floats
    """Genes x types, per million and positive."""
    profile_variance: Floats
    is_malignant: Bools

    @property
    def reads_per_unit(self) -> Floats:
        """The reads behind one part per million, in each sample."""
        return (np.full(self.bulk.shape[1], ASSUMED_DEPTH) if self.depth is None else self.depth) / MILLION

    @property
    def lacking(self) -> Floats:
        """Each sample's share of RNA from cells that are not in the reference."""
        return np.maximum(1 - self.fractions.sum(axis=1), 0)

    def of_samples(self, samples: Ints) -> Self:
        """Keep these samples."""
        depth = None if self.depth is None else self.depth[samples]
        return self._replace(bulk=self.bulk[:, samples], depth=depth, fractions=self.fractions[samples])

    def of_genes(self, genes: Ints) -> Self:
        """Keep these genes."""
        return self._replace(
            bulk=self.bulk[genes], profiles=self.profiles[genes], profile_variance=self.profile_variance[genes]
        )


@dataclass(frozen=True)
class CohortMixture:
    """The fit in which nothing changed. A last type, the background, stands for the cells that the reference lacks."""

    genes: GeneData
    amounts: Floats
    """Samples x types. A row's sum is the sample's size factor."""
    level: Floats
    """Genes x types."""
    noise: Noise
    design: Terms

    @classmethod
    def learn(cls, tissue: Tissue, design: Terms, *, correct_fractions: bool) -> "CohortMixture":
        """Learn the noise and the errors of the fractions from some genes, and then fit all."""
        reads_per_unit = tissue.reads_per_unit.astype(np.float32)
        logged = np.log(tissue.bulk + 0.5 / np.median(reads_per_unit), dtype=np.float32)
        given = _with_background(tissue, logged, design)
        level, level_variance = _level_prior(tissue, given.mean(axis=0))
        ones = np.ones(len(logged))
        genes = GeneData(logged, np.ones_like(logged), level, level_variance, ones, 4 * ones)
        whole = cls(genes, given, level, Noise.guess(*given.shape), design)

        part = whole[_learning_genes(whole)]._reweighted(reads_per_unit)
        # A single sample shows no noise, so it keeps the guess of what is usual.
        for _ in range(_ROUNDS if design.freedom else 0):
            part = part._refitted()
            amounts = part._corrected_amounts(given)
            # Beside cancer or much unknown RNA, rare types would follow its programmes and then claim its genes.
            if not correct_fractions or tissue.is_malignant.any() or tissue.lacking.mean() > _MOST_LACKING:
                amounts[:, :-1] = given[:, :-1] * (amounts[:, :-1].sum(axis=1) / given[:, :-1].sum(axis=1))[:, None]
            part = replace(part, amounts=amounts)
            shares, residuals, expected = part.explained(with_variable=True)
            noise = part.noise.refitted(residuals, shares, expected * reads_per_unit, part._freedom)
            part = replace(part, noise=noise)._reweighted(reads_per_unit)
        whole = replace(whole, amounts=part.amounts, noise=part.noise)
        return whole._reweighted(reads_per_unit)._refitted()._reweighted(reads_per_unit)

    def __getitem__(self, rows: slice | Ints) -> Self:
        return replace(self, genes=self.genes[rows], level=self.level[rows])

    def map_genes(self, function: Callable[["CohortMixture"], Sequence[np.ndarray]]) -> list[np.ndarray]:
        """Apply a function to batches of genes, and join each of the arrays that it returns."""
        size = max(1, _BATCH_ENTRIES // self.amounts.size)
        parts = map_batches(lambda rows: function(self[rows]), len(self.level), size, "expression")
        return [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]

    def explained(self, *, with_variable: bool = False) -> tuple[Floats, Floats, Floats]:
        """Return the types' shares of each gene, the residuals, and what composition predicts, per million."""
        shares, mixed = shares_of_gene(self.level, self.amounts)
        design = self.design.with_variable_free if with_variable else self.design
        residuals = free_residuals(self.genes.logged - mixed, self.genes.weights, design).astype(np.float32)
        return shares, residuals, np.exp(mixed + (self.genes.logged - mixed).mean(axis=1, keepdims=True))

    @property
    def _freedom(self) -> int:
        return max(self.design.with_variable_free.freedom, 1)

    def _refitted(self) -> Self:
        def fit(part: CohortMixture) -> tuple[Floats]:
            return (fit_genes(part.genes, part.amounts, part.design, [], part.level).level,)

        return replace(self, level=self.map_genes(fit)[0])

    def _reweighted(self, reads_per_unit: Floats) -> Self:
        def weigh(part: CohortMixture) -> tuple[Floats, Floats]:
            shares, residuals, expected = part.explained(with_variable=True)
            weights = 1 / part.noise.variance(shares, expected * reads_per_unit)
            return weights, (weights * residuals**2).sum(axis=1, dtype=float) / part._freedom

        weights, variances = self.map_genes(weigh)
        if not self.design.freedom:
            return replace(self, genes=replace(self.genes, weights=weights))
        scale, freedom = scale_prior(variances, self._freedom, self.genes.logged.mean(axis=1))
        genes = replace(self.genes, weights=weights, scale=scale, scale_freedom=np.full(len(scale), freedom))
        return replace(self, genes=genes)

    def _corrected_amounts(self, given: Floats) -> Floats:
        """Move each sample's amounts towards what the genes say, leaving out the genes that follow the variable.

        An error in a type's fraction shifts all genes by that type's share of them, which a change in some cannot do.
        """
        genes, (shares, residuals, _) = self.genes, self.explained()
        squares = genes.weights * residuals**2
        scale = (squares.sum(axis=1) + genes.scale * genes.scale_freedom) / (self._freedom + genes.scale_freedom)
        weights = genes.weights / (scale[:, None] + squares / 8) * min(1, _EFFECTIVE_GENES / len(scale))
        variable = free_residuals(np.broadcast_to(self.design.variable, residuals.shape), genes.weights, self.design)
        if variable.any():
            information = (genes.weights * variable**2).sum(axis=1)
            trend = (genes.weights * variable * residuals).sum(axis=1) ** 2 / information / scale
            weights /= (1 + trend / (8 * np.median(trend) + 1e-12))[:, None] ** 2
        by_sample = np.ascontiguousarray(shares.transpose(2, 1, 0))
        weighted = by_sample * weights.T[:, None].astype(np.float32)
        # The prior holds the amounts' ratios, and leaves their sum, the size factor, free.
        prior = (np.eye(given.shape[1]) - 1 / given.shape[1]) / AMOUNT_SD**2
        gradient = (weighted @ residuals.T[:, :, None])[:, :, 0] - np.log(self.amounts / given) @ prior
        step = np.linalg.solve(weighted @ by_sample.mT + prior, gradient[:, :, None])[:, :, 0]
        return self.amounts * np.clip(1 + step, 0.25, 4)


def _with_background(tissue: Tissue, logged: Floats, design: Terms) -> Floats:
    """Return the amounts, with a last type for what the reference lacks."""
    known = tissue.fractions + _LEAST_AMOUNT * tissue.fractions.mean(axis=0) + 1e-4
    if (lacking := tissue.lacking).mean() > _BACKGROUND:
        return np.column_stack([known, lacking + _LEAST_AMOUNT * lacking.mean()])
    if tissue.is_malignant.any():
        # The genes in excess are the tumours' own, and to follow them would take the subtypes for composition.
        return np.column_stack([known, np.full(len(known), _BACKGROUND / 10)])
    markers = logged[_missing_markers(logged, tissue.profiles, known, design)]
    background = np.exp(np.median(markers - markers.mean(axis=1, keepdims=True), axis=0))
    return np.column_stack([known, background * _BACKGROUND / background.mean()])


def _level_prior(tissue: Tissue, usual: Floats) -> tuple[Floats, Floats]:
    """Return the mean and variance of the types' log levels, given each gene's mean in the bulk and the usual amounts.

    What a gene has beyond a platform's effect goes mostly to the types that the reference describes worst.
    """
    is_foreign = np.append(tissue.is_malignant, True)
    prior = np.log(np.column_stack([tissue.profiles, np.median(tissue.profiles, axis=1)]))
    # A few counts leave open how low a level is, but not that it is low.
    relative = np.pad(tissue.profile_variance / tissue.profiles**2, [(0, 0), (0, 1)])
    variance = np.where(is_foreign, FOREIGN_SD, REFERENCE_SD) ** 2 + relative / (1 + 1.5 * relative)
    predicted = np.exp(prior) @ usual
    seen = np.log(tissue.bulk.mean(axis=1) + 0.1 * predicted)
    seen -= np.median(seen - np.log(predicted))
    takers = np.append(tissue.is_malignant, not tissue.is_malignant.any())
    excess = np.maximum(np.exp(seen) - _PLATFORM_EXCESS * predicted, 0)
    level = np.log(np.exp(prior) + takers * excess[:, None] / usual[takers].sum())
    # Less is left to the platform in tumours, or a cancer's own genes would go to the healthy cells that it came from.
    platform = PLATFORM_SD * (0.7 if tissue.is_malignant.any() else 1)
    for _ in range(5):
        shares, mixed = (values[..., 0] for values in shares_of_gene(level, usual[None]))
        gain = variance * shares / (platform**2 + (variance * shares**2).sum(axis=1, keepdims=True))
        level = prior + gain * (seen - mixed + (shares * (level - prior)).sum(axis=1))[:, None]
    return level, variance * (1 - is_foreign * gain * shares)


def _missing_markers(logged: Floats, profiles: Floats, known: Floats, design: Terms) -> Ints:
    """Find the markers of a type that the reference lacks.

    They exceed the prediction in all samples, unlike genes that were switched on. Within the groups they move together,
    unlike those that a platform favours, and not with a known type, unlike those of a state that the reference missed.
    """
    excess = np.quantile(logged, 0.1, axis=1) - np.log(profiles @ known.mean(axis=0))
    candidates = np.argsort(-excess)[: int(np.clip(len(excess) // 20, *_MISSING_MARKERS))]
    moves, types = (
        free_residuals(values, np.ones_like(values), design.with_variable_free)
        for values in (logged[candidates], np.log(known.T))
    )
    types /= np.linalg.norm(types, axis=1, keepdims=True) + 1e-9
    along = moves @ types.T
    moves -= along.max(axis=1, keepdims=True) * types[along.argmax(axis=1)]
    moves /= moves.std(axis=1, keepdims=True) + 0.2
    loadings = np.linalg.eigh(moves @ moves.T)[1][:, -1]
    return candidates[np.argsort(-loadings * np.sign((loadings**3).sum()))[: _MISSING_MARKERS[0]]]


def _learning_genes(mixture: CohortMixture) -> Ints:
    """Choose genes of all levels, and those of which each type supplies most."""
    by_level = np.argsort(mixture.genes.logged.mean(axis=1, dtype=float))
    shares = shares_of_gene(mixture.level, mixture.amounts.mean(axis=0, keepdims=True))[0][:, :, 0]
    n_genes = int(np.clip(_LEARNING_ENTRIES // mixture.amounts.size, *_LEARNING_GENES))
    return np.union1d(by_level[:: -(-len(by_level) // n_genes)], np.argsort(-shares, axis=0)[:_MARKERS])
