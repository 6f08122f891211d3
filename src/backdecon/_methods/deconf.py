"""deconf: alternating least squares, in Repsilber's original version and in CellMix's fast one.

Both divide each sample by its mean, keep the profiles at mean one and each sample's weights at sum one, and stop at
the first step that does not lower the largest singular value of the residual.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from backdecon._core.fractions import normalised
from backdecon._core.types import Floats
from backdecon._solvers.inexact_nnls import inexact_nnls
from backdecon._solvers.nnls import nnls

from .contract import Fit, Method, Problem
from .factorisation import Factors, factorise

Solver: TypeAlias = Callable[[Floats, Floats, Floats], Floats]

MAX_STEPS = 1_000
MAX_STARTS = 1_000
_FIRST_STARTS = 10
_HOPELESS = 12
"""If starts leave so many components unused on average, fewer than one in e¹² will use them all."""


def deconf_original(bulk: Floats, start: Factors) -> Factors:
    """Alternate the original program's inexact solver from a start. `rounds` counts single steps."""
    return _alternate(bulk, start, inexact_nnls, MAX_STEPS, lambda _: False)


def deconf_fast(bulk: Floats, start: Floats) -> Factors:
    """Alternate exact NNLS from these profiles. Gives up as soon as no sample uses one of the components."""
    weights = np.ones((start.shape[1], bulk.shape[1]))
    return _alternate(bulk, Factors(start, weights), _exact_nnls, 2 * MAX_STEPS, _has_unused_component)


def _exact_nnls(design: Floats, targets: Floats, previous: Floats) -> Floats:
    return nnls(design.T @ design, targets.T @ design, previous)


def _has_unused_component(weights: Floats) -> bool:
    return not weights.any(axis=1).all()


def _alternate(
    bulk: Floats, start: Factors, solve: Solver, max_steps: int, give_up: Callable[[Floats], bool]
) -> Factors:
    data = bulk / bulk.mean(axis=0)
    residual_norm = _SpectralResidual(data)
    profiles, weights = normalised(start.profiles, axis=0) * len(data), normalised(start.weights, axis=0)
    error = np.inf
    for step in range(1, max_steps + 1):
        fits_weights = step % 2 == 1
        if fits_weights:
            trial = profiles, solve(profiles, data, weights.T).T
        else:
            trial = solve(weights.T, data.T, profiles), weights
        previous, error = error, residual_norm(*trial)
        if not error < previous:
            break
        profiles, weights = normalised(trial[0], axis=0) * len(data), normalised(trial[1], axis=0)
        if give_up(weights):
            break
    return Factors(profiles, weights, step)


class _SpectralResidual:
    """The largest singular value of ``data - profiles @ weights``, from the Gram matrix of the data's shorter side."""

    def __init__(self, data: Floats) -> None:
        self._wide = data.shape[1] > data.shape[0]
        self._data = data.T if self._wide else data
        # Lanczos iteration fails on a matrix of zeros, so the identity is added here and taken off the eigenvalue.
        self._gram = self._data.T @ self._data + np.eye(min(data.shape))
        self._guess = np.cos(np.arange(len(self._gram)))

    def __call__(self, profiles: Floats, weights: Floats) -> float:
        from scipy.sparse.linalg import eigsh

        left, right = (weights.T, profiles.T) if self._wide else (profiles, weights)
        half = left.T @ self._data - left.T @ left @ right / 2
        gram = self._gram - np.vstack([right, half]).T @ np.vstack([half, right])
        # The eigenvalue's error is about the square of the tolerance.
        (largest,) = eigsh(gram, 1, v0=self._guess, ncv=min(10, len(gram)), tol=1e-4, return_eigenvectors=False)
        return np.sqrt(max(largest - 1, 0))


def _on_the_scale_of(bulk: Floats, factors: Factors) -> Factors:
    profiles, weights, steps = factors
    return Factors(np.maximum(profiles, 0) * bulk.mean(), np.maximum(weights, 0), steps)


def fit_original(problem: Problem) -> Fit:
    """Factor the bulk from one random start."""

    def solve(bulk: Floats, _: Floats | None) -> Factors:
        (n_genes, n_samples), n_types = bulk.shape, len(problem.types)
        start = Factors(
            problem.rng.integers(1, n_genes * n_types, (n_genes, n_types), endpoint=True).astype(float),
            problem.rng.integers(10, 10 * n_types * n_samples, (n_types, n_samples), endpoint=True) / 10,
        )
        return _on_the_scale_of(bulk, deconf_original(bulk, start))

    return factorise(problem, solve)


def fit_fast(problem: Problem) -> Fit:
    """Factor the bulk from the first random start that keeps all of its components in use."""

    def solve(bulk: Floats, _: Floats | None) -> Factors:
        n_types = len(problem.types)
        unused: list[int] = []
        while len(unused) < MAX_STARTS and (len(unused) < _FIRST_STARTS or np.mean(unused) < _HOPELESS):
            factors = deconf_fast(bulk, problem.rng.uniform(size=(len(bulk), n_types)))
            if not _has_unused_component(factors.weights):
                return _on_the_scale_of(bulk, factors)
            unused.append(int(np.count_nonzero(~factors.weights.any(axis=1))))
        raise ValueError(
            f"In each of {len(unused):,} starts, 'deconf_fast' left at least {min(unused)} of {n_types} components "
            "unused: the samples are too much alike. Use fewer types, or method='nmf'."
        )

    return factorise(problem, solve)


ORIGINAL = Method(
    name="deconf_original",
    fit=fit_original,
    needs="nothing",
    fraction="rna",
    paper="Repsilber et al., BMC Bioinformatics 11:27 (2010)",
)
FAST = Method(
    name="deconf_fast",
    fit=fit_fast,
    needs="nothing",
    fraction="rna",
    paper="Gaujoux & Seoighe, Bioinformatics 29:2211 (2013)",
)
