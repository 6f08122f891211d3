"""The bulk as the fit reads it: a few genes at a time, and a large cohort in batches."""

from collections.abc import Callable

import numpy as np

from backdecon._core.types import Floats, Ints
from backdecon._matrix.view import BulkView
from backdecon._solvers.batches import map_batches

from .regression import Samples

SMALLEST_READ = 0.1
"""Per million. Below this, expression is stray reads and rounding, however deep the library."""
SAMPLES_PER_READ = 256


def read(bulk: BulkView, genes: Ints | slice = slice(None)) -> Samples:
    """Read some genes of all samples."""
    return Samples(bulk.per_million(genes), read_values(bulk))


def read_values(bulk: BulkView) -> Floats:
    """Return the value of one read in each sample."""
    return np.maximum(bulk.one_read, SMALLEST_READ)


def average_sample(bulk: BulkView, genes: Ints) -> Samples:
    """Return the mean of the samples. It is a mixture like any of them, with all types in it and little noise."""
    return Samples(bulk.mean()[genes, None], np.array([average_read(bulk)]))


def average_read(bulk: BulkView) -> float:
    """Return the value of one read in the mean of the samples."""
    return max(read_values(bulk).mean() / bulk.n_samples, SMALLEST_READ)


def spread_samples(bulk: BulkView, genes: Ints, n: int) -> Ints:
    """Choose so many samples from all over the cohort, by their values and not by their order."""
    keys = bulk.sums(genes, np.sqrt(genes + 1.0))
    return np.argsort(keys)[np.linspace(0, bulk.n_samples - 1, n).round().astype(int)]


def by_batch(work: Callable[[slice], Floats], bulk: BulkView) -> Floats:
    """Join what a function gives for each batch of samples."""
    return np.concatenate(map_batches(work, bulk.n_samples, SAMPLES_PER_READ, "robust"))
