"""MuSiC: least squares that gives little weight to the genes whose expression varies between donors."""

from typing import cast

import numpy as np

from backdecon._core.fractions import normalised
from backdecon._core.types import MILLION, Floats
from backdecon._reference.reference import DonorStatistics, Reference
from backdecon._solvers.batches import map_batches
from backdecon._solvers.gram import WeightedGram
from backdecon._solvers.nnls import nnls

from .contract import Fit, Method, Problem

_VARIANCE_FLOOR = 1e-4
_TOLERANCE = 0.01
_MAX_ROUNDS = 1001
_SAMPLE_TOTAL = 100
_BATCH = 20
EXACT_PRODUCTS = 2**23
"""Up to so many genes x types², every round is exact. Beyond, the Gram matrices would be most of the work."""
_STRONG_SHARE = 0.125
_ROUNDS_KEPT = 16


def music(donors: DonorStatistics, bulk: Floats) -> Floats:
    """Return fractions of cells, samples x types.

    A large job works in single precision, and keeps the faint genes' part of the Gram matrices for some rounds. Their
    weights change little, and the slope is always exact, so the error is a small part of one round's step.
    """
    scale, strength = donors.cell_size / MILLION, np.linalg.norm(donors.mean, axis=1)
    genes = np.argsort(-strength, kind="stable")[: np.count_nonzero(strength)]
    n_strong = max(int(_STRONG_SHARE * len(genes)), EXACT_PRODUCTS // len(scale) ** 2)
    dtype: type[np.floating] = np.float64 if n_strong >= len(genes) else np.float32
    design, variance = (donors.mean[genes] * scale).astype(dtype), (donors.variance[genes] * scale**2).astype(dtype)
    strong_gram, faint_gram = WeightedGram(design[:n_strong], dtype), WeightedGram(design[n_strong:], dtype)

    def solve(batch: slice) -> Floats:
        y = (_SAMPLE_TOTAL * normalised(bulk[genes, batch], axis=0).T).astype(dtype, order="C")
        observed, weights, residual, scratch = np.sign(y), np.sign(y), y.copy(), np.empty_like(y)
        x: Floats = np.zeros((len(y), len(scale)))
        fractions, active = x.copy(), np.arange(len(y))
        # The weights swing to and fro, so odd and even rounds each have their own.
        faint = np.empty((2, len(y), len(scale), len(scale)))
        for round_ in range(_MAX_ROUNDS + 1):
            if round_ < _ROUNDS_KEPT or round_ % _ROUNDS_KEPT < 2:
                faint[round_ % 2] = faint_gram(weights[:, n_strong:].T)
            gram = strong_gram(weights[:, :n_strong].T) + faint[round_ % 2]
            slope = np.multiply(weights, residual, out=scratch[: len(x)]) @ design
            x = nnls(gram, slope + np.vecdot(gram, x[:, None]), x if round_ else None)
            moved = np.abs(normalised(x, axis=1) - fractions[active]).sum(axis=1)
            fractions[active] = normalised(x, axis=1)
            if not (going := (moved >= _TOLERANCE) | (round_ < 2)).any():
                break
            if not going.all():
                active, x, y, observed, weights = (own[going] for own in (active, x, y, observed, weights))
                faint, residual = faint[:, going], residual[: len(x)]
            np.subtract(y, np.matmul(x.astype(dtype), design.T, out=residual), out=residual)
            # Not ordinary reweighting: the original feeds the weighted residual back.
            weights *= residual
            weights *= residual
            weights += np.matmul((x**2).astype(dtype), variance.T, out=scratch[: len(x)])
            weights += _VARIANCE_FLOOR
            np.divide(observed, weights, out=weights)
        return fractions

    return np.concatenate(map_batches(solve, bulk.shape[1], _BATCH, "music"))


def fit(problem: Problem) -> Fit:
    """Run MuSiC on all shared genes."""
    donors = cast("DonorStatistics", cast("Reference", problem.reference).donors)
    return Fit(fractions=music(donors, problem.bulk), cell_size=donors.cell_size)


METHOD = Method(
    name="music",
    fit=fit,
    needs="cells",
    fraction="cell",
    paper="Wang et al., Nature Communications 10:380 (2019)",
    genes="all",
    needs_counts=True,
    min_donors=2,
    separable=True,
)
