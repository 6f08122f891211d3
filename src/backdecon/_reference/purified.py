"""Bulk samples of purified types as a reference. Their totals are library depths, and say nothing of cell size."""

from dataclasses import replace

import numpy as np

from backdecon._core.types import MILLION

from .reference import Reference

LEAST_DEPTH = 200_000
"""No protocol counts so many molecules in an ordinary cell."""
LEAST_DETECTED = 0.7
"""A library has most of the genes that its type expresses. A cell has far fewer, however deeply it was read."""
LEAST_VARIATION = 0.1
"""Replicates are often too few, or too alike, to show how much a gene varies."""


def are_purified(reference: Reference) -> bool:
    """Tell bulk libraries from single cells."""
    is_deep = np.median(reference.totals / reference.n_cells) >= LEAST_DEPTH
    expressed = reference.mean > 0
    return bool(is_deep and (reference.n_detected / reference.n_cells)[expressed].mean() >= LEAST_DETECTED)


def as_purified(reference: Reference) -> Reference:
    """Weigh a type's samples equally, and drop what their depths seemed to say of sizes."""
    totals = reference.n_cells * np.median(reference.totals / reference.n_cells)
    donors = reference.donors
    return replace(
        reference,
        kind="samples",
        variance=np.maximum(reference.variance, (LEAST_VARIATION * reference.mean) ** 2 + reference.mean + 1),
        counts=reference.mean * (totals / MILLION),
        totals=totals,
        cell_size=None,
        size_source="",
        donors=donors and donors._replace(cell_size=totals / reference.n_cells),
        labels=None,
    )
