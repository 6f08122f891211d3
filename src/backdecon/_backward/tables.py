"""The model's two families of parameters: P(bin | group, type) and P(type | subtype)."""

import numpy as np
from scipy.special import ndtr

from backdecon._core.types import Floats, Ints

from .comparison import Split
from .ranks import N_BINS, count_at_or_below

FLOOR = 0.001
MIN_BANDWIDTH = 0.5 / N_BINS


def floored(weights: Floats | Ints) -> Floats:
    """Turn the last axis into probabilities, none of which is so small as to rule a cell out."""
    raised = np.maximum(weights / np.maximum(weights.sum(axis=-1, keepdims=True), np.finfo(float).tiny), FLOOR)
    return raised / raised.sum(axis=-1, keepdims=True)


def counted_table(counts: Floats) -> Floats:
    """Make a table from groups x types x (1 + bins) counts, whose zeros belong to the first bin."""
    bins = counts[..., 1:].copy()
    bins[..., 0] += counts[..., 0]
    return floored(bins)


def signature_table(signature: Floats, bulk: Floats, groups: Ints) -> Floats:
    """Make a table from markers x types, by ranking each type among the samples as if it were one of them."""
    norms = np.maximum(np.linalg.norm(signature, axis=0), np.finfo(float).tiny)
    ranks = count_at_or_below(signature / norms * np.median(np.linalg.norm(bulk, axis=0)), bulk) / bulk.shape[1]
    return floored(np.stack([_kernel_mass(ranks[groups == group]) for group in range(groups.max() + 1)]))


def _kernel_mass(ranks: Floats) -> Floats:
    """Integrate a Gaussian kernel over each bin, for each column; the outer bins take the tails."""
    lower, upper = np.quantile(ranks, [0.25, 0.75], axis=0)
    spread = np.minimum(ranks.std(axis=0, ddof=min(1, len(ranks) - 1)), (upper - lower) / 1.34)
    bandwidth = np.maximum(0.9 * spread * len(ranks) ** -0.2, MIN_BANDWIDTH)
    below = ndtr((np.arange(1, N_BINS)[:, None, None] / N_BINS - ranks) / bandwidth).mean(axis=1)
    return np.diff(below, axis=0, prepend=0, append=1).T


def composition(fractions: Floats, split: Split) -> Floats:
    """Return P(type | subtype), the mean of each subtype's fractions, less the samples that a method failed on."""
    members = split.sample_subtypes == np.arange(len(split.subtypes.names))[:, None]
    return floored(members @ np.nan_to_num(fractions))


def diluted(fractions: Floats, split: Split, purity: float) -> Floats:
    """Blend fractions with their mean over the scored cells' subtypes."""
    if purity == 1:
        return fractions
    n_cells = np.bincount(split.subtypes.codes[split.held_out], minlength=len(split.subtypes.names))
    return purity * fractions + (1 - purity) * np.average(composition(fractions, split), axis=0, weights=n_cells)


def count_parameters(n_subtypes: int, n_groups: int, n_types: int) -> int:
    """Count the free entries of both families."""
    return n_subtypes * (n_types - 1) + n_groups * n_types * (N_BINS - 1)
