"""Join the types of a reference into coarser ones, without the cells."""

from dataclasses import replace

import numpy as np
import pandas as pd

from backdecon._core.fractions import normalised
from backdecon._core.types import Labels

from .reference import DonorStatistics, Reference


def in_order(reference: Reference, types: list[str]) -> Reference:
    """Put the types in this order."""
    return merge_types(reference, Labels(pd.Index(types).get_indexer(reference.types), types))


def merge_types(reference: Reference, coarse: Labels) -> Reference:
    """Describe the cells of each label together. Types without a label are dropped."""
    if np.array_equal(coarse.codes, np.arange(len(reference.types))) and coarse.names == reference.types:
        return reference
    membership = (coarse.codes[:, None] == np.arange(len(coarse.names))).astype(float)
    by_cells = normalised(membership * np.maximum(reference.n_cells, 1)[:, None], axis=0)
    by_counts = normalised(membership * reference.totals[:, None], axis=0)
    n_cells, mean = (reference.n_cells @ membership).astype(int), reference.mean @ by_cells
    squares = reference.variance * np.maximum(reference.n_cells - 1, 0) + reference.mean**2 * reference.n_cells
    donors, states = reference.donors, reference.states
    if donors is not None:
        # Which donors the types have in common is not kept, so they are taken to vary independently.
        donors = DonorStatistics(
            n_donors=(donors.n_donors[:, None] * membership).max(axis=0).astype(int),
            cell_size=donors.cell_size @ by_cells,
            mean=donors.mean @ by_counts,
            variance=donors.variance @ by_counts**2,
            variance_of_mean=donors.variance_of_mean @ by_counts**2,
        )
    if states is not None:
        states = states.retyped(coarse.codes[states.type])
    malignant = {coarse.codes[reference.types.index(name)] for name in reference.malignant}
    return replace(
        reference,
        types=coarse.names,
        n_cells=n_cells,
        mean=mean,
        variance=np.maximum(squares @ membership - mean**2 * n_cells, 0) / np.maximum(n_cells - 1, 1),
        n_detected=reference.n_detected @ membership,
        counts=reference.counts @ membership,
        totals=reference.totals @ membership,
        genes_per_cell=reference.genes_per_cell @ by_cells,
        cell_size=None if reference.cell_size is None else reference.cell_size @ by_cells,
        donors=donors,
        states=states,
        malignant=tuple(name for k, name in enumerate(coarse.names) if k in malignant),
        labels=None if reference.labels is None else np.append(coarse.codes, -1)[reference.labels],
    )
