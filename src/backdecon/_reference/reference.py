"""What is known of the cell types: all that a method or a marker rule sees of the cells."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from backdecon._core.messages import listed
from backdecon._core.types import MILLION, Floats, Ints
from backdecon._tables.checks import MAX_TYPES
from backdecon._tables.labels import as_text

Kind = Literal["cells", "samples", "signature", "pool"]

GIVEN_SIZES = "`cell_size=`"


class Pools(NamedTuple):
    """Counts pooled over the cells that share a type and a state, or a type and a donor. Empty pools are absent."""

    counts: Floats
    """Genes x pools."""
    totals: Floats
    """Each pool's counts over all genes, also those that are not in `counts`."""
    n_cells: Ints
    type: Ints
    """Each pool's cell type."""
    member: Ints
    """Each pool's state or donor."""

    def retyped(self, types: Ints) -> "Pools":
        """Give each pool another type, and drop those that get -1."""
        own = types >= 0
        return Pools(self.counts[:, own], self.totals[own], self.n_cells[own], types[own], self.member[own])


class DonorStatistics(NamedTuple):
    """How each type varies between donors. Matrices are genes x types, per million."""

    n_donors: Ints
    cell_size: Floats
    """The mean over donors of their cells' mean total."""
    mean: Floats
    """Over donors, who count equally whatever their numbers of cells."""
    variance: Floats
    variance_of_mean: Floats
    """Of the profile of all cells pooled, with donors as the sampled units. Both variances are zero for one donor."""


@dataclass(frozen=True, kw_only=True)
class Reference:
    """Statistics per gene and cell type. Matrices are genes x types. A purified sample counts as a cell."""

    genes: pd.Index
    types: list[str]
    kind: Kind
    """What it was made from. Of a signature only `mean` is known."""
    n_cells: Ints
    mean: Floats
    """Mean of the cells' counts per million."""
    variance: Floats
    """Variance of the cells' counts per million; zero for a type of one cell."""
    n_detected: Floats
    """Number of cells in which the gene is not zero."""
    counts: Floats
    """Pooled counts."""
    totals: Floats
    """Each type's pooled counts over all genes, also those that are not in `counts`."""
    genes_per_cell: Floats
    """Mean number of genes detected in a cell, over all genes."""
    are_counts: bool
    """Whether the sums are of raw counts."""
    cell_size: Floats | None = None
    """RNA per cell, up to a common factor, if that is known."""
    size_source: str = ""
    """Where the sizes come from, in words."""
    donors: DonorStatistics | None = None
    states: Pools | None = None
    malignant: tuple[str, ...] = ()
    """The types whose profile differs from patient to patient."""
    labels: Ints | None = None
    """If it was just made from cells, each cell's type, or -1 if the cell took no part. This is never saved."""

    @classmethod
    def of_signature(cls, signature: Floats, genes: pd.Index, types: list[str]) -> Self:
        """Describe types by their profiles alone."""
        unknown = np.broadcast_to(0.0, signature.shape)
        return cls(
            genes=genes,
            types=types,
            kind="signature",
            n_cells=np.zeros(len(types), int),
            mean=signature,
            variance=unknown,
            n_detected=unknown,
            counts=unknown,
            totals=np.full(len(types), MILLION),
            genes_per_cell=np.zeros(len(types)),
            are_counts=False,
        )

    def select(self, genes: Ints) -> Self:
        """Keep the genes at these positions."""
        if np.array_equal(genes, np.arange(len(self.genes))):
            return self
        return self.with_genes(self.genes[genes], lambda matrix: matrix[genes])

    def with_genes(self, genes: pd.Index, rows: Callable[[Floats], Floats]) -> Self:
        """Replace the genes, and the rows of every matrix by a function of them."""
        donors, states = self.donors, self.states
        return replace(
            self,
            genes=genes,
            mean=rows(self.mean),
            variance=rows(self.variance),
            n_detected=rows(self.n_detected),
            counts=rows(self.counts),
            donors=donors and DonorStatistics(donors.n_donors, donors.cell_size, *map(rows, donors[2:])),
            states=states and states._replace(counts=rows(states.counts)),
        )

    def with_sizes(self, cell_size: Mapping[Any, float] | None) -> Self:
        """Take the user's cell sizes, if there are any."""
        if cell_size is None:
            return self
        return replace(self, cell_size=checked_sizes(cell_size, self.types), size_source=GIVEN_SIZES)

    def with_malignant(self, malignant: str | Sequence[str] | None) -> Self:
        """Take the user's malignant types, if there are any."""
        if malignant is None:
            return self
        names = tuple(map(as_text, malignant if pd.api.types.is_list_like(malignant) else [malignant]))
        if unknown := [name for name in names if name not in self.types]:
            raise ValueError(f"malignant={listed(unknown)} is not a cell type. Choose among {listed(self.types, 20)}.")
        return replace(self, malignant=names)

    @property
    def one_molecule(self) -> float:
        """The value of a molecule, be the sums UMIs, reads or normalised: a seldom detected gene is detected as one."""
        detected = self.n_detected > 0
        return float(np.quantile(self.counts[detected] / self.n_detected[detected], 0.1))

    @property
    def description(self) -> str:
        """What it holds, in words."""
        n = self.n_cells.sum()
        source = {"cells": f"{n:,} cells", "samples": f"{n:,} purified samples", "pool": "several studies"}
        source["signature"] = "a signature"
        sizes = "without cell sizes" if self.cell_size is None else f"with cell sizes from {self.size_source}"
        return f"{len(self.types)} types and {len(self.genes):,} genes, from {source[self.kind]}, {sizes}"


def check_n_types(types: list[str], holder: str) -> None:
    """Refuse too few types, or too many."""
    if not 2 <= len(types) <= MAX_TYPES:
        raise ValueError(
            f"{holder} has {len(types):,} cell type(s): {listed(types)}. "
            f"Deconvolution needs from 2 to {MAX_TYPES}; name a column of clusters or annotations."
        )


def checked_sizes(cell_size: Mapping[Any, float], types: list[str]) -> Floats:
    """Order the user's cell sizes by type."""
    sizes = pd.Series(cell_size, dtype=float).rename(as_text).reindex(types)
    if faulty := list(sizes.index[~(np.isfinite(sizes) & (sizes > 0))]):
        raise ValueError(f"`cell_size` needs a positive number for every type, and has none for {listed(faulty)}.")
    return sizes.to_numpy()
