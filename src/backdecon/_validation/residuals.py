"""Where a bulk departs from a mixture of the reference's profiles."""

from typing import NamedTuple

import numpy as np

from backdecon._core.types import Floats, Ints
from backdecon._methods.robust.profiles import Profiles
from backdecon._methods.robust.regression import Samples
from backdecon._methods.robust.stages import mismatch
from backdecon._solvers.batches import map_batches

UNEXPLAINED_SCORE = 3
"""A gene is unexplained beyond so many standard deviations."""
NAMED_GENES = 5
SAMPLES_PER_BATCH = 64
_STRONG_GENES = 2000


class Residuals(NamedTuple):
    """Matrices are genes x samples."""

    level: Floats
    """The ratio of each sample's typical gene to the mixture."""
    expected: Floats
    """The mixture, at that level."""
    log_ratio: Floats
    score: Floats
    """`log_ratio` in standard deviations, of the platforms' mismatch and of counting together."""


def residuals(profiles: Profiles, samples: Samples, fractions: Floats) -> Residuals:
    """Compare all genes with the mixture in these RNA fractions."""
    average = profiles.mean.mean(axis=1)
    # Faint genes are mostly zero in a shallow sample, and tell neither its level nor its mismatch.
    strong = np.argsort(-average)[: min(_STRONG_GENES, -(-len(average) // 2))]
    mixture = profiles.mean @ fractions.T
    level = np.exp(np.median(samples.select(strong).residual(mixture[strong]), axis=0))
    expected = mixture * level
    # The offset keeps genes that are faint on both sides from counting as large differences.
    offset = samples.read + 0.1 * np.median(average) * level
    log_ratio = np.log((samples.values + offset) / (expected + offset))
    known = (profiles.variance @ fractions.T**2 * level**2 + samples.read * expected) / (expected + offset) ** 2
    spread = np.sqrt(known + mismatch(log_ratio[strong], known[strong]))
    return Residuals(level, expected, log_ratio, log_ratio / spread)


class Agreement(NamedTuple):
    """Residuals summed up for each sample and for each gene."""

    samples: dict[str, np.ndarray]
    genes: dict[str, Floats]
    surplus_genes: list[Ints]
    """For each sample, the unexplained genes that exceed the mixture most."""


def agreement(profiles: Profiles, samples: Samples, fractions: Floats, markers: Ints) -> Agreement:
    """Measure how well the fractions explain the bulk. Figures of fit use the markers, which depend on them most."""

    def summarise(batch: slice) -> Agreement:
        part = samples.take(batch)
        _, expected, log_ratio, score = residuals(profiles, part, fractions[batch])
        is_unexplained = np.abs(score) > UNEXPLAINED_SCORE
        fitted = np.log(expected[markers] + part.read)
        highest = np.argsort(-score.T, axis=1)[:, :NAMED_GENES]
        return Agreement(
            {
                "r": correlation(fitted, np.log(part.values[markers] + part.read)),
                "fold_error": np.exp(np.median(np.abs(log_ratio[markers]), axis=0)),
                "n_unexplained_genes": is_unexplained.sum(axis=0),
            },
            {
                "observed": part.values.sum(axis=1),
                "expected": expected.sum(axis=1),
                "log2_ratio": log_ratio.sum(axis=1) / np.log(2),
                "score": score.sum(axis=1),
                "unexplained_in": is_unexplained.sum(axis=1),
            },
            [genes[own[genes] > UNEXPLAINED_SCORE] for genes, own in zip(highest, score.T, strict=True)],
        )

    parts = map_batches(summarise, len(fractions), SAMPLES_PER_BATCH, "Residuals")
    return Agreement(
        {name: np.concatenate([part.samples[name] for part in parts]) for name in parts[0].samples},
        {name: np.sum([part.genes[name] for part in parts], axis=0) / len(fractions) for name in parts[0].genes},
        [genes for part in parts for genes in part.surplus_genes],
    )


def correlation(left: Floats, right: Floats) -> Floats:
    """Return Pearson's r of each pair of columns, and zero where one of them does not vary."""
    varies = (np.ptp(left, axis=0) > 1e-9) & (np.ptp(right, axis=0) > 1e-9)
    left, right = left - left.mean(axis=0), right - right.mean(axis=0)
    norms = np.linalg.norm(left, axis=0) * np.linalg.norm(right, axis=0)
    return np.divide((left * right).sum(axis=0), norms, out=np.zeros(len(norms)), where=varies)
