"""One reference from several studies.

A study's level of a gene in a type is taken to be the type's true level times the study's platform factor for that
gene. The types that studies share show those factors, so that a type which only one study has loses its platform too.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from backdecon._core.types import MILLION, Bools, Floats, Ints
from backdecon._matrix.sizes import GUESSED

from .reference import DonorStatistics, Reference

ENOUGH_MOLECULES = 100_000
"""Past so many molecules of a type, studies differ by more than chance, and a deeper one counts little more."""
PRIOR_MOLECULES = 1.0
"""Added to both sides of a platform's ratio, so that it stays near one where the shared types hardly have the gene."""
SIGNATURE_DEPTH = 1e6
"""The number of molecules that a bare profile is taken to rest on."""
CELLS_FOR_A_SIZE = 50
"""More cells than this do not make a study's size of a type any surer, since studies differ by more."""
_ROUNDS = 12


class Study(NamedTuple):
    """A reference on the pool's genes."""

    reference: Reference
    measured: Bools
    """Which of those genes it has."""
    types: Ints
    """Its types' positions among the pool's."""


def pool_studies(studies: Sequence[Study], genes: pd.Index, types: list[str]) -> Reference:
    """Pool studies that are connected through shared types. Each type must have each gene in some study."""
    references = [study.reference for study in studies]

    def joined(name: str) -> np.ndarray:
        return np.concatenate([getattr(reference, name) for reference in references], axis=-1)

    # A column is one type of one study.
    type_of = np.concatenate([study.types for study in studies])
    study_of = np.repeat(np.arange(len(studies)), [len(study.types) for study in studies])
    by_type, by_study = np.eye(len(types))[type_of], np.eye(len(studies))[study_of]
    measured = np.column_stack([study.measured for study in studies])[:, study_of]
    levels = np.hstack(
        [own.mean if own.kind == "signature" else own.counts * (MILLION / own.totals) for own in references]
    )
    molecules = np.concatenate([_molecules(reference) for reference in references])

    profile, factors, weights, scale = _fit(levels, molecules, measured, by_type, by_study)
    overlap = weights**2 @ by_type
    between = (weights * (levels / factors - profile[:, type_of])) ** 2 @ by_type / np.maximum(1 - overlap, 1e-3)
    within = np.hstack([0 * own.mean if own.donors is None else own.donors.variance_of_mean for own in references])
    variance_of_mean = np.maximum(between, (weights / factors) ** 2 * within @ by_type)

    n_cells, n_studies = np.maximum(joined("n_cells"), 1), by_type.sum(axis=0)
    cells, totals = n_cells @ by_type, molecules @ by_type
    counts = profile * (totals / MILLION)
    cell_weights = measured * n_cells / ((measured * n_cells) @ by_type)[:, type_of]
    sizes = _sizes(references, scale, n_cells, by_type, by_study)
    size_source = "the studies' own sizes, on a common scale"
    if any(reference.size_source.startswith(GUESSED) for reference in references):
        size_source = f"{GUESSED} among {size_source}"
    return Reference(
        genes=genes,
        types=types,
        kind="pool",
        n_cells=cells.astype(int),
        mean=profile,
        variance=np.maximum(
            cell_weights * joined("variance") / factors**2 @ by_type, profile * (MILLION * cells / totals)
        ),
        # As if each molecule fell on a random cell.
        n_detected=-np.expm1(-counts / cells) * cells,
        counts=counts,
        totals=totals,
        genes_per_cell=joined("genes_per_cell") * n_cells @ by_type / cells,
        are_counts=all(reference.are_counts for reference in references),
        cell_size=sizes,
        size_source="" if sizes is None else size_source,
        donors=DonorStatistics(
            n_donors=n_studies.astype(int),
            cell_size=totals / cells if sizes is None else sizes,
            mean=profile,
            variance=variance_of_mean * n_studies,
            variance_of_mean=variance_of_mean,
        ),
        malignant=tuple(dict.fromkeys(name for reference in references for name in reference.malignant)),
    )


def _molecules(reference: Reference) -> Floats:
    """Return the number of molecules behind each type's profile, whatever the unit of its values."""
    if reference.kind == "signature":
        return np.full(len(reference.types), SIGNATURE_DEPTH)
    return reference.counts.sum(axis=0) / reference.one_molecule


def _fit(
    levels: Floats, molecules: Floats, measured: Bools, by_type: Floats, by_study: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """Fit ``levels = profile x platform x scale``, genes x columns, by matching their weighted sums in turn.

    Returns the profiles, each column's factors and weights, and the scales that bring the columns to their own totals.
    """
    type_of, study_of = by_type.argmax(axis=1), by_study.argmax(axis=1)
    has_gene, totals = (measured @ by_study) > 0, levels.sum(axis=0)
    # A gene's platform is thus told by the types that express it, and not by stray reads in the others.
    exposure = 1 / (1 / molecules + 1 / ENOUGH_MOLECULES) / totals
    observed_by_type, observed_by_study = (levels @ (exposure[:, None] * by) for by in (by_type, by_study))
    platform, scale = has_gene.astype(float), totals / MILLION
    for _ in range(_ROUNDS):
        expected = (by_study.T * exposure * scale) @ by_type  # studies x types
        profile = observed_by_type / (platform @ expected)
        platform = has_gene * (observed_by_study + PRIOR_MOLECULES) / (profile @ expected.T + PRIOR_MOLECULES)
        scale = totals / (platform.T @ profile)[study_of, type_of]
        platform /= platform.mean(axis=1, where=has_gene, keepdims=True)  # the pool stands on the average platform
    factors = np.where(has_gene, platform, 1)[:, study_of] * scale
    weights = measured * exposure * factors
    profile = observed_by_type / (weights @ by_type)
    total = profile.sum(axis=0) / MILLION
    return profile / total, factors * total[type_of], weights / (weights @ by_type)[:, type_of], scale * total[type_of]


def _sizes(
    references: Sequence[Reference], scale: Floats, n_cells: Floats, by_type: Floats, by_study: Floats
) -> Floats | None:
    """Split each log size into a type's and a study's part. None unless that relates all types to each other."""
    sizes = np.concatenate(
        [np.full(len(own.types), np.nan) if own.cell_size is None else own.cell_size for own in references]
    )
    known = ~np.isnan(sizes)
    design = np.hstack([by_type, by_study[:, by_study[known].any(axis=0)][:, 1:]])[known]
    if not known.any() or np.linalg.matrix_rank(design) < design.shape[1]:
        return None
    # A platform that favours a type's genes makes its cells seem larger, and its other genes fainter.
    logs, weights = np.log(sizes * scale)[known], np.sqrt(np.minimum(n_cells, CELLS_FOR_A_SIZE))[known]
    return np.exp(np.linalg.lstsq(design * weights[:, None], logs * weights)[0][: by_type.shape[1]])
