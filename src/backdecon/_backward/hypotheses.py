"""Signatures and tables from the bulk alone, under a hypothesis about the cell types."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from backdecon._core.types import Bools, Floats, GeneGroups, Ints, Labels

from .negative_control import most_unlike
from .ranks import N_BINS, count_at_or_below
from .tables import floored


class Hypothesis(NamedTuple):
    """For each gene group and supposed cell type, the subtypes whose samples stand in for it."""

    types: list[str]
    sources: Bools
    """Groups x types x subtypes."""
    levels: Ints
    """Groups x types: down, neutral or up."""


@dataclass(frozen=True)
class Grid:
    """The bulk, summed by gene group and subtype."""

    groups: GeneGroups
    subtypes: list[str]
    sums: Floats
    """Genes x subtypes, on the linear scale."""
    n_samples: Ints
    bin_counts: Ints
    """Groups x subtypes x bins."""
    mean_ranks: Floats
    """Groups x subtypes: the paper's matrix G."""
    levels: Ints
    """Groups x subtypes: the paper's matrix C."""

    def signature(self, hypothesis: Hypothesis) -> Floats:
        """Return genes x types: the mean of the samples that stand in."""
        sources = hypothesis.sources[self.groups.codes]
        return np.einsum("gks,gs->gk", sources, self.sums) / (sources @ self.n_samples)

    def table(self, hypothesis: Hypothesis) -> Floats:
        """Return groups x types x bins: the ranks of the samples that stand in."""
        return floored(hypothesis.sources @ self.bin_counts)


def make_grid(bulk: Floats, groups: GeneGroups, subtypes: Labels, threshold: float) -> Grid:
    """Sum the groups' genes x samples. A subtype is up or down if its mean rank is so many SDs from the group's."""
    bulk, codes = bulk[:, subtypes.codes >= 0], subtypes.codes[subtypes.codes >= 0]
    n_groups, n_subtypes = len(groups.names), len(subtypes.names)
    members = codes[:, None] == np.arange(n_subtypes)
    counts = count_at_or_below(bulk, bulk)
    bins = np.maximum(counts * N_BINS - 1, 0) // len(codes)
    cells = (groups.codes[:, None] * n_subtypes + codes) * N_BINS + bins
    bin_counts = np.bincount(cells.ravel(), minlength=n_groups * n_subtypes * N_BINS).reshape(n_groups, n_subtypes, -1)

    ranks = [counts[groups.codes == group] / len(codes) for group in range(n_groups)]
    mean_ranks = np.array([own.mean(axis=0) @ members / members.sum(axis=0) for own in ranks])
    offsets = mean_ranks - [[own.mean()] for own in ranks]
    margins = threshold * np.array([[own.std()] for own in ranks])
    levels = (offsets >= margins).astype(int) - (offsets <= -margins)
    # Every group needs an up and a down subtype.
    levels[np.arange(n_groups), offsets.argmax(axis=1)] = 1
    levels[np.arange(n_groups), n_subtypes - 1 - offsets[:, ::-1].argmin(axis=1)] = -1
    return Grid(groups, subtypes.names, bulk @ members, members.sum(axis=0), bin_counts, mean_ranks, levels)


def one_type_per_subtype(grid: Grid) -> Hypothesis:
    """Build M1: each subtype is dominated by a cell type of its own."""
    order = np.tile(np.arange(len(grid.subtypes)), (len(grid.levels), 1))
    return _of_subtypes(grid, order, [f"{name}-like" for name in grid.subtypes])


def one_type_per_group(grid: Grid) -> Hypothesis:
    """Build M2: each cell type is up in one gene group and down in the others."""
    return of_levels(grid, 2 * np.eye(len(grid.levels), dtype=int) - 1, [f"{name}-high" for name in grid.groups.names])


def negative_control(grid: Grid) -> Hypothesis:
    """Build M3: M1, with each group's subtypes rearranged to be as unlike it as possible."""
    order = most_unlike(grid.mean_ranks, grid.levels)
    return _of_subtypes(grid, order, [f"control {k + 1}" for k in range(len(grid.subtypes))])


def of_levels(grid: Grid, levels: Ints, types: list[str]) -> Hypothesis:
    """Build a hypothesis from groups x types of levels. If no subtype is neutral, all samples stand in for that."""
    sources = levels[:, :, None] == grid.levels[:, None, :]
    return Hypothesis(types, sources | ~sources.any(axis=2, keepdims=True), levels)


def _of_subtypes(grid: Grid, order: Ints, types: list[str]) -> Hypothesis:
    sources = order[:, :, None] == np.arange(len(grid.subtypes))
    return Hypothesis(types, sources, np.take_along_axis(grid.levels, order, axis=1))


NAMED = {"M1": one_type_per_subtype, "M2": one_type_per_group, "M3": negative_control}
