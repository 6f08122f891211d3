"""The types' profiles with their uncertainty."""

from typing import NamedTuple, Self

import numpy as np

from backdecon._core.types import MILLION, Floats, Ints
from backdecon._reference.reference import Reference

PRIOR_MOLECULES = 0.5
"""What is added to each pooled count: Jeffreys' prior, so that a gene which was not seen is not taken as silent."""
FAINT = 5
"""Per million. It is added before a fold change is taken, since a bulk shows about so much of any gene."""


class Profiles(NamedTuple):
    """Types x genes, per million."""

    mean: Floats
    """Positive throughout."""
    variance: Floats
    """Of the mean."""

    def select(self, genes: Ints) -> "Profiles":
        """Keep some genes."""
        return Profiles(self.mean[:, genes], self.variance[:, genes])

    def log_bounds(self, standard_errors: float) -> tuple[Floats, Floats]:
        """Return a lower and an upper bound on log expression."""
        mean, margin = self.mean.astype(np.float32) + FAINT, standard_errors * np.sqrt(self.variance, dtype=np.float32)
        return np.log(mean) - margin / mean, np.log(mean + margin)


class Molecules(NamedTuple):
    """What was counted of each type, in a form that lets types be pooled. Matrices are types x genes."""

    counts: Floats
    variance: Floats
    """Of `counts`, from the differences between cells or donors."""
    n_detected: Floats
    n_cells: Floats
    depth: Floats
    """Millions of molecules, over all genes."""
    abundance: Floats
    """How common the type is among the cells. It is one for each type of a reference that cannot tell."""

    @classmethod
    def of(cls, reference: Reference) -> Self:
        """Count the molecules of cells, or those that a signature would need for its smallest values."""
        ones = np.ones(len(reference.types))
        if reference.kind == "signature":
            # A short list of markers may have no small values at all.
            signature, highest = reference.mean, reference.mean.max(axis=1)
            molecule = min(np.quantile(signature[signature > 0], 0.02), np.median(highest[highest > 0]) / 1000)
            counts = np.ascontiguousarray(signature.T) / molecule
            return cls(counts, counts, counts, np.inf * ones, ones / molecule, ones)

        counts, n_detected = np.ascontiguousarray(reference.counts.T), np.ascontiguousarray(reference.n_detected.T)
        molecule = reference.one_molecule
        depth, variance = reference.totals / molecule / MILLION, reference.variance / reference.n_cells
        if reference.donors is not None:
            variance = np.maximum(variance, reference.donors.variance_of_mean)
        n_cells = reference.n_cells.astype(float)
        variance = np.ascontiguousarray((variance * depth**2).T)
        return cls(
            counts / molecule, variance, n_detected, n_cells, depth, n_cells if reference.kind == "cells" else ones
        )

    def pooled(self, groups: Ints) -> "Molecules":
        """Add up the types of each group. Groups are numbered from zero, and a type of -1 is left out."""
        if np.array_equal(groups, np.arange(len(groups))):
            return self
        sums = [self._sum(np.flatnonzero(groups == group)) for group in range(groups.max() + 1)]
        return Molecules(*map(np.array, zip(*sums, strict=True)))

    def _sum(self, types: Ints) -> "Molecules":
        total = Molecules(*(values[types].sum(axis=0) for values in self))
        if len(types) == 1:
            return total
        # What sets the types apart is now a difference between the cells of one.
        apart = self.counts[types] - np.outer(self.depth[types] / total.depth, total.counts)
        return total._replace(variance=total.variance + 1 / self.n_cells[types] @ apart**2)

    def overall(self) -> Floats:
        """Return each gene's level in all cells together."""
        return (self.counts.sum(axis=0) + 1) / self.depth.sum()

    def profiles(self, overall: Floats | None = None) -> Profiles:
        """Shrink what rests on few molecules towards the gene's overall level."""
        exposure = self.depth[:, None] + PRIOR_MOLECULES / (self.overall() if overall is None else overall)
        # However many molecules they hold, a few cells are only a few observations.
        few_cells = self.counts**2 * (1 / np.maximum(self.n_detected, 1) - 1 / self.n_cells[:, None])
        variance = np.maximum(np.maximum(self.variance, self.counts), few_cells) + 1
        return Profiles((self.counts + PRIOR_MOLECULES) / exposure, variance / exposure**2)
