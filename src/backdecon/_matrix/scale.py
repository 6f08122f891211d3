"""Judge from the values themselves whether a matrix is counts, normalised, logged or scaled."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from backdecon._core.types import Bools, Floats

LOG_CEILING = 40
"""No logarithm of an expression value reaches this, and linear values that are not whole numbers pass it."""
LOG_BASES = (np.e, 2.0, 10.0)
IMPLAUSIBLE = 1e9
"""No cell has this much of one gene, so undoing a logarithm gives it only where none was taken."""
TELLING_VALUES = 20
"""A cell with fewer genes cannot show its scale."""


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
        values = np.multiply(values, np.log(self.log_base), dtype=np.float64)
        # Values that were never logged must not overflow before `check_same_scale` can name them.
        if values.size and values.max() > LOG_CEILING:
            values[np.isfinite(values) & (values > LOG_CEILING)] = LOG_CEILING
        np.expm1(values, out=values)
        return np.rint(values, out=values) if self.kind == "counts" else values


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
    if _has_unit_variance(cells) or _are_square_roots(cells):
        return Scale("scaled")
    if are_counts(values):
        return Scale("counts")
    rows = np.split(cells.data, cells.indptr[1:-1])
    return Scale("logged" if values.max() < LOG_CEILING or any(map(_is_log1p_of_counts, rows)) else "normalised")


def check_same_scale(scale: Scale, data: np.ndarray, indptr: np.ndarray, first_row: int, slot: str) -> None:
    """Refuse a block of linear rows in another scale: only the first cells were judged, and data get concatenated.

    This runs on every block, so one value of each row picks a suspect, and only that row is examined.
    """
    filled = np.flatnonzero(np.diff(indptr) >= TELLING_VALUES)
    if not len(filled):
        return
    leading = data[indptr[filled]]
    is_other: Callable[[np.ndarray], bool]
    if scale.log_base is not None:
        start, found, is_other = "logged values", "not logged", partial(_was_never_logged, scale.log_base)
        largest = np.searchsorted(indptr, data.argmax(), side="right") - 1
        suspects = [largest, *filled[_are_near_whole(np.log1p(leading) / np.log(scale.log_base))][-1:]]
    elif scale.kind == "counts":
        start, found, is_other = "counts", "logged or normalised", _is_no_counts
        suspects = [*filled[leading != np.rint(leading)][:1]]
    else:
        start, found, is_other = "normalised values", "logged", _is_log1p_of_counts
        suspects = [filled[-1]]
    for row in suspects:
        if is_other(data[indptr[row] : indptr[row + 1]]):
            raise ValueError(
                f"{slot} starts with {start}, but the cell at position {first_row + row} looks {found}. "
                "If data sets were concatenated, give all of them as raw counts."
            )


def whole_share(values: np.ndarray) -> float:
    """Return the share of whole numbers."""
    return float(np.mean(values == np.rint(values)))


def are_counts(non_zeros: np.ndarray) -> bool:
    """Tell counts from TPM and the like. Quantifiers that split ambiguous reads still leave many whole numbers."""
    return whole_share(non_zeros) > 0.2 and len(np.unique(non_zeros[:10_000])) > 1


def _are_near_whole(values: np.ndarray) -> Bools:
    return np.abs(values - np.rint(values)) < 0.01


def _are_multiples(values: np.ndarray) -> bool:
    """Tell whether a cell's positive values are its counts times one factor."""
    return bool(_are_near_whole(values / values.min()).all())


def _is_no_counts(cell: np.ndarray) -> bool:
    cell = cell[cell > 0]
    return len(cell) >= TELLING_VALUES and whole_share(cell) == 0 and (cell.max() < LOG_CEILING or _are_multiples(cell))


def _is_log1p_of_counts(cell: np.ndarray) -> bool:
    cell = cell[cell > 0].astype(np.float64)
    if len(cell) < TELLING_VALUES or cell.max() >= LOG_CEILING:
        return False
    return _are_multiples(np.expm1(cell)) and not _are_multiples(cell)


def _was_never_logged(base: float, undone: np.ndarray) -> bool:
    stored = np.log1p(undone[undone > 0]) / np.log(base)
    are_whole = len(np.unique(stored)) > 3 and _are_near_whole(stored).all()
    return bool(are_whole or undone.max(initial=0) > IMPLAUSIBLE)


def _are_square_roots(cells: csr_array) -> bool:
    squares = cells.data.astype(np.float64) ** 2
    return np.allclose(squares, np.rint(squares), rtol=1e-5, atol=0) or _has_equal_totals(cells, squares)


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
