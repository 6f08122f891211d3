"""What a method is given, what it returns, and how it declares its needs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from backdecon._core.fractions import Fraction
from backdecon._core.intervals import Uncertainty
from backdecon._core.types import Floats
from backdecon._matrix.view import BulkView
from backdecon._reference.reference import Reference
from backdecon._reference.sampling import CellSample


@dataclass(frozen=True, kw_only=True)
class Problem:
    """One deconvolution, on checked arrays whose genes are aligned. A method must not change them."""

    genes: np.ndarray
    """Gene names, as the reference spells them."""
    view: BulkView
    """The bulk on these genes, for a method that reads it in parts."""
    samples: np.ndarray | None = None
    """The samples' names, for a user's function."""
    types: list[str]
    """Names of the cell types, or placeholders that only give a reference-free method its number of components."""
    signature: Floats | None
    """Genes x types, on the scale of `bulk`. None for a reference-free run."""
    reference: Reference | None
    """None without labelled cells or purified samples."""
    malignant: tuple[str, ...] = ()
    """The types whose profile differs from patient to patient."""
    rng: np.random.Generator
    sample_cells: Callable[[int, np.random.Generator], CellSample] | None = None
    """For a method that declares `needs_single_cells`."""

    @cached_property
    def bulk(self) -> Floats:
        """Genes x samples, float64. Each sample was scaled to a million before any gene was left out."""
        return self.view.per_million()

    @property
    def depth(self) -> Floats | None:
        """Each sample's total count, so that ``bulk * depth / MILLION`` is counts. None if the bulk is not counts."""
        return self.view.depth

    def cells(self, per_type: int) -> CellSample:
        """Read at most so many random cells of each type."""
        assert self.sample_cells is not None, "the method declares `needs_single_cells`"
        return self.sample_cells(per_type, self.rng)


@dataclass(frozen=True, kw_only=True)
class Fit:
    """A method's answer."""

    fractions: Floats
    """Samples x types, non-negative, of the kind that the method declares. The caller normalises each row."""
    signature: Floats | None = None
    """The problem's genes x types, if the method fits profiles of its own."""
    cell_size: Floats | None = None
    """RNA per cell of each type, if the method has its own estimate; otherwise the reference's is used."""
    uncertainty: Uncertainty | None = None
    """Of `fractions`, which must then be of RNA and sum to one."""
    per_sample: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Further arrays with a row per sample, which are stored so that they follow their samples."""
    loadings: Callable[[csr_array], Floats] | None = None
    """Maps a block of cells x the problem's genes to cells x types; stored as an embedding of all cells."""
    details: Mapping[str, float | np.ndarray] = field(default_factory=dict)
    """Numbers and small arrays worth keeping, such as the objective by round."""


@dataclass(frozen=True, kw_only=True)
class Method:
    """A row of the method table."""

    name: str
    fit: Callable[..., Fit]
    """Takes a `Problem`, and the method's own options as keyword-only arguments."""
    needs: Literal["cells", "signature", "optional signature", "nothing"]
    """The least reference that it works with. Labelled cells also provide a signature."""
    fraction: Fraction
    """RNA fractions are shares of the transcripts of all the reference's genes, not only of the problem's."""
    paper: str
    genes: Literal["markers", "all"] = "markers"
    unit: Literal["tpm", "counts"] = "tpm"
    """The unit in which it takes the bulk, where that is available."""
    needs_counts: bool = False
    """Whether the cells must be raw counts."""
    needs_single_cells: bool = False
    """Whether the cells' sums are not enough, so that a saved reference will not do."""
    min_donors: int = 0
    """The number of donors in which each type must occur."""
    extra: str | None = None
    """The optional dependency that it needs. Such a method runs only when asked for."""
    models_malignant: bool = False
    """Whether it lets the profile of malignant types differ between samples."""
    separable: bool = False
    """Whether a sample's result is independent of the other samples, so that a cohort can be cut into batches."""
