"""How far a gene strays from its mixture: a variance for each value, and a prior on each gene's own scale."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import digamma, polygamma

from backdecon._core.types import Floats

_MOST_FREEDOM = 1000.0
_GENES_PER_BIN = 200
_MOST_BINS = 20
_MOST_VALUES = 100_000
_LEAST_VARIANCE = 1e-6


class Noise(NamedTuple):
    """The variance of a log value: a part for the whole tissue, one for each type by its share, and counting noise."""

    tissue: float
    types: Floats
    counting: float
    samples: Floats
    """A factor for each sample, which is high in a poor library."""

    @classmethod
    def guess(cls, n_samples: int, n_types: int) -> Self:
        """Return what is usual among patients."""
        return cls(0.03, np.full(n_types, 0.1), 1.0, np.ones(n_samples))

    def variance(self, shares: Floats, reads: Floats) -> Floats:
        """Return genes x samples, given the types' shares, genes x types x samples, and the expected reads."""
        return (
            (self.tissue + self.types.astype(np.float32) @ shares**2 + self.counting / reads) * self.samples
        ).astype(np.float32)

    def refitted(self, residuals: Floats, shares: Floats, reads: Floats, freedom: int) -> "Noise":
        """Fit the parts to squared residuals, in which each gene is brought to the typical scale."""
        from scipy.optimize import nnls

        variance = self.variance(shares, reads)
        ratios = residuals**2 / variance * (residuals.shape[1] / freedom) + _LEAST_VARIANCE
        scales = ratios.mean(axis=1, keepdims=True)
        # Each sample is drawn to the others, or one that chanced to fit well would take all the weight.
        samples = self.samples * np.minimum(ratios / scales, 9).mean(axis=0)
        samples = np.maximum(samples / np.median(samples), 1)
        rows = slice(None, None, -(-residuals.size // _MOST_VALUES))
        relative = (self.samples / variance)[rows]
        parts = np.dstack([np.ones_like(relative), shares[rows].mT ** 2, 1 / reads[rows]]) * relative[:, :, None]
        target = np.minimum(ratios, 9 * scales) * np.minimum(1, 3 * np.median(scales) / scales)
        found = nnls(parts.reshape(-1, parts.shape[2]).astype(float), target[rows].ravel())[0]
        # A rare type's variance is hardly seen, and no type is constant.
        typical = float(np.average(found[1:-1], weights=(shares**2).mean(axis=(0, 2))))
        types = np.clip(found[1:-1], typical / 3, typical * 3) + _LEAST_VARIANCE
        return Noise(max(found[0], typical / 20, _LEAST_VARIANCE), types, found[-1], samples)


def scale_prior(variances: Floats, freedom: float, level: Floats) -> tuple[Floats, float]:
    """Fit Smyth's prior to the genes' variances, with a trend in their level. Return its centre and its freedom."""
    from scipy.optimize import brentq

    logs = np.log(variances + _LEAST_VARIANCE) - digamma(freedom / 2) + np.log(freedom / 2)
    bins = np.array_split(np.argsort(level), np.clip(len(level) // _GENES_PER_BIN, 1, _MOST_BINS))
    trend = np.interp(level, [level[rows].mean() for rows in bins], [logs[rows].mean() for rows in bins])
    excess = np.var(logs - trend) - polygamma(1, freedom / 2)
    prior = _MOST_FREEDOM
    if excess > polygamma(1, prior / 2):
        prior = brentq(lambda d: polygamma(1, d / 2) - excess, 1e-3, _MOST_FREEDOM)
    return np.exp(trend + digamma(prior / 2) - np.log(prior / 2)), prior
