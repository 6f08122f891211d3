"""The one conversion between RNA fractions and cell fractions."""

from typing import Literal

import numpy as np

from .types import Floats

Fraction = Literal["cell", "rna", "neither"]

FRACTION_NAMES = {"cell": "fractions of cells", "rna": "RNA fractions", "neither": "weights (neither cells nor RNA)"}


def normalised(weights: Floats, axis: int = -1) -> Floats:
    """Scale an axis to a sum of one. Zeros stay zeros."""
    totals = weights.sum(axis=axis, keepdims=True)
    return weights / np.where(totals != 0, totals, 1)


def convert(fractions: Floats, source: Fraction, target: Fraction, cell_size: Floats | None) -> Floats:
    """Convert fractions, whose last axis is the types, given the RNA per cell of each type.

    A further last column, for the unknown, keeps its share.
    """
    if source == target:
        return normalised(fractions)
    if cell_size is None or "neither" in (source, target):
        raise ValueError(f"Fractions of the kind {source!r} cannot be converted to {target!r} without cell sizes.")
    known, rest = np.split(normalised(fractions), [len(cell_size)], axis=-1)
    known = normalised(known * np.asarray(cell_size) ** (1 if target == "rna" else -1))
    return np.concatenate([known * (1 - rest.sum(axis=-1, keepdims=True)), rest], axis=-1)
