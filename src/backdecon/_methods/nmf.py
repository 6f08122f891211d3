"""Brunet's non-negative matrix factorisation under the Kullback-Leibler divergence."""

import numpy as np

from backdecon._core.messages import progress
from backdecon._core.types import Floats, Ints

from .contract import Fit, Method, Problem
from .factorisation import Factors, factorise

MAX_ROUNDS = 2_000
CHECK_EVERY = 10
STABLE_CHECKS = 41
FLOOR = 2.0**-52
# A batch of samples stays in the processor's cache through both halves of a round.
_BATCH_ENTRIES = 2**19
_SMALLEST_BATCH = 64


def nmf(bulk: Floats, start: Factors) -> Factors:
    """Apply multiplicative updates, in the precision of `bulk`, until the clustering of the samples has settled."""
    profiles = start.profiles.astype(bulk.dtype, order="C")
    weights = start.weights.astype(bulk.dtype, order="C")
    n_batches = min(-(-bulk.size // _BATCH_ENTRIES), -(-bulk.shape[1] // _SMALLEST_BATCH))
    batches = [np.ascontiguousarray(batch) for batch in np.array_split(bulk, n_batches, axis=1)]
    buffer = np.empty(batches[0].size, bulk.dtype)
    # A product with ones sums the columns of a thin matrix several times faster than `sum` does.
    ones = np.ones(len(bulk), bulk.dtype)
    clusters, stable = np.empty(0, int), 0
    views = np.array_split(weights, n_batches, axis=1)
    for rounds in progress(range(1, MAX_ROUNDS + 1), "NMF"):
        totals, pull = (ones @ profiles)[:, None], np.zeros_like(profiles)
        for batch, own in zip(batches, views, strict=True):
            ratio = buffer[: batch.size].reshape(batch.shape)
            np.divide(batch, np.matmul(profiles, own, out=ratio), out=ratio)
            own *= profiles.T @ ratio / totals
            np.divide(batch, np.matmul(profiles, own, out=ratio), out=ratio)
            pull += ratio @ own.T
        pull /= weights.sum(axis=1)
        profiles *= pull
        if rounds % CHECK_EVERY == 0:
            np.maximum(profiles, FLOOR, out=profiles)
            np.maximum(weights, FLOOR, out=weights)
            previous, clusters = clusters, _clusters(weights)
            stable = stable + 1 if np.array_equal(previous, clusters) else 0
            if stable == STABLE_CHECKS:
                break
    return Factors(profiles, weights, rounds)


def _clusters(weights: Floats) -> Ints:
    """Label each sample by the first sample that has the same largest component."""
    _, first, component = np.unique(weights.argmax(axis=0), return_index=True, return_inverse=True)
    return first[component]


def fit(problem: Problem) -> Fit:
    """Factor the bulk from one random start."""

    def solve(bulk: Floats, _: Floats | None) -> Factors:
        n_types = len(problem.types)
        start = Factors(
            problem.rng.uniform(0, bulk.max(), (len(bulk), n_types)),
            problem.rng.uniform(0, bulk.max(), (n_types, bulk.shape[1])),
        )
        # Single precision halves the time, and its error is far below the difference between two starts.
        profiles, weights, rounds = nmf(bulk.astype(np.float32), start)
        # Each component's scale is arbitrary. Giving all profiles the total of an average sample makes weights shares.
        scale = profiles.sum(axis=0, dtype=float) / bulk.sum(axis=0).mean()
        return Factors(profiles / scale, weights * scale[:, None], rounds)

    return factorise(problem, solve)


METHOD = Method(name="nmf", fit=fit, needs="nothing", fraction="rna", paper="Brunet et al., PNAS 101:4164 (2004)")
