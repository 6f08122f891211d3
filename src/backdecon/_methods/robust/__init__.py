"""Our own estimator: a heavy-tailed fit on the log scale, which learns the bulk's platform from the cohort."""

import numpy as np
from scipy.special import ndtri

from backdecon._core.types import Floats
from backdecon._methods.contract import Fit, Method, Problem
from backdecon._solvers.batches import map_batches

from .profiles import Profiles, informative_genes
from .regression import Samples
from .stages import Cohort, against_cohort, against_reference

_COHORT_ROUNDS = 2
_LEARNING_SAMPLES = 1000
_SAMPLES_PER_BATCH = 64
_DRAWS = (40, 400)
_DRAWN_VALUES = 10_000_000


def fit(problem: Problem) -> Fit:
    """Estimate RNA fractions, with draws from their uncertainty."""
    profiles = Profiles.of(problem)
    genes = informative_genes(profiles)
    profiles = profiles.with_background(genes)
    samples = Samples.of(problem).select(genes)
    n_samples, n_columns = problem.bulk.shape[1], profiles.mean.shape[1]
    normal = _normal_draws(int(np.clip(_DRAWN_VALUES // (n_samples * n_columns), *_DRAWS)), n_columns, problem.rng)

    def first_stage(batch: slice) -> tuple[Floats, Floats]:
        amounts, precision = against_reference(profiles, samples.take(batch))
        errors = amounts[:, :, None] * (np.linalg.cholesky(np.linalg.inv(precision)) @ normal.T)
        return amounts, errors.astype(np.float32)

    parts = map_batches(first_stage, n_samples, _SAMPLES_PER_BATCH, "robust")
    amounts, errors = (np.concatenate(part) for part in zip(*parts, strict=True))
    for _ in range(_COHORT_ROUNDS if n_samples > 1 else 0):
        amounts = _refine(profiles, samples, amounts)

    # The cohort cannot reveal an error that all of its samples share, so the first stage's uncertainty stands.
    fractions = amounts[:, :-1]
    draws = np.maximum(fractions + errors[:, :-1].transpose(2, 0, 1), 0)
    draws += fractions * ~draws.any(axis=2, keepdims=True)
    return Fit(fractions=fractions, draws=draws, details={"n_genes": len(genes)})


def _refine(profiles: Profiles, samples: Samples, amounts: Floats) -> Floats:
    learners = slice(None, None, -(-len(amounts) // _LEARNING_SAMPLES))
    cohort = Cohort.learn(profiles, samples.take(learners), amounts[learners])

    def second_stage(batch: slice) -> Floats:
        return against_cohort(profiles, cohort, samples.take(batch), amounts[batch])

    return np.concatenate(map_batches(second_stage, len(amounts), _SAMPLES_PER_BATCH, "robust"))


def _normal_draws(n_draws: int, n_columns: int, rng: np.random.Generator) -> Floats:
    """Draw a Latin hypercube and its mirror image, whose quantiles are steadier than those of independent draws."""
    half = n_draws // 2
    draws = rng.permuted(np.tile(ndtri((np.arange(half) + 0.5) / half)[:, None], n_columns), axis=0)
    return np.concatenate([draws, -draws])


METHOD = Method(name="robust", fit=fit, needs="signature", fraction="rna", paper="This package", genes="all")
