"""The components of a reference-free method, and their names."""

from dataclasses import replace

import numpy as np

from backdecon._core.fractions import normalised
from backdecon._core.types import Floats
from backdecon._store.results import Result


def component_names(n: int) -> list[str]:
    """Name the components of a reference-free method."""
    return [f"component {k + 1}" for k in range(n)]


def name_components(result: Result, signature: Floats, types: list[str]) -> Result:
    """Match unnamed components with types one to one, by which genes each holds more of than the others do."""
    from scipy.optimize import linear_sum_assignment

    def specificity(profiles: Floats) -> Floats:
        shares = normalised(normalised(profiles.T + 1e-12).T)
        centred = shares - shares.mean(axis=0)
        return centred / (np.linalg.norm(centred, axis=0) + 1e-12)

    matched_types, matched = linear_sum_assignment(specificity(signature).T @ specificity(result.signature), True)
    order = [*matched, *(k for k in range(len(result.types)) if k not in matched)]
    names = [types[k] for k in matched_types] + component_names(len(order))[len(matched) :]
    return replace(result, types=names, fractions=result.fractions[:, order], signature=result.signature[:, order])
