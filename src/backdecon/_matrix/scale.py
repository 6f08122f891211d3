"""Judge from the values themselves whether a matrix is counts, normalised, logged or scaled."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from backdecon._core.types import Bools, Ints

from .molecules import are_recoverable, lowest_steps, nearness_to_counts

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

    def linear_rows(self, cells: csr_array) -> csr_array:
        """Undo ``log1p`` on a few cells."""
        return csr_array((self.linear(cells.data), cells.indices, cells.indptr), cells.shape)


def judge_cells(cells: csr_array, scattered: csr_array, noted_base: float | None) -> Scale:
    """Judge the first cells, and the genes' variances in scattered ones.

    The base that scanpy noted counts only where the values look logged.
    """
    scale = _likeliest_scale(cells, scattered, noted_base)
    if scale.kind != "normalised":
        return scale
    # Logging twice, or normalising after the logarithm, leaves two molecules at less than twice the value of one.
    linear = scale.linear_rows(cells)
    return Scale("logged") if lowest_steps(linear)[1] < 1.9 and not are_recoverable(linear) else scale


def _likeliest_scale(cells: csr_array, scattered: csr_array, noted_base: float | None) -> Scale:
    values = cells.data[cells.data != 0]
    if values.size == 0:
        return Scale("counts")
    if values.min() < 0:
        return Scale("scaled")
    if whole_share(values) == 1:
        is_rounded_cpm = values.min() > 1 and lowest_steps(cells)[0] > 5
        return Scale("normalised" if is_rounded_cpm else "counts")
    if has_equal_totals(cells):
        return Scale("normalised")
    undone: dict[float | None, csr_array]
    undone = {base: Scale("normalised", base).linear_rows(cells) for base in LOG_BASES if values.max() < LOG_CEILING}
    for base, linear in undone.items():
        # Large values are all near a whole number.
        if linear.data.min() < 100 and np.allclose(linear.data, np.rint(linear.data), rtol=1e-4, atol=0):
            return Scale("counts", base)
        if has_equal_totals(linear):
            return Scale("normalised", base)
    if _are_square_roots(cells):
        return Scale("scaled")
    # Totals are unequal once genes were removed, or where the cells were divided by size factors.
    candidates = {None: cells, **undone}
    nearness = {base: nearness_to_counts(linear) for base, linear in candidates.items()}
    nearest, *others = sorted(nearness, key=lambda base: -nearness[base])
    if nearest and nearness[nearest] > max(0.25, nearness[others[0]] + 0.15):
        return Scale("normalised", nearest)
    for factor_base in (nearest, *others):
        if whole_share(values) < 0.9 and are_recoverable(candidates[factor_base]):
            return Scale("normalised", factor_base)
    if _has_unit_variance(scattered):
        return Scale("scaled")
    if are_counts(values):
        return Scale("counts")
    if not undone or _are_reduced_counts(values):
        is_mixed = any(map(_is_log1p_of_counts, np.split(cells.data, cells.indptr[1:-1])))
        return Scale("logged" if is_mixed else "normalised")
    bases = [noted_base] if noted_base else [base for base in undone if _are_most_of_a_round_total(undone[base])]
    return Scale("normalised", bases[0]) if len(bases) == 1 else Scale("logged")


def check_same_scale(scale: Scale, data: np.ndarray, indptr: np.ndarray, positions: Ints, slot: str) -> None:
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
                f"{slot} starts with {start}, but the cell at position {positions[row]} looks {found}. "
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
    if len(cell) < TELLING_VALUES or whole_share(cell) > 0:
        return False
    return (
        _are_multiples(cell)
        or _is_log1p_of_counts(cell)
        or (cell.max() < LOG_CEILING and not _are_reduced_counts(cell))
    )


def _are_reduced_counts(non_zeros: np.ndarray) -> bool:
    """Tell counts from which ambient RNA was subtracted: most lie a little below a whole number, the ones included."""
    return bool(np.mean(np.ceil(non_zeros) - non_zeros < 0.25) > 0.6 and np.mean(non_zeros <= 1) > 0.1)


def _are_most_of_a_round_total(cells: csr_array) -> bool:
    """Tell cells that were scaled to 10,000 or a million before some genes were removed."""
    low, largest = np.quantile(cells.sum(axis=1), [0.1, 1])
    return any(0.7 < largest / target < 1.001 and low > 0.4 * target for target in (1e4, 1e5, 1e6))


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
    return np.allclose(squares, np.rint(squares), rtol=1e-5, atol=0) or has_equal_totals(cells.power(2))


def has_equal_totals(cells: csr_array) -> bool:
    """Tell whether rows were scaled to one total, allowing for rounding and for a few genes removed since."""
    totals = cells.sum(axis=1, dtype=np.float64)
    totals = totals[totals > 0]
    return len(totals) > 1 and bool(np.quantile(np.abs(totals / np.median(totals) - 1), 0.9) < 0.01)


def _has_unit_variance(cells: csr_array) -> bool:
    """Detect scaling without centring, which leaves no negative value to betray it."""
    n_cells = cells.shape[0]
    common = np.bincount(cells.indices, minlength=cells.shape[1]) > 0.1 * n_cells
    variance = (cells.power(2).sum(axis=0) / n_cells - (cells.sum(axis=0) / n_cells) ** 2)[common]
    return variance.size >= 20 and bool(np.mean((variance > 0.5) & (variance < 2)) > 0.9)
