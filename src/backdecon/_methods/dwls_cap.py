"""DWLS's cap on the weights: the one under which unconstrained fits to random halves of the genes vary least."""

import numpy as np
from numpy.typing import DTypeLike

from backdecon._core.fractions import normalised
from backdecon._core.kernels import kernel
from backdecon._core.types import Bools, Floats
from backdecon._solvers.gram import WeightedGram
from backdecon._solvers.least_squares import DEPENDENT, packed_least_squares

FEW_TYPES = 24
"""Up to so many types, every cap is tried on every subset."""
_MARGINS = (1.15, 2)
# With less of a column outside the span of the others, single precision loses the third digit of a fit.
_INDEPENDENT_IN_SINGLE = 1e-4
_LONG_BAND = 256
_EQUATION_BYTES = 2**27


def choose_dampening(signature: Floats, sample: Floats, start: Floats, weights: Floats, subsets: Bools) -> int:
    """Return the paper's j for a cap of 2^(j - 1), given the fit `start` and its uncapped weights; 0 if none works."""
    n_caps = max(int(np.ceil(np.log2(weights.max(where=np.isfinite(weights), initial=1)))), 1)
    order = np.argsort(weights)
    # Fitting the residual keeps rounding errors small beside the differences between subsets.
    columns = np.column_stack([signature, sample - signature @ start])[order]
    halves = _Halves(columns / (np.abs(columns).max() or 1), weights[order], start)
    subsets, caps = subsets[order], 2.0 ** np.arange(n_caps)

    # The spread is then a mean over many types, and so smooth that its expectation shows which caps have no chance.
    if len(start) > FEW_TYPES and n_caps < np.finfo(np.float32).maxexp // 2:
        expected = halves.expected_spread(caps)
        for margin in _MARGINS:
            close = np.flatnonzero(~(expected > margin * expected.min()))
            first, last = close[0], min(close[-1] + 1, n_caps - 1)
            spread, independence = halves.spread(caps[first : last + 1], subsets, np.float32)
            if independence.min() < _INDEPENDENT_IN_SINGLE:
                break
            best = int(first + spread.argmin())
            if (first < best or first == 0) and (best < last or last == n_caps - 1):
                return best + 1

    spread, independence = halves.spread(caps, subsets, np.float64)
    usable = independence > DEPENDENT
    return int(np.where(usable, spread, np.inf).argmin()) + 1 if usable.any() else 0


class _Halves:
    """One sample's regressions. Genes are in the order of their weights, and the last column is the target."""

    def __init__(self, columns: Floats, weights: Floats, start: Floats) -> None:
        self._columns, self._weights, self._start = columns, weights, start

    def spread(self, caps: Floats, subsets: Bools, dtype: DTypeLike) -> tuple[Floats, Floats]:
        """Return for each cap the variance of the fractions over the subsets, and the worst fit's independence."""
        k, n_subsets = len(self._start), subsets.shape[1]
        n_parts = min(1 + len(caps) * n_subsets * k**2 * np.dtype(dtype).itemsize // 2 // _EQUATION_BYTES, n_subsets)
        fits, independence = [], []
        for part in np.array_split(subsets, n_parts, axis=1):
            equations = self._equations(caps.astype(dtype), part.astype(dtype))
            changes, least = packed_least_squares(equations.reshape(len(equations), -1), k)
            fits.append(normalised(changes + self._start[:, None], axis=0).reshape(k, len(caps), -1))
            independence.append(least.reshape(len(caps), -1))
        return np.concatenate(fits, axis=2).var(axis=2).mean(axis=0), np.hstack(independence).min(axis=1)

    def expected_spread(self, caps: Floats) -> Floats:
        """Return the sandwich estimate of `spread`, up to a factor. It is worked out at every third cap."""
        nodes = np.union1d(caps[::3], caps[-1])
        weights = np.minimum(self._weights[:, None] / nodes, 1)
        design, target = self._columns[:, :-1], self._columns[:, -1:]
        gram = WeightedGram(design, np.float32)
        normal = gram(weights)
        inverse = np.linalg.inv(normal + np.eye(design.shape[1]) * (1e-6 * normal + np.finfo(np.float32).tiny))
        changes = np.einsum("ckl,lc->kc", inverse, design.T @ (weights * target))
        scores = weights * (target - design @ changes)
        scale = np.abs(scores).max(axis=0) + np.finfo(np.float32).tiny
        fits = changes + self._start[:, None]
        shares = normalised(fits.T)
        slopes = (inverse - shares[:, :, None] * inverse.sum(axis=1, keepdims=True)) * scale[:, None, None]
        variance = (slopes @ gram((scores / scale) ** 2) * slopes).sum(axis=(1, 2))
        return np.interp(np.log2(caps), np.log2(nodes), np.abs(variance) / np.maximum(fits.sum(axis=0) ** 2, 1e-30))

    def _equations(self, caps: Floats, subsets: Floats) -> Floats:
        """Return the packed normal equations, entries x caps x subsets.

        Genes between two successive caps count by their own weight under every higher cap, and by the cap under every
        lower one. So two running sums over such bands of genes serve all the caps.
        """
        columns, width = self._columns.astype(caps.dtype), self._columns.shape[1]
        edges = [0, *np.searchsorted(self._weights, caps, side="right"), len(columns)]
        weighted = subsets[: edges[-2]] * self._weights[: edges[-2], None].astype(caps.dtype)
        capped, uncapped = np.zeros((2, width * (width + 1) // 2, subsets.shape[1]), caps.dtype)
        equations = np.empty((len(capped), len(caps), subsets.shape[1]), caps.dtype)
        for j in reversed(range(len(caps))):
            band = slice(edges[j + 1], edges[j + 2])
            capped += _packed_grams(columns[band], subsets[band])
            np.multiply(capped, caps[j], out=equations[:, j])
        for j in range(len(caps)):
            band = slice(edges[j], edges[j + 1])
            uncapped += _packed_grams(columns[band], weighted[band])
            equations[:, j] += uncapped
        return equations[:-1]


def _packed_grams(columns: Floats, weights: Floats) -> Floats:
    """Return the lower triangle of the columns' Gram matrix under each set of weights, entries x sets."""
    n_genes, width = columns.shape
    if n_genes > _LONG_BAND:
        return WeightedGram(columns, columns.dtype)(weights)[:, np.tri(width, dtype=bool)].T
    products = np.empty((n_genes, width * (width + 1) // 2), columns.dtype)
    _multiply_pairs(columns, products)
    return products.T @ weights


@kernel()
def _multiply_pairs(columns: Floats, products: Floats) -> None:
    for gene, row in enumerate(columns):
        for i, value in enumerate(row):
            out = products[gene, i * (i + 1) // 2 :]
            for j in range(i + 1):
                out[j] = value * row[j]
