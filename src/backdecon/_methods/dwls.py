"""DWLS: least squares weighted by the inverse square of the fitted expression, up to a cap chosen for each sample."""

from typing import NamedTuple, cast

import numpy as np

from backdecon._core.fractions import normalised
from backdecon._core.messages import warn
from backdecon._core.types import Bools, Floats, Ints
from backdecon._solvers.batches import map_batches
from backdecon._solvers.gram import WeightedGram
from backdecon._solvers.nnls import nnls

from .contract import Fit, Method, Problem
from .dwls_cap import choose_dampening
from .dwls_subsets import gene_subsets

_TOLERANCE = 0.01
_MAX_ROUNDS = 1000
_STEP = 0.2
_BATCH = 8


class DampenedFit(NamedTuple):
    """DWLS's answer for each sample."""

    fractions: Floats
    dampening: Ints
    """The paper's j: weights are capped at 2^(j - 1). Zero where none could be chosen and the fit is unweighted."""
    rounds: Ints


def dwls(signature: Floats, bulk: Floats) -> DampenedFit:
    """Fit each sample. As in the original, the answer depends on the order of the genes and on the bulk's units."""
    gram, subsets = WeightedGram(signature), gene_subsets(len(signature))
    start = nnls(signature.T @ signature, bulk.T @ signature)

    def solve(batch: slice) -> DampenedFit:
        return _fit_batch(signature, gram, subsets, bulk[:, batch], start[batch].copy())

    return DampenedFit(*map(np.concatenate, zip(*map_batches(solve, len(start), _BATCH, "dwls"), strict=True)))


def _fit_batch(signature: Floats, gram: WeightedGram, subsets: Bools, bulk: Floats, x: Floats) -> DampenedFit:
    samples = zip(bulk.T, x, _uncapped_weights(signature @ x.T).T, strict=True)
    dampening = np.array([choose_dampening(signature, *sample, subsets) for sample in samples])
    caps = 2.0 ** np.maximum(dampening - 1, 0)
    rounds = np.zeros(len(x), dtype=int)
    active = np.arange(len(x))
    for _ in range(_MAX_ROUNDS):
        weights = np.minimum(_uncapped_weights(signature @ x[active].T), caps[active])
        move = _STEP * (nnls(gram(weights), (weights * bulk[:, active]).T @ signature, x[active]) - x[active])
        x[active] += move
        rounds[active] += 1
        active = active[np.abs(move).sum(axis=1) > _TOLERANCE]
        if not len(active):
            break
    return DampenedFit(normalised(x, axis=1), dampening, rounds)


def _uncapped_weights(fitted: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.divide(fitted.max(axis=0), fitted, out=np.full(fitted.shape, np.inf), where=fitted > 0) ** 2


def fit(problem: Problem) -> Fit:
    """Run DWLS on counts per million, with the genes in the order of their names."""
    order = np.argsort(problem.genes)
    result = dwls(cast("Floats", problem.signature)[order], problem.bulk[order])
    if not result.dampening.all():
        warn(
            f"DWLS fitted {(result.dampening == 0).sum():,} samples without weights, because random halves of the "
            f"{len(order):,} genes cannot tell the {len(problem.types)} types apart. Give more markers for each type."
        )
    return Fit(fractions=result.fractions, details={"dampening": result.dampening, "rounds": result.rounds})


METHOD = Method(
    name="dwls",
    fit=fit,
    needs="signature",
    fraction="rna",
    paper="Tsoucas et al., Nature Communications 10:2975 (2019)",
    separable=True,
)
