"""How much of each sample the types make up. Their markers are diluted by anything else; common genes are not."""

from typing import NamedTuple, Self

import numpy as np

from backdecon._core.fractions import normalised
from backdecon._core.types import Bools, Floats, Ints
from backdecon._matrix.view import BulkView

from .average import Average
from .cohort import Cohort
from .genes import Common
from .profiles import Profiles
from .regression import Samples, mismatch
from .samples import average_sample, by_batch, read

MALIGNANT_SIZE = 3
"""Without cell sizes, a malignant cell is taken to hold so many times the RNA of any other."""
USUAL_PURITY = 0.6
PURITY_SPREAD = 0.7
"""Between cohorts, on the logit scale: most have a mean purity from 0.3 to 0.85."""
SHARE_ERROR = 0.08
"""The share of the platforms' mismatch that sets all markers apart from the common genes, for the intervals."""
WHOLE_ODDS = 3
"""That a tissue holds nothing but the reference's types."""
TUMOUR_SCATTER = 0.45**2
SORTED = 0.8
"""Sorted cells scatter as much as tumours, but one type makes up more than this of each sample."""
_LEAST_PURITY = 0.01
_COMMON_SCATTER = 0.3**2
_STEPS = 6


class Known(NamedTuple):
    """The part of each sample's RNA that comes from the reference's types."""

    share: Floats
    """As measured, so that it can exceed one."""
    background: Floats
    """The part of the markers' fit that no type took."""
    mismatch: float
    is_erratic: bool
    """Whether the samples are mixtures that differ far more than their composition explains, as tumours do."""
    has_common_genes: bool

    @property
    def unknown(self) -> Floats:
        """The rest, but for what the platforms are likely to account for.

        They put one factor on all samples. If the types fill the tissue, it shows in the samples that they fill best.
        """
        typical, best = np.quantile(self.share, [0.5, 0.9])
        if best > 1:
            return np.maximum(1 - self.share / max(typical, 1), 0)
        # The alternative is that any share is as likely as another.
        whole = WHOLE_ODDS * np.exp(-(np.log(typical) ** 2) / (2 * self.error)) / np.sqrt(2 * np.pi * self.error)
        return np.maximum(1 - self.share / best ** (whole / (whole + typical)), 0)

    @property
    def error(self) -> float:
        """The variance of the log share."""
        return SHARE_ERROR * self.mismatch

    @property
    def doubt(self) -> float:
        """How far its level is open, as a variance of the logarithm.

        The genes' platform factors may average one as they are, or as logarithms. These differ by half their variance.
        """
        return (self.mismatch / 2) ** 2

    def checked(self, argument: str) -> Self:
        """Refuse to report a share that markers alone cannot give."""
        if not self.has_common_genes:
            raise ValueError(
                f"`{argument}` measures the types against genes that all of them express alike, and these genes are "
                "nearly all markers. Give a reference and a bulk with all of their genes, and leave out `markers=`."
            )
        return self


def known_share(
    profiles: Profiles,
    markers: Ints,
    common_genes: Common,
    is_normal: Bools,
    fit: Average,
    cohort: Cohort,
    amounts: Floats,
    bulk: BulkView,
) -> Known:
    """Compare the amounts that the markers gave, with the background last, with those that the common genes give."""
    genes, are_alike = common_genes
    common, average = profiles.mean[:, genes], average_sample(bulk, genes)
    columns = np.vstack([common, common.mean(axis=0)]).T
    platform = (average.values + average.read) / (columns @ normalised(fit.amounts)[:, None])

    def level(batch: slice) -> Floats:
        return _levels(read(bulk.take(batch), genes), columns * platform @ normalised(amounts[batch]).T)

    marker_level = np.log(profiles.mean[:, markers].mean(axis=0)).mean()
    whole = _factor_at(marker_level, np.log(common.mean(axis=0)), np.log(platform[:, 0]), average.values[:, 0] > 0)
    # The cohort cannot tell a factor on all normal types from one on all genes, so the average's fit sets it.
    total, levels = amounts[:, :-1] @ is_normal, by_batch(level, bulk)
    share = fit.amounts[:-1] @ is_normal / whole * (total / total.mean()) / (levels / levels.mean())
    are_sorted = np.median(amounts[:, :-1].max(axis=1) / total) > SORTED
    is_erratic = bool(np.median(cohort.scatter[: len(markers)]) > TUMOUR_SCATTER and not are_sorted)
    return Known(share, normalised(amounts)[:, -1], fit.mismatch, is_erratic, are_alike)


def _factor_at(wanted: float, level: Floats, log_factor: Floats, is_measured: Bools) -> float:
    """Return the common genes' factor at the markers' level of expression, since platforms favour abundant genes."""
    design, weights = np.column_stack([np.ones(len(level)), level - wanted]), is_measured + 1e-9
    for _ in range(_STEPS):
        line = np.linalg.solve(design.T * weights @ design + np.diag([0, 1]), design.T * weights @ log_factor)
        residuals = log_factor - design @ line
        weights = is_measured / (4 * mismatch(residuals, np.zeros(1)) + residuals**2) + 1e-9
    return float(np.exp(line[0]))


def _levels(samples: Samples, expected: Floats) -> Floats:
    """Return the factor by which each sample's typical gene exceeds its expected value."""
    factor = (samples.values.sum(axis=0) + samples.read) / expected.sum(axis=0)
    for _ in range(_STEPS):
        residuals = samples.against(expected * factor)
        weights = residuals.weights(_COMMON_SCATTER) * residuals.response
        factor = factor * np.exp((weights * residuals.values).sum(axis=0) / (weights * residuals.response).sum(axis=0))
    return factor


def malignant_share(others: Floats, relative_size: Floats, doubt: float) -> Floats:
    """Return the malignant cells' share of each sample's RNA, from the share that the other types seem to have.

    That is open by one factor for the whole cohort. Within the doubt, a factor is preferred that gives a usual purity.
    `relative_size` is a malignant cell's RNA over the other cells' mean.
    """

    def rest(log_factor: float) -> Floats:
        return np.clip(1 - others * np.exp(log_factor), _LEAST_PURITY, 1 - 1e-6)

    logs = np.sqrt(doubt) * np.linspace(-4, 4, 401)
    purity = np.array([np.mean(1 / (1 + (1 / rest(log) - 1) * relative_size)) for log in logs])
    surprise = np.log(purity / (1 - purity) * (1 - USUAL_PURITY) / USUAL_PURITY) ** 2
    # Single tumours differ by about one logit, so a small cohort's mean says less.
    return rest(logs[np.argmin(logs**2 / doubt + surprise / (PURITY_SPREAD**2 + 1 / len(others)))])
