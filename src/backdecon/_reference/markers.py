"""Rules that choose marker genes. Each compares a gene's highest type with all the others."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from scipy.special import stdtr

from backdecon._core.types import Bools, Floats, GeneGroups, Ints

from .reference import Reference

Rule = Literal["snr", "t-test", "overwhelming"]


def select_markers(
    reference: Reference,
    eligible: Bools,
    *,
    method: Rule = "snr",
    min_genes: int = 30,
    max_genes: int | None = 100,
) -> GeneGroups:
    """Give each type the genes that pass the rule, best first, and the next best while it has too few."""
    top = reference.mean.argmax(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        score, passes = RULES[method](reference, top)
    eligible = eligible & (reference.mean.max(axis=1) > 0) & ~np.isnan(score)
    chosen = []
    for k in range(len(reference.types)):
        own = np.flatnonzero(eligible & (top == k))
        own = own[np.lexsort((-_of_top(reference.mean[own], top[own])[:, 0], -score[own], ~passes[own]))]
        chosen.append(own[: max(min_genes, np.count_nonzero(passes[own]))][:max_genes])
    genes = np.concatenate(chosen)
    return GeneGroups.of(genes, top[genes], reference.types)


def _signal_to_noise(reference: Reference, top: Ints) -> tuple[Floats, Bools]:
    sd = np.sqrt(reference.variance)
    score = _weakest(2 * (_of_top(reference.mean, top) - reference.mean) / (_of_top(sd, top) + sd), top)
    return score, score >= 0.5


def _t_test(reference: Reference, top: Ints) -> tuple[Floats, Bools]:
    """Welch's one-tailed test, of genes that three quarters of the type's cells have."""
    error = reference.variance / reference.n_cells
    joint_error = _of_top(error, top) + error
    t = (_of_top(reference.mean, top) - reference.mean) / np.sqrt(joint_error)
    share = error**2 / np.maximum(reference.n_cells - 1, 1)
    confidence = np.where(np.isinf(t), 1, stdtr(joint_error**2 / (_of_top(share, top) + share), t))
    is_common = _of_top(reference.n_detected / reference.n_cells, top)[:, 0] >= 0.75
    return _weakest(t, top), is_common & (_weakest(confidence, top) > 0.95)


def _overwhelming(reference: Reference, top: Ints) -> tuple[Floats, Bools]:
    score = 2 * _of_top(reference.mean, top)[:, 0] - reference.mean.sum(axis=1)
    return score, score >= 0


def _of_top(values: Floats, top: Ints) -> Floats:
    return np.take_along_axis(values, top[:, None], axis=1)


def _weakest(contrasts: Floats, top: Ints) -> Floats:
    return np.where(np.arange(contrasts.shape[1]) == top[:, None], np.inf, contrasts).min(axis=1)


RULES: dict[str, Callable[[Reference, Ints], tuple[Floats, Bools]]] = {
    "snr": _signal_to_noise,
    "t-test": _t_test,
    "overwhelming": _overwhelming,
}
