"""BayesPrism's expression per cell type and sample: the reads allocated to a type, scaled to the sample's total."""

from typing import cast

import numpy as np

from backdecon._core.fractions import normalised
from backdecon._core.types import Floats, Ints
from backdecon._methods.bayesprism import bayesprism, profiles, state_counts, usable_genes
from backdecon._methods.contract import Problem
from backdecon._reference.reference import Reference


def bayesprism_expression(problem: Problem, fractions: Floats | None, genes: Ints) -> tuple[Floats, Floats]:
    """Return log2(CPM + 1), samples x types x the genes at these positions, and the RNA fractions used.

    Without `fractions`, those of BayesPrism's first stage are used, as in the original. Genes that it leaves out of
    that fit are allocated like any other.
    """
    reference = cast("Reference", problem.reference)
    shared = reference.counts.sum(axis=0) / reference.totals
    if fractions is None:
        counts, state_type = state_counts(reference)
        kept = usable_genes(problem, problem.bulk)
        phi = profiles(counts)
        states = bayesprism(counts[kept], state_type, problem.bulk[kept], update=False).states / phi[kept].sum(axis=0)
        by_type = states @ np.eye(len(shared))[state_type]
        within_type = states / np.where(by_type > 0, by_type, 1)[:, state_type]
        fractions = normalised(by_type / shared, axis=1)
    else:
        phi, state_type = profiles(reference.counts), np.arange(len(shared))
        states, within_type = fractions * shared, np.ones_like(fractions)
    return allocate(phi, state_type, states, within_type, problem.bulk, genes), fractions


def allocate(phi: Floats, state_type: Ints, states: Floats, within_type: Floats, bulk: Floats, genes: Ints) -> Floats:
    """Allocate by the states' shares of the sample; their shares within a type also define a type that is absent."""
    ratio = bulk / (phi @ states.T)
    logged = np.empty((len(states), state_type.max() + 1, len(genes)), dtype=np.float32)
    for k in range(logged.shape[1]):
        own = state_type == k
        reads = ratio * (phi[:, own] @ within_type[:, own].T)
        logged[:, k] = np.log2(normalised(reads, axis=0)[genes] * bulk.sum(axis=0) + 1).T
    return logged
