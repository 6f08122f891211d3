"""Judge from the values themselves whether a matrix is counts, normalised, logged or scaled."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from backdecon._types import Floats

LOG_CEILING = 40
"""No logarithm of an expression value reaches this, and linear values that are not whole numbers pass it."""
LOG_BASES = (np.e, 2.0, 10.0)


@dataclass(frozen=True)
class Scale:
    """The scale of a matrix of cells."""

    kind: Literal["counts", "normalised", "logged", "scaled"]
    """What the values are once `log_base` is undone. The last two cannot be used."""
    log_base: float | None = None

    def linear(self, values: np.ndarray) -> np.ndarray:
        """Undo ``log1p``, if it was applied."""
        if self.log_base is None:
            return values
        values = np.expm1(values.astype(np.float64) * np.log(self.log_base))
        return np.rint(values) if self.kind == "counts" else values


def judge_cells(cells: csr_array) -> Scale:
    """Judge a few hundred cells."""
    values = cells.data[cells.data != 0]
    if values.size == 0:
        return Scale("counts")
    if values.min() < 0:
        return Scale("scaled")
    if whole_share(values) == 1:
        return Scale("counts")
    if _has_equal_totals(cells, cells.data):
        return Scale("normalised")
    if values.max() < LOG_CEILING:
        for base in LOG_BASES:
            undone = Scale("normalised", base).linear(cells.data)
            if np.allclose(undone, np.rint(undone), rtol=1e-4, atol=0):
                return Scale("counts", base)
            if _has_equal_totals(cells, undone):
                return Scale("normalised", base)
    if _has_unit_variance(cells):
        return Scale("scaled")
    if are_counts(values):
        return Scale("counts")
    return Scale("logged" if values.max() < LOG_CEILING else "normalised")


def check_same_scale(scale: Scale, data: np.ndarray, indptr: np.ndarray, first_row: int, slot: str) -> None:
    """Refuse a block of linear rows in another scale: only the first cells were judged, and data get concatenated."""
    if scale.kind != "counts":
        return
    filled = np.flatnonzero(np.diff(indptr) >= 20)
    for row in filled[data[indptr[filled]] % 1 != 0][:1]:
        values = data[indptr[row] : indptr[row + 1]]
        if values.max() < LOG_CEILING and whole_share(values) == 0:
            raise ValueError(
                f"{slot} starts with counts, but the cell at position {first_row + row} looks logged. "
                "If data sets were concatenated, give all of them as raw counts."
            )


def whole_share(values: np.ndarray) -> float:
    """Return the share of whole numbers."""
    return float(np.mean(values == np.rint(values)))


def are_counts(non_zeros: np.ndarray) -> bool:
    """Tell counts from TPM and the like. Quantifiers that split ambiguous reads still leave many whole numbers."""
    return whole_share(non_zeros) > 0.2 and len(np.unique(non_zeros[:10_000])) > 1


def _are_equal(totals: Floats) -> bool:
    """Tell whether rows were scaled to one total, allowing for rounding and for a few genes removed since."""
    totals = totals[totals > 0]
    return len(totals) > 1 and bool(np.quantile(np.abs(totals / np.median(totals) - 1), 0.9) < 0.01)


def _has_equal_totals(cells: csr_array, values: np.ndarray) -> bool:
    return _are_equal(csr_array((values, cells.indices, cells.indptr), cells.shape).sum(axis=1, dtype=np.float64))


def _has_unit_variance(cells: csr_array) -> bool:
    """Detect scaling without centring, which leaves no negative value to betray it."""
    n_cells = cells.shape[0]
    common = np.bincount(cells.indices, minlength=cells.shape[1]) > 0.1 * n_cells
    variance = (cells.power(2).sum(axis=0) / n_cells - (cells.sum(axis=0) / n_cells) ** 2)[common]
    return variance.size >= 20 and bool(np.mean((variance > 0.5) & (variance < 2)) > 0.9)
