"""The user's bulk samples as checked, linear arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from backdecon._core.messages import listed
from backdecon._core.types import MILLION, Bools, Floats, Ints

from .logarithm import Logarithm
from .rows import is_dask
from .scale import LOG_CEILING, are_counts, whole_share

Unit = Literal["tpm", "counts"]

MAX_LOG_PEAK = 10
"""A logged sample's largest value is under this many times its mean; a linear one's is hundreds of times."""


@dataclass(frozen=True)
class Bulk:
    """One matrix of the bulk."""

    values: np.ndarray
    """Samples x genes, as the user stores them."""
    totals: Floats
    depth: Floats | None
    """The totals, if they are counts."""
    columns: Ints
    """For each stored gene its position among the shared genes, or -1."""

    def per_million(self, genes: Ints) -> Floats:
        """Return the shared genes at these positions x samples, each sample scaled to a million over all its genes."""
        positions = np.full(self.columns.max() + 2, -1)  # the extra item maps -1 to itself
        positions[genes] = np.arange(len(genes))
        targets = positions[self.columns]
        stored = np.flatnonzero(targets >= 0)
        stored = stored[np.argsort(targets[stored], kind="stable")]
        values = np.ascontiguousarray(self.values[:, stored].T, dtype=np.float64)
        if len(stored) > len(genes):
            values = np.add.reduceat(values, np.searchsorted(targets[stored], np.arange(len(genes))))
        values *= MILLION / self.totals
        return values

    @cached_property
    def expressed(self) -> Bools:
        """For each shared gene, whether any sample has it."""
        matched = self.columns >= 0
        return np.bincount(self.columns[matched], self.values.max(axis=0)[matched]) > 0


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


def _read(adata: AnnData, layer: str | None, columns: Ints) -> Bulk:
    layers = [name for name in adata.layers if name is not None]
    if layer is not None and layer not in layers:
        raise KeyError(f"The bulk has no layer {layer!r}. Its layers: {listed(layers)}.")
    if layer is None and adata.X is None:
        raise ValueError(f"The bulk has no `.X`. Name a layer with `bulk_layer=`: {listed(layers)}.")
    values = _dense(adata.X if layer is None else adata.layers[layer])
    slot = "The bulk's " + ("`.X`" if layer is None else f"`.layers[{layer!r}]`")
    logarithm = Logarithm.stored(adata)
    # Linear layers often stand beside a logged `.X`.
    if logarithm is not None and _may_be_logged(values[~np.isnan(values)]):
        values, slot = logarithm.undone(values), f"{slot}, with log{logarithm.base:g} undone,"
    totals = values.sum(axis=1, dtype=np.float64)
    _check_complete(values, totals, adata.obs_names, adata.var_names, slot)
    if fault := _scale_fault(values, totals):
        usable = [name for name in layers if not _scale_fault(other := _dense(adata.layers[name]), other.sum(axis=1))]
        fix = " or ".join(f"bulk_layer={name!r}" for name in usable)
        raise ValueError(
            f"{slot} looks {fault} (values from {values.min():.3g} to {values.max():.3g}), and mixing is linear. "
            + (f"Pass {fix}." if usable else "Give counts or TPM, or a logarithm's `log_base=` to `bd.pp.combine`.")
        )
    if (is_logged := _logged_among_linear(values)).any():
        raise ValueError(
            f"{slot} looks logged in the samples {listed(adata.obs_names[is_logged])}, and linear in the others. "
            "If cohorts were merged, give all of them as counts or TPM."
        )
    first = values[0]
    return Bulk(values, totals, totals if are_counts(first[first != 0]) else None, columns)


def _dense(matrix: Any) -> np.ndarray:
    matrix = matrix.compute() if is_dask(matrix) else matrix
    matrix = matrix.to_memory() if hasattr(matrix, "to_memory") else matrix
    return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)


def _check_complete(values: np.ndarray, totals: Floats, samples: pd.Index, genes: pd.Index, slot: str) -> None:
    if not np.isfinite(totals).all():
        raise ValueError(
            f"{slot} has missing or infinite values, in samples {listed(samples[~np.isfinite(totals)])} and genes "
            f"{listed(genes[~np.isfinite(values).all(axis=0)])}. Remove those genes or samples."
        )
    if empty := [name for name, row in zip(samples[totals == 0], values[totals == 0], strict=True) if not row.any()]:
        raise ValueError(f"{slot} is zero throughout in samples {listed(empty)}. Remove those samples.")


def _scale_fault(values: np.ndarray, totals: Floats) -> str | None:
    if values.min() < 0:
        return "scaled or logged"
    are_shares = any(np.allclose(totals, whole, rtol=0.01) for whole in (1, 100))
    # One large value in the first sample settles it, without a pass over the rest.
    return "logged" if not are_shares and values[0].max() < LOG_CEILING and _may_be_logged(values) else None


def _may_be_logged(values: np.ndarray) -> bool:
    """Small values are logarithms unless nearly all are whole: log2(x + 1) of low counts is often whole too."""
    return bool(values.any() and values.max() < LOG_CEILING and whole_share(values[values != 0]) < 0.9)


def _logged_among_linear(values: np.ndarray) -> Bools:
    """Find the samples that are both small and flat beside the rest. A linear one on a small scale is only small."""
    largest = values.max(axis=1)
    is_small = largest < LOG_CEILING
    if is_small.all() or not is_small.any():
        return np.zeros(len(values), bool)
    peaks = largest * np.count_nonzero(values, axis=1) / values.sum(axis=1)
    is_flat = peaks < min(MAX_LOG_PEAK, np.median(peaks[~is_small]) / 3)
    return np.array([flat and _may_be_logged(sample) for flat, sample in zip(is_flat, values, strict=True)])
