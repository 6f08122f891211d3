"""CIBERSORT's regression: linear ν-support-vector regression, with the best of three values of ν for each sample."""

from typing import NamedTuple, cast

import numpy as np

from backdecon._core.fractions import normalised
from backdecon._core.types import Floats
from backdecon._solvers.batches import map_batches
from backdecon._solvers.scaling import z_scores
from backdecon._solvers.svr import nu_svr

from .contract import Fit, Method, Problem

_NU = np.array([0.25, 0.5, 0.75])
_BATCH = 8


class SupportVectorFit(NamedTuple):
    """The chosen fit of each sample."""

    fractions: Floats
    """Zeros for a sample that is constant or gets no positive weight."""
    nu: Floats
    rmse: Floats
    """In standardised units; infinite where the fractions are zeros."""


def nusvr(signature: Floats, bulk: Floats) -> SupportVectorFit:
    """Fit each sample on the linear scale, without quantile normalisation."""
    design = z_scores(signature.reshape(-1, 1)).reshape(signature.shape)
    samples = z_scores(bulk).T

    def solve(batch: slice) -> SupportVectorFit:
        n = len(samples[batch])
        targets = samples[batch].repeat(len(_NU), axis=0)
        weights = nu_svr(design, targets, np.tile(_NU, n)) * targets.any(axis=1, keepdims=True)
        fractions = normalised(np.maximum(weights, 0), axis=1)
        rmse = np.sqrt(((fractions @ design.T - targets) ** 2).mean(axis=1))
        rmse[~fractions.any(axis=1)] = np.inf
        best = rmse.reshape(n, -1).argmin(axis=1)
        rows = len(_NU) * np.arange(n) + best
        return SupportVectorFit(fractions[rows], _NU[best], rmse[rows])

    return SupportVectorFit(*map(np.concatenate, zip(*map_batches(solve, len(samples), _BATCH, "nusvr"), strict=True)))


def fit(problem: Problem) -> Fit:
    """Run the regression on counts per million."""
    result = nusvr(cast("Floats", problem.signature), problem.bulk)
    return Fit(fractions=result.fractions, details={"nu": result.nu, "rmse": result.rmse})


METHOD = Method(
    name="nusvr",
    fit=fit,
    needs="signature",
    fraction="rna",
    paper="Newman et al., Nature Methods 12:453 (2015)",
    separable=True,
)
