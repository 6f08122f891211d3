"""What the methods that factor the bulk into profiles and fractions have in common."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from backdecon._types import Floats

from .contract import Fit, Problem


class Factors(NamedTuple):
    """A factorisation ``bulk ≈ profiles @ weights``."""

    profiles: Floats
    """Genes x components: the papers' W."""
    weights: Floats
    """Components x samples: the papers' H."""
    rounds: int = 0


def shares(values: Floats) -> Floats:
    """Scale each column to sum to one. A column of zeros stays as it is."""
    totals = values.sum(axis=0)
    return values / np.where(totals == 0, 1, totals)


def factorise(problem: Problem, solve: Callable[[Floats, Floats | None], Factors]) -> Fit:
    """Run ``solve(bulk, signature)`` without empty genes or samples, and put its factors back in the problem's order.

    Genes and samples are sorted first, so that a seed gives the same start however the user's tables were ordered.
    """
    genes = np.argsort(problem.genes)
    genes = genes[problem.bulk.any(axis=1)[genes]]
    bulk = problem.bulk[genes]
    samples = np.argsort(np.arange(len(genes)) @ bulk)
    samples = samples[bulk.any(axis=0)[samples]]
    n_types = len(problem.types)
    if min(len(genes), len(samples)) < n_types:
        raise ValueError(
            f"Factoring the bulk into {n_types} types takes at least as many samples and expressed genes, but found "
            f"{len(samples)} samples and {len(genes)} genes. Use fewer types, or a method that fits each sample to a "
            "reference, such as 'dwls'."
        )

    factors = solve(bulk.take(samples, axis=1), None if problem.signature is None else problem.signature[genes])
    signature = np.zeros((len(problem.genes), n_types))
    signature[genes] = factors.profiles
    fractions = np.zeros((problem.bulk.shape[1], n_types))
    fractions[samples] = factors.weights.T
    return Fit(fractions=fractions, signature=signature, details={"rounds": factors.rounds})
