"""Some genes of some samples of a bulk, which are read only when asked for, so that a large cohort is never dense."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from backdecon._core.types import Floats, Ints

from .bulk import Bulk
from .rows import spans


@dataclass(frozen=True)
class BulkView:
    """Values are per million. Positions that its methods take are among its own genes and samples."""

    bulk: Bulk
    genes: Ints
    samples: Ints

    @property
    def n_samples(self) -> int:
        """The number of samples."""
        return len(self.samples)

    @property
    def depth(self) -> Floats | None:
        """Each sample's total count. None if the bulk is not counts."""
        return None if self.bulk.depth is None else self.bulk.depth[self.samples]

    @property
    def one_read(self) -> Floats:
        """The value of one read in each sample."""
        return self.bulk.one_read[self.samples]

    def take(self, samples: Ints | slice) -> Self:
        """Keep some samples."""
        return replace(self, samples=self.samples[samples])

    def per_million(self, genes: Ints | slice = slice(None)) -> Floats:
        """Read genes x samples."""
        is_run = np.array_equal(self.samples, np.arange(self.samples[0], self.samples[0] + self.n_samples))
        rows = slice(self.samples[0], self.samples[-1] + 1) if is_run else self.samples  # a slice copies nothing
        return self.bulk.per_million(self.genes[genes], rows)

    def mean(self) -> Floats:
        """Return each gene's mean over the samples."""
        bulk, weights = self.bulk, np.zeros(len(self.bulk.totals))
        weights[self.samples] = bulk.to_million[self.samples] / self.n_samples
        means = sum(weights[rows] @ bulk.values[rows] for rows in spans(bulk.values))
        return np.bincount(bulk.columns + 1, means)[self.genes + 1].astype(float)

    def sums(self, genes: Ints | slice = slice(None), weights: Floats | float = 1) -> Floats:
        """Return each sample's weighted sum of some genes."""
        bulk, by_gene = self.bulk, np.zeros(self.bulk.columns.max() + 2)  # the extra item is for unmatched genes
        by_gene[self.genes[genes]] = weights
        sums = np.concatenate([bulk.values[rows] @ by_gene[bulk.columns] for rows in spans(bulk.values)])
        return (sums * bulk.to_million)[self.samples]
