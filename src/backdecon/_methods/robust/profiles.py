"""The types' profiles with their uncertainty, and the genes that tell the types apart."""

from typing import NamedTuple, Self, cast

import numpy as np

from backdecon._core.types import MILLION, Floats, Ints
from backdecon._methods.contract import Problem
from backdecon._reference.reference import Reference

PRIOR_MOLECULES = 0.5
"""What is added to each pooled count: Jeffreys' prior, so that a gene which was not seen is not taken as silent."""
MARKERS = 30
"""Genes for each type against all others."""
PAIR_MARKERS = 15
"""Genes for each type against each of its neighbours."""
NEIGHBOURS = 5
STANDARD_ERRORS = 2
"""How far below its estimate a gene's fold change is taken when genes are ranked."""


class Profiles(NamedTuple):
    """Genes x types."""

    mean: Floats
    """Positive throughout."""
    variance: Floats
    """Of the mean."""

    @classmethod
    def of(cls, problem: Problem) -> Self:
        """Use the cells, where there are any."""
        if problem.reference is None:
            return cls.of_signature(cast("Floats", problem.signature))
        return cls.of_cells(problem.reference)

    @classmethod
    def of_cells(cls, reference: Reference) -> Self:
        """Pool each type's cells, and shrink what rests on few molecules towards the gene's mean over all cells."""
        # A gene that is seldom detected is detected as one molecule, whether values are UMIs, reads or normalised.
        detected = reference.n_detected > 0
        molecule = np.quantile(reference.counts[detected] / reference.n_detected[detected], 0.1)
        counts, depth = reference.counts / molecule, reference.totals / molecule / MILLION
        overall = (counts.sum(axis=1, keepdims=True) + 1) / depth.sum()
        exposure = depth + PRIOR_MOLECULES / overall
        variance = reference.variance / reference.n_cells
        if reference.donors is not None:
            variance = np.maximum(variance, reference.donors.variance_of_mean)
        return cls((counts + PRIOR_MOLECULES) / exposure, (np.maximum(variance * depth**2, counts) + 1) / exposure**2)

    @classmethod
    def of_signature(cls, signature: Floats) -> Self:
        """Treat a bare signature as counts whose smallest values are single molecules."""
        # A short list of markers may have no small values at all.
        highest = signature.max(axis=1)
        molecule = min(np.quantile(signature[signature > 0], 0.02), np.median(highest[highest > 0]) / 100)
        return cls(np.maximum(signature, PRIOR_MOLECULES * molecule), (signature + molecule) * molecule)

    def with_background(self, genes: Ints) -> "Profiles":
        """Keep these genes, and add a last type that stands for whatever the reference lacks."""
        # The lower median over types is a gene's level in an ordinary cell, and no mixture of the types imitates it.
        background = np.quantile(self.mean[genes], 0.5, axis=1, method="lower")
        return Profiles(np.column_stack([self.mean[genes], background]), np.pad(self.variance[genes], [(0, 0), (0, 1)]))


class _Logs(NamedTuple):
    """Log expression and its variance, types x genes."""

    level: Floats
    error: Floats

    @classmethod
    def of(cls, profiles: Profiles) -> Self:
        return cls(*(np.ascontiguousarray(x.T) for x in (np.log(profiles.mean), profiles.variance / profiles.mean**2)))

    def advantage(self, k: int, others: Ints, genes: Ints | slice = slice(None)) -> Floats:
        """Return a lower bound on the log fold change of a type over each of these others, others x genes."""
        level, error = self.level[:, genes], self.error[:, genes]
        return level[k] - level[others] - STANDARD_ERRORS * np.sqrt(error[k] + error[others])


def informative_genes(profiles: Profiles) -> Ints:
    """Choose genes by a lower bound on their fold change: against all other types, and against each close one."""
    logs, (n_genes, n_types) = _Logs.of(profiles), profiles.mean.shape
    top = profiles.mean.argmax(axis=1)
    chosen: list[Ints] = []
    for k, neighbours in enumerate(_neighbours(profiles.mean)):
        own = np.flatnonzero(top == k)
        chosen.append(own[_best(logs.advantage(k, np.delete(np.arange(n_types), k), own).min(axis=0), MARKERS)])
        chosen += [_best(scores, PAIR_MARKERS) for scores in logs.advantage(k, neighbours)]
    genes = np.unique(np.concatenate(chosen))
    # Where hardly any difference is certain, there is no ground to prefer some genes.
    return genes if len(genes) >= 3 * n_types else np.arange(n_genes)


def count_twofold_genes(profiles: Profiles) -> Ints:
    """Count, for types x types, the genes that are surely twice as high in one of the two as in the other."""
    logs, types = _Logs.of(profiles), np.arange(profiles.mean.shape[1])
    higher = np.array([(logs.advantage(k, types) > np.log(2)).sum(axis=1) for k in range(len(types))])
    return higher + higher.T


def _neighbours(mean: Floats) -> Ints:
    """Return each type's closest other types, by the Hellinger distance of their profiles."""
    roots = np.sqrt(mean / mean.sum(axis=0))
    affinity = roots.T @ roots
    np.fill_diagonal(affinity, -1)
    return np.argsort(-affinity, axis=1)[:, : min(NEIGHBOURS, len(affinity) - 1)]


def _best(scores: Floats, most: int) -> Ints:
    """Return the positions of the highest positive scores, with all that tie, so that gene order does not matter."""
    lowest = np.partition(scores, -most)[-most] if len(scores) > most else 0
    return np.flatnonzero((scores >= lowest) & (scores > 0))
