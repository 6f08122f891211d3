"""DWLS: least squares weighted by the inverse square of the fitted expression, up to a cap chosen for each sample."""

from typing import NamedTuple, cast

import numpy as np

from backdecon._core.messages import progress, warn
from backdecon._core.types import Floats, Ints
from backdecon._solvers.gram import WeightedGram, pair_index
from backdecon._solvers.least_squares import least_squares
from backdecon._solvers.nnls import nnls
from backdecon._solvers.scaling import shares

from .contract import Fit, Method, Problem
from .dwls_subsets import N_SUBSETS, gene_subsets

_TOLERANCE = 0.01
_MAX_ROUNDS = 1000
_STEP = 0.2


class DampenedFit(NamedTuple):
    """DWLS's answer for each sample."""

    fractions: Floats
    dampening: Ints
    """The paper's j: weights are capped at 2^(j - 1). Zero where none could be chosen and the fit is unweighted."""
    rounds: Ints


def dwls(signature: Floats, bulk: Floats) -> DampenedFit:
    """Fit each sample. As in the original, the answer depends on the order of the genes and on the bulk's units."""
    x = nnls(signature.T @ signature, bulk.T @ signature)
    samples = progress(range(len(x)), "dwls")
    dampening = np.array([_choose_dampening(signature, bulk[:, i], x[i]) for i in samples])
    caps = 2.0 ** np.maximum(dampening - 1, 0)

    gram = WeightedGram(signature)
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
    return DampenedFit(shares(x, axis=1), dampening, rounds)


def _uncapped_weights(fitted: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.divide(fitted.max(axis=0), fitted, out=np.full(fitted.shape, np.inf), where=fitted > 0) ** 2


def _choose_dampening(signature: Floats, sample: Floats, start: Floats) -> int:
    """Return the j at which unconstrained fits to random halves of the genes vary least."""
    n_genes, k = signature.shape
    weights = _uncapped_weights(signature @ start)
    finite = np.isfinite(weights)
    n_caps = max(int(np.ceil(np.log2(weights.max(where=finite, initial=1)))), 1)
    caps = 2.0 ** np.arange(n_caps)

    # Genes between two successive caps count by their own weight under every higher cap, and by the cap under every
    # lower one. So two sums for each such band give the normal equations of all caps, in one pass over the genes.
    bands = np.searchsorted(caps, weights)
    columns, subsets = np.column_stack([signature, sample]), gene_subsets(n_genes)
    equations = np.zeros((n_caps, (k + 1) * (k + 2) // 2, N_SUBSETS))
    capped = np.zeros_like(equations)
    for band in np.unique(bands):
        genes = np.flatnonzero(bands == band)
        gram, members = WeightedGram(columns[genes]), subsets[genes].astype(float)
        if band < n_caps:
            equations[band] = gram.packed(members * weights[genes, None])
        if band > 0:
            capped[band - 1] = gram.packed(members)
    for j in range(1, n_caps):
        equations[j] += equations[j - 1]
        capped[-j - 1] += capped[-j]
    capped *= caps[:, None, None]
    equations += capped

    unpacked = np.hstack(list(equations))[pair_index(k + 1)].T
    fits, full_rank = least_squares(unpacked[:, :k, :k], unpacked[:, :k, k])
    spread = shares(fits, axis=1).reshape(n_caps, N_SUBSETS, k).var(axis=1).mean(axis=1)
    usable = full_rank.reshape(n_caps, N_SUBSETS).all(axis=1)
    return int(np.where(usable, spread, np.inf).argmin()) + 1 if usable.any() else 0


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
