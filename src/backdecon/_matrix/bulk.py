"""The user's bulk samples as checked, linear arrays. A sparse matrix stays sparse, and is read in batches."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from backdecon._core.messages import listed
from backdecon._core.types import MILLION, Bools, Floats, Ints

from .rows import is_dask, spans
from .scale import LOG_CEILING, are_counts

Unit = Literal["tpm", "counts"]
Matrix: TypeAlias = np.ndarray | sparse.csr_array

LOGARITHM = "logarithm"
"""The key in the bulk's ``.uns``."""
MAX_LOG_PEAK = 10
"""A logged sample's largest value is under this many times its mean; a linear one's is hundreds of times."""
FAILED_DEPTH = 1 / 30
"""Of the cohort's median. A library has failed if it has fewer reads than that, and fewer than `ENOUGH_READS`."""
ENOUGH_READS = 100_000
FAILED_GENES = 1 / 5
"""Where the depth is unknown or seems high, the same for the number of genes that are not zero."""


@dataclass(frozen=True)
class Bulk:
    """One matrix of the bulk."""

    values: Matrix
    """Samples x genes, dense or sparse as the user stores them."""
    totals: Floats
    depth: Floats | None
    """The totals, if they are counts."""
    columns: Ints
    """For each stored gene its position among the shared genes, or -1."""

    def per_million(self, genes: Ints, samples: slice | Ints = slice(None)) -> Floats:
        """Return the shared genes at these positions x samples, each sample scaled to a million over all its genes.

        The result is dense, so ask for a large cohort in batches of `samples`.
        """
        positions = np.full(self.columns.max() + 2, -1)  # the extra item maps -1 to itself
        positions[genes] = np.arange(len(genes))
        targets = positions[self.columns]
        stored = np.flatnonzero(targets >= 0)
        stored = stored[np.argsort(targets[stored], kind="stable")]
        values = np.ascontiguousarray(dense(_rows(self.values, samples)[:, stored]).T, dtype=np.float64)
        if len(stored) > len(genes):
            values = np.add.reduceat(values, np.searchsorted(targets[stored], np.arange(len(genes))))
        values *= self.to_million[samples]
        return values

    @cached_property
    def to_million(self) -> Floats:
        """The factor that scales each sample to a million. An empty sample stays zero."""
        return MILLION / np.where(self.totals > 0, self.totals, np.inf)

    @cached_property
    def mean_per_million(self) -> Floats:
        """Each shared gene's mean over the samples."""
        matched = self.columns >= 0
        weights = (self.to_million / np.count_nonzero(self.totals)).astype(
            np.result_type(self.values.dtype, np.float32)
        )
        return np.bincount(self.columns[matched], (weights @ self.values)[matched]).astype(float)

    @cached_property
    def n_expressed(self) -> Ints:
        """Each sample's number of genes that are not zero."""
        return _n_expressed(self.values)

    @cached_property
    def one_read(self) -> Floats:
        """The value of one read in each sample, per million: from the depth, or else its least value but zero."""
        if self.depth is not None:
            return self.to_million
        batches = map(dense, _batches(self.values))
        smallest = np.concatenate([np.where(batch > 0, batch, np.inf).min(axis=1) for batch in batches])
        return np.where((self.totals > 0) & (self.n_expressed < self.values.shape[1]), smallest, 0) * self.to_million

    @cached_property
    def has_failed(self) -> Bools:
        """For each sample, whether its library holds far less than the others, or nothing."""
        is_filled = self.totals > 0
        has_few_genes = self.n_expressed < FAILED_GENES * np.median(self.n_expressed[is_filled])
        if self.depth is None:
            return has_few_genes
        is_shallow = self.depth < min(FAILED_DEPTH * float(np.median(self.depth[is_filled])), ENOUGH_READS)
        # A sample with more genes than reads is merely in another unit.
        return (is_shallow & (self.n_expressed <= self.depth)) | (has_few_genes & (self.depth >= ENOUGH_READS))

    @property
    def expressed(self) -> Bools:
        """For each shared gene, whether any sample has it."""
        return self.mean_per_million > 0


@dataclass(frozen=True)
class Logarithm:
    """The ``log(x + offset)`` that the user says was taken of the bulk."""

    base: float
    offset: float

    def __post_init__(self) -> None:
        if not (self.base > 1 and self.offset >= 0):
            raise ValueError(
                f"`log_base` must be above 1 and `log_offset` at least 0, found {self.base} and {self.offset}."
            )

    @classmethod
    def stored(cls, bulk: AnnData) -> Self | None:
        """Return the logarithm that `pp.combine` was told of."""
        return cls(**bulk.uns[LOGARITHM]) if LOGARITHM in bulk.uns else None

    def store(self, bulk: AnnData) -> None:
        """Keep it with the bulk, of whose values it is true in whatever MuData."""
        bulk.uns[LOGARITHM] = asdict(self)

    def undone(self, values: np.ndarray) -> Floats:
        """Return the linear values, as whole numbers if only rounding keeps them from being so."""
        linear = np.power(float(self.base), values, dtype=np.float64) - self.offset
        if linear.min() < -0.01 * self.offset:
            raise ValueError(
                f"The bulk goes down to {values.min():.3g}, which log{self.base:g}(x + {self.offset:g}) cannot give. "
                f"Pass the right `log_offset=` to `bd.pp.combine` ({self.base ** float(values.min()):.3g} would fit). "
                "Values that were centred or scaled cannot be used."
            )
        linear[linear < 1e-4 * self.offset] = 0
        small = linear[(linear > 0) & (linear < 100)]
        return np.rint(linear) if small.size and np.abs(small - np.rint(small)).max() < 0.02 else linear


class _Ranges(NamedTuple):
    """What the checks need of each sample."""

    totals: Floats
    smallest: Floats
    largest: Floats

    @classmethod
    def of(cls, values: Matrix) -> Self:
        parts = [
            (batch.sum(axis=1, dtype=np.float64), dense(batch.min(axis=1)).ravel(), dense(batch.max(axis=1)).ravel())
            for batch in _batches(values)
        ]
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def read_bulk_units(adata: AnnData, layer: str | None, columns: Ints) -> dict[Unit, Bulk]:
    """Return the matrix to use for each unit that a method may declare. A named layer serves for both."""
    if adata.n_obs == 0:
        raise ValueError("The bulk holds no samples.")
    if not adata.obs_names.is_unique:
        repeated = adata.obs_names[adata.obs_names.duplicated()].unique()
        raise ValueError(f"Bulk samples share names: {listed(repeated)}. Give each its own, or sum the replicates.")
    counts = _read(adata, "counts" if layer is None and "counts" in adata.layers else layer, columns)
    return {
        "counts": counts,
        "tpm": _read(adata, "tpm", columns) if layer is None and "tpm" in adata.layers else counts,
    }


def check_linear(signature: Floats, bulk: Bulk) -> None:
    """Refuse a signature on the shared genes that is small and flat, as logarithms are, where its mixtures are not."""
    largest, levels = signature.max(), bulk.mean_per_million
    is_flat = 3 < largest < MAX_LOG_PEAK * signature.mean() and _may_be_logged(signature.T)
    if is_flat and levels.max() * signature.mean() > 5 * levels.mean() * largest:
        raise ValueError(
            f"The signature looks logged (values up to {largest:.3g}), and mixing is linear. Undo the logarithm, as "
            "with `2**signature - 1`. If it is linear after all, multiply it by 100, which changes no result."
        )


def _read(adata: AnnData, layer: str | None, columns: Ints) -> Bulk:
    layers = [name for name in adata.layers if name is not None]
    if layer is not None and layer not in layers:
        raise KeyError(f"The bulk has no layer {layer!r}. Its layers: {listed(layers)}.")
    if layer is None and adata.X is None:
        raise ValueError(f"The bulk has no `.X`. Name a layer with `bulk_layer=`: {listed(layers)}.")
    values = _loaded(adata.X if layer is None else adata.layers[layer])
    slot = "The bulk's " + ("`.X`" if layer is None else f"`.layers[{layer!r}]`")
    logarithm = Logarithm.stored(adata)
    # Linear layers often stand beside a logged `.X`.
    if logarithm is not None and _may_be_logged(values):
        values, slot = _undone(logarithm, values), f"{slot}, with log{logarithm.base:g} undone,"
    ranges = _Ranges.of(values)
    _check_complete(values, ranges, adata.obs_names, adata.var_names, slot)
    if fault := _scale_fault(values, ranges):
        usable = [name for name in layers if not _scale_fault(other := _loaded(adata.layers[name]), _Ranges.of(other))]
        fix = " or ".join(f"bulk_layer={name!r}" for name in usable)
        raise ValueError(
            f"{slot} looks {fault} (values from {ranges.smallest.min():.3g} to {ranges.largest.max():.3g}), and "
            "mixing is linear. "
            + (f"Pass {fix}." if usable else "Give counts or TPM, or a logarithm's `log_base=` to `bd.pp.combine`.")
        )
    if (is_logged := _logged_among_linear(values, ranges)).any():
        raise ValueError(
            f"{slot} looks logged in the samples {listed(adata.obs_names[is_logged])}, and linear in the others. "
            "If cohorts were merged, give all of them as counts or TPM."
        )
    deepest = _non_zeros(_sample(values, int(ranges.totals.argmax())))
    return Bulk(values, ranges.totals, ranges.totals if are_counts(deepest) else None, columns)


def _loaded(matrix: Any) -> Matrix:
    matrix = matrix.compute() if is_dask(matrix) else matrix
    matrix = matrix.to_memory() if hasattr(matrix, "to_memory") else matrix
    if not sparse.issparse(matrix):
        return np.asarray(matrix)
    values = sparse.csr_array(matrix)
    if values.nnz <= np.iinfo(values.indices.dtype).max:
        # With two types of index, SciPy converts the whole matrix for each batch.
        values.indptr = values.indptr.astype(values.indices.dtype, copy=False)
    return values


def dense(values: Any) -> np.ndarray:
    """Return a dense array as it is, and a sparse one with its zeros."""
    return values.toarray() if sparse.issparse(values) else values


def _rows(values: Matrix, samples: slice | Ints) -> Matrix:
    is_all = isinstance(samples, slice) and samples == slice(None)
    return values if is_all else values[samples]


def _sample(values: Matrix, position: int) -> Matrix:
    return values[position : position + 1]


def _batches(values: Matrix) -> Iterator[Matrix]:
    """Bound the working arrays. A sparse batch is a copy, which SciPy is free to sort in place."""
    return (values[rows] for rows in spans(values))


def _n_expressed(values: Matrix) -> Ints:
    return np.concatenate([(batch != 0).sum(axis=1) for batch in _batches(values)])


def _non_zeros(values: Matrix) -> np.ndarray:
    stored = values if isinstance(values, np.ndarray) else values.data
    return stored[(stored != 0) & ~np.isnan(stored)]


def _undone(logarithm: Logarithm, values: Matrix) -> Matrix:
    if isinstance(values, np.ndarray) or logarithm.offset != 1:  # only log(x + 1) leaves the zeros as they are
        return logarithm.undone(dense(values))
    return sparse.csr_array((logarithm.undone(values.data), values.indices, values.indptr), values.shape)


def _check_complete(values: Matrix, ranges: _Ranges, samples: pd.Index, genes: pd.Index, slot: str) -> None:
    if not (is_finite := np.isfinite(ranges.totals)).all():
        raise ValueError(
            f"{slot} has missing or infinite values, in samples {listed(samples[~is_finite])} and genes "
            f"{listed(genes[~np.isfinite(values.sum(axis=0))])}. Remove those genes or samples."
        )
    if not (ranges.smallest.any() or ranges.largest.any()):
        raise ValueError(f"{slot} is zero throughout. Give counts or TPM.")


def _scale_fault(values: Matrix, ranges: _Ranges) -> str | None:
    if ranges.smallest.min() < 0:
        return "scaled or logged"
    are_shares = any(np.allclose(ranges.totals[ranges.totals > 0], whole, rtol=0.01) for whole in (1, 100))
    return "logged" if not are_shares and ranges.largest.max() < LOG_CEILING and _may_be_logged(values) else None


def _may_be_logged(values: Matrix) -> bool:
    """Small values are logarithms unless nearly all are whole: log2(x + 1) of low counts is often whole too."""
    n_values = n_whole = 0
    for stored in map(_non_zeros, _batches(values)):
        if stored.max(initial=0) >= LOG_CEILING:
            return False
        n_values, n_whole = n_values + len(stored), n_whole + int(np.count_nonzero(stored == np.rint(stored)))
    return n_whole < 0.9 * n_values


def _logged_among_linear(values: Matrix, ranges: _Ranges) -> Bools:
    """Find the samples that are both small and flat beside the rest. A linear one on a small scale is only small."""
    is_small = ranges.largest < LOG_CEILING
    if is_small.all() or not is_small.any():
        return np.zeros(len(is_small), bool)
    peaks = ranges.largest * _n_expressed(values) / np.where(ranges.totals > 0, ranges.totals, 1)
    is_flat = peaks < min(MAX_LOG_PEAK, np.median(peaks[~is_small]) / 3)
    return np.array([flat and _may_be_logged(_sample(values, i)) for i, flat in enumerate(is_flat)])
