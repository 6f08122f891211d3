"""What the methods that factor the bulk into profiles and fractions have in common."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from backdecon._core.types import Floats

from .contract import Fit, Problem


class Factors(NamedTuple):
    """A factorisation ``bulk ≈ profiles @ weights``."""

    profiles: Floats
    """Genes x components: the papers' W."""
    weights: Floats
    """Components x samples: the papers' H."""
    rounds: int = 0


def factorise(problem: Problem, solve: Callable[[Floats, Floats | None], Factors]) -> Fit:
    """Run ``solve(bulk, signature)`` on the expressed genes, and put its factors back in the problem's order.

    Genes and samples are sorted first, so that a seed gives the same start however the user's tables were ordered.
    """
    genes = np.flatnonzero(problem.bulk.any(axis=1))
    genes = genes[np.argsort(problem.genes[genes])]
    bulk = problem.bulk[genes]
    samples = np.argsort(np.arange(len(genes)) @ bulk)
    n_types = len(problem.types)
    if len(genes) < n_types:
        raise ValueError(
            f"The bulk expresses only {len(genes)} of the {len(problem.genes)} genes used, too few for {n_types} "
            "types. Give more markers, or ask for fewer types."
        )

    factors = solve(bulk.take(samples, axis=1), None if problem.signature is None else problem.signature[genes])
    signature = np.zeros((len(problem.genes), n_types))
    signature[genes] = factors.profiles
    return Fit(
        fractions=factors.weights.T[np.argsort(samples)], signature=signature, details={"rounds": factors.rounds}
    )
