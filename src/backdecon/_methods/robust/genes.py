"""The genes that tell the types apart, and those that all types express alike."""

from typing import NamedTuple

import numpy as np

from backdecon._core.types import Floats, Ints

from .profiles import Profiles

MARKERS = 30
"""Genes for each type against all others, and against each of its neighbours."""
RANK_DECAY = 0.3
"""A marker's say falls with this power of its rank: the best ones are the likeliest to hold in another study."""
NEIGHBOURS = 5
STANDARD_ERRORS = 2
"""How far each of two profiles is moved towards the other before their fold change is taken."""
LEAST_FOLD = 1.5
"""A smaller difference between types is lost in that between platforms."""
COMMON_GENES = 1000
COMMON_SHARE = 0.3
LEAST_COMMON_EXPRESSION = 0.03
ANCHORS = 40
MOST_SPREAD = 0.8
"""Genes whose log expression differs between the types by more than this are not common to them."""
_LEVELS = 20


class Panel(NamedTuple):
    """The genes that tell the types apart."""

    genes: Ints
    weights: Floats
    """Their say in the fit, which is one on average."""

    def anchored(self, common: Ints) -> "Panel":
        """Add a few common genes. They tell how much else a sample holds, which has a little of every marker too."""
        anchors = common[:: max(1, len(common) // ANCHORS)]
        anchors = anchors[~np.isin(anchors, self.genes)]
        return Panel(np.r_[self.genes, anchors], np.r_[self.weights, np.full(len(anchors), 0.5)])


class Common(NamedTuple):
    """The genes that differ least between the types, from faint to abundant."""

    genes: Ints
    are_alike: bool
    """Whether they differ little enough. In a list of markers none do."""


def informative_genes(profiles: Profiles) -> Panel:
    """Choose genes by a lower bound on their fold change: against all other types, and against each close one."""
    n_types, n_genes = profiles.mean.shape
    (low, high), top = profiles.log_bounds(STANDARD_ERRORS), profiles.mean.argmax(axis=0)
    # A gene says less about two types if a third has more of it.
    low -= np.log(profiles.mean.max(axis=0) / profiles.mean, dtype=np.float32) + np.log(LEAST_FOLD)
    best_rank = np.full(n_genes, np.inf)

    def enter(genes: Ints, scores: Floats) -> None:
        chosen, ranks = _best(scores)
        np.minimum.at(best_rank, genes[chosen], ranks)

    every = np.arange(n_genes)
    for k, neighbours in enumerate(_neighbours(profiles.mean)):
        own = np.flatnonzero(top == k)
        enter(own, low[k, own] - np.delete(high[:, own], k, axis=0).max(axis=0, initial=0))
        for other in neighbours:
            enter(every, low[k] - high[other])
    genes = np.flatnonzero(best_rank <= MARKERS)
    if len(genes) < 3 * n_types:  # where hardly any difference is certain, there is no ground to prefer some genes
        return Panel(every, np.ones(n_genes))
    weights = best_rank[genes] ** -RANK_DECAY
    return Panel(genes, weights / weights.mean())


def common_genes(profiles: Profiles) -> Common:
    """Choose, at each level of expression in the upper half, the genes that differ least between the types."""
    logs, weights = np.log(profiles.mean), 1 / (profiles.variance / profiles.mean**2 + 0.1)
    level = np.average(logs, axis=0, weights=weights)
    spread = np.average((logs - level) ** 2, axis=0, weights=weights)
    is_alike = spread <= MOST_SPREAD**2
    of_expression = np.average(is_alike, weights=profiles.mean.sum(axis=0))
    # A list of markers can have many that are faint in all types: those of a type that was dropped from it.
    are_enough = bool(is_alike.mean() >= COMMON_SHARE and of_expression >= LEAST_COMMON_EXPRESSION)
    alike = np.flatnonzero(is_alike | (not are_enough))
    upper = alike[np.argsort(level[alike], kind="stable")[len(alike) // 2 :]]
    bands = np.array_split(upper, min(_LEVELS, len(upper)))
    per_band = min(int(np.ceil(COMMON_SHARE * len(bands[0]))), COMMON_GENES // _LEVELS)
    chosen = [band[np.argsort(spread[band], kind="stable")[:per_band]] for band in bands]
    return Common(np.concatenate(chosen), are_enough)


def count_twofold_genes(profiles: Profiles) -> Ints:
    """Count, for types x types, the genes that are surely twice as high in one of the two as in the other."""
    level, error = np.log(profiles.mean), profiles.variance / profiles.mean**2
    folds = (level[k] - level - 2 * np.sqrt(error[k] + error) for k in range(len(level)))
    higher = np.array([(fold > np.log(2)).sum(axis=1) for fold in folds])
    return higher + higher.T


def _neighbours(mean: Floats) -> Ints:
    """Return each type's closest other types, by the Hellinger distance of their profiles."""
    roots = np.sqrt(mean / mean.sum(axis=1, keepdims=True))
    affinity = roots @ roots.T
    np.fill_diagonal(affinity, -1)
    return np.argsort(-affinity, axis=1)[:, : min(NEIGHBOURS, len(affinity) - 1)]


def _best(scores: Floats) -> tuple[Ints, Ints]:
    """Return the positions of the highest positive scores, and their ranks. Ties share one, so order is no matter."""
    best = np.flatnonzero(scores > 0)
    if len(best) > MARKERS:
        best = best[scores[best] >= np.partition(scores[best], -MARKERS)[-MARKERS]]
    return best, 1 + np.searchsorted(np.sort(-scores[best]), -scores[best])
