"""Where a bulk departs from a mixture of the reference's profiles."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from backdecon._core.fractions import normalised
from backdecon._core.messages import progress
from backdecon._core.threads import thread_map
from backdecon._core.types import Floats, Ints
from backdecon._inputs.inputs import Inputs
from backdecon._matrix.view import BulkView
from backdecon._methods.robust.genes import informative_genes
from backdecon._methods.robust.profiles import Molecules, Profiles
from backdecon._methods.robust.regression import Samples, mismatch
from backdecon._methods.robust.samples import read
from backdecon._reference.reference import Reference

UNEXPLAINED_SCORE = 3
"""A gene is unexplained beyond so many standard deviations."""
NAMED_GENES = 5
SAMPLES_PER_BATCH = 64
_STRONG_GENES = 2000


class Agreement(NamedTuple):
    """Residuals summed up for each sample and for each gene."""

    samples: dict[str, np.ndarray]
    genes: dict[str, Floats]
    surplus_genes: list[Ints]
    """For each sample, the unexplained genes that exceed the mixture most."""


def residual_tables(inputs: Inputs, reference: Reference, rna_fractions: Floats) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the figures of each sample that is not flagged, and of each gene, the greatest surplus first."""
    bulk, profiles = inputs.view(inputs.positions(reference)), Molecules.of(reference).profiles()
    fractions = normalised(rna_fractions[bulk.samples, : len(reference.types)])
    fit, genes = agreement(profiles, bulk, fractions, informative_genes(profiles).genes), reference.genes.to_numpy()
    by_sample = pd.DataFrame(fit.samples, index=inputs.bulk.obs_names[bulk.samples])
    by_sample["surplus_genes"] = [", ".join(genes[surplus]) for surplus in fit.surplus_genes]
    return by_sample, pd.DataFrame(fit.genes, index=genes).sort_values("score", ascending=False)


def agreement(profiles: Profiles, bulk: BulkView, fractions: Floats, markers: Ints) -> Agreement:
    """Measure how well RNA fractions explain the bulk. Figures of fit use the markers, which depend on them most."""
    average = profiles.mean.mean(axis=0)
    # Faint genes are mostly zero in a shallow sample, and tell neither its level nor its mismatch.
    strong = np.argsort(-average)[: min(_STRONG_GENES, -(-len(average) // 2))]
    faint = 0.1 * np.median(average)

    def summarise(first: int) -> Agreement:
        batch = slice(first, first + SAMPLES_PER_BATCH)
        part = read(bulk.take(batch))
        expected, log_ratio, score = _compare(profiles, part, fractions[batch], strong, faint)
        is_unexplained = np.abs(score) > UNEXPLAINED_SCORE
        fitted = np.log(expected[markers] + part.read)
        surplus = [(np.flatnonzero(own > UNEXPLAINED_SCORE), own) for own in np.ascontiguousarray(score.T)]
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
            [genes[np.argsort(-own[genes])[:NAMED_GENES]] for genes, own in surplus],
        )

    starts = range(0, bulk.n_samples, SAMPLES_PER_BATCH)
    by_sample, surplus_genes = [], []
    by_gene: dict[str, Floats] = {}
    for part in progress(thread_map(summarise, starts), "Residuals", len(starts)):
        by_sample.append(part.samples)
        surplus_genes += part.surplus_genes
        by_gene = {name: by_gene.get(name, 0) + sums / bulk.n_samples for name, sums in part.genes.items()}
    samples = {name: np.concatenate([part[name] for part in by_sample]) for name in by_sample[0]}
    return Agreement(samples, by_gene, surplus_genes)


def _compare(
    profiles: Profiles, samples: Samples, fractions: Floats, strong: Ints, faint: float
) -> tuple[Floats, Floats, Floats]:
    """Return the mixture at each sample's level, the log ratio to it, and that in standard deviations."""
    mixture = profiles.mean.T @ fractions.T
    level = np.exp(
        np.median(np.log((samples.values[strong] + samples.read) / (mixture[strong] + samples.read)), axis=0)
    )
    expected = mixture * level
    # The offset keeps genes that are faint on both sides from counting as large differences.
    offset = samples.read + faint * level
    log_ratio = np.log((samples.values + offset) / (expected + offset))
    known = (profiles.variance.T @ (fractions.T * level) ** 2 + samples.read * expected) / (expected + offset) ** 2
    return expected, log_ratio, log_ratio / np.sqrt(known + mismatch(log_ratio[strong], known[strong]))


def correlation(left: Floats, right: Floats) -> Floats:
    """Return Pearson's r of each pair of columns, and zero where one of them does not vary."""
    varies = (np.ptp(left, axis=0) > 1e-9) & (np.ptp(right, axis=0) > 1e-9)
    left, right = left - left.mean(axis=0), right - right.mean(axis=0)
    norms = np.linalg.norm(left, axis=0) * np.linalg.norm(right, axis=0)
    return np.divide((left * right).sum(axis=0), norms, out=np.zeros(len(norms)), where=varies)
