"""MuSiC: least squares that gives little weight to the genes whose expression varies between donors."""

from typing import cast

import numpy as np

from backdecon._core.types import MILLION, Floats
from backdecon._reference.reference import DonorStatistics, Reference
from backdecon._solvers.batches import map_batches
from backdecon._solvers.gram import WeightedGram
from backdecon._solvers.nnls import nnls
from backdecon._solvers.scaling import shares

from .contract import Fit, Method, Problem

_VARIANCE_FLOOR = 1e-4
_TOLERANCE = 0.01
_MAX_ROUNDS = 1001
_SAMPLE_TOTAL = 100
_BATCH = 32


def music(donors: DonorStatistics, bulk: Floats) -> Floats:
    """Return fractions of cells, samples x types."""
    genes, scale = donors.mean.any(axis=1), donors.cell_size / MILLION
    design, variance = donors.mean[genes] * scale, donors.variance[genes] * scale**2
    gram = WeightedGram(design)

    def solve(batch: slice) -> Floats:
        y = _SAMPLE_TOTAL * shares(bulk[genes, batch], axis=0).T.copy()
        observed = (y > 0).astype(float)
        x = nnls(gram(observed.T), y @ design)
        squared_residual = (y - x @ design.T) ** 2
        active = np.arange(len(x))
        for round_ in range(_MAX_ROUNDS):
            previous = x[active]
            weights = observed / (_VARIANCE_FLOOR + squared_residual + previous**2 @ variance.T)
            x[active] = current = nnls(gram(weights.T), (weights * y) @ design, previous)
            moved = np.abs(shares(current, axis=1) - shares(previous, axis=1)).sum(axis=1)
            if not (going := (moved >= _TOLERANCE) | (round_ == 0)).any():
                break
            if not going.all():
                active, y, observed, weights = active[going], y[going], observed[going], weights[going]
            # Not ordinary reweighting: the original feeds the weighted residual back.
            squared_residual = weights * (y - x[active] @ design.T) ** 2
        return shares(x, axis=1)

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
