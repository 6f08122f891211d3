"""Tests of two tables of samples x fractions. Each returns the p-values of `x` being greater, and of its being less."""

from collections.abc import Callable

import numpy as np

from backdecon._core.types import Floats

from .linear import MIN_RESIDUAL_DF, fit_linear, with_intercept
from .significance import permutation_p

Test = Callable[[Floats, Floats], Floats]

EXACT_BELOW = 50
"""As in R, smaller groups without ties get exact p-values, and others the normal approximation."""
MIN_UNTIED = 8
"""If most values tie, and a group expects fewer others than this, the normal approximation makes p-values too small."""
SIDES = ("greater", "less")


def signed_rank(x: Floats, y: Floats) -> Floats:
    """Wilcoxon's test of pairs."""
    from scipy.stats import wilcoxon

    tails = np.ones((2, x.shape[1]))
    for k, column in enumerate((x - y).round(12).T):  # rounding errors must not break ties
        if (changes := column[column != 0]).size:
            is_exact = len(np.unique(abs(changes))) == len(column) < EXACT_BELOW
            method = "exact" if is_exact else "approx"
            tails[:, k] = [wilcoxon(changes, alternative=side, method=method, correction=True).pvalue for side in SIDES]
    return tails


def rank_sum(x: Floats, y: Floats, rng: np.random.Generator) -> Floats:
    """Wilcoxon's test of independent samples."""
    from scipy.stats import mannwhitneyu, mode, rankdata

    x, y = x.round(12), y.round(12)
    both, (smaller, larger) = np.vstack([x, y]), sorted([len(x), len(y)])
    largest_tie = mode(both).count
    is_exact = (largest_tie == 1) & (larger < EXACT_BELOW)
    is_lumpy = (largest_tie > len(both) / 2) & (smaller * (1 - largest_tie / len(both)) < MIN_UNTIED)
    tails = np.empty((2, both.shape[1]))
    for method, chosen in (("exact", is_exact), ("asymptotic", ~is_exact & ~is_lumpy)):
        if chosen.any():
            for row, side in enumerate(SIDES):
                tails[row, chosen] = mannwhitneyu(x[:, chosen], y[:, chosen], alternative=side, method=method).pvalue
    if is_lumpy.any():
        ranks = rankdata(both[:, is_lumpy], axis=0)
        signed, labels = np.hstack([ranks, -ranks]), np.repeat([1, 0], [len(x), len(y)])
        tails[:, is_lumpy] = permutation_p(lambda labellings: labellings @ signed, labels, rng).reshape(2, -1)
    return tails


class AdjustedTest:
    """A linear model of each fraction's arcsine square root, which evens the spread of rare and common types."""

    def __init__(self, covariates: Floats, reference_covariates: Floats, unadjusted: Test, *, paired: bool) -> None:
        self.unadjusted, self.paired = unadjusted, paired
        self.covariates: Floats
        self.is_x = np.repeat([1.0, 0.0], [len(covariates), len(reference_covariates)])
        if paired:
            self.group, self.covariates = np.ones(len(covariates)), covariates - reference_covariates
        else:
            self.group, self.covariates = self.is_x, with_intercept(np.vstack([covariates, reference_covariates]))

    def obstacle(self) -> str:
        """Say why the groups cannot be compared, if so."""
        if len(self.group) - np.linalg.matrix_rank(self.covariates) - 1 < MIN_RESIDUAL_DF:
            return "too few samples for these covariates"
        left = self.group - self.covariates @ np.linalg.lstsq(self.covariates, self.group)[0]
        return "the covariates alone tell the groups apart" if left @ left < 1e-3 else ""

    def __call__(self, x: Floats, y: Floats) -> Floats:
        """Test each column."""
        from scipy.stats import mode, t

        fits = self._fits(x, y)
        with np.errstate(divide="ignore", invalid="ignore"):  # for a constant column
            statistics = np.nan_to_num([fit.tvalues[0] for fit in fits])
        tails = t.sf([statistics, -statistics], fits[0].df_resid if fits else 1)
        # Where most values tie, one sample of a small group would convince the model. The ranks must agree.
        if (is_lumpy := mode(np.vstack([x, y])).count > len(self.is_x) / 2).any():
            by_ranks = self.unadjusted(x[:, is_lumpy], y[:, is_lumpy]).min(axis=0)
            tails[:, is_lumpy] = np.maximum(tails[:, is_lumpy], by_ranks)
        return tails

    def means(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Return the mean fractions that the model gives if all these samples were in one group, or in the other."""
        effects = np.array([fit.params[0] for fit in self._fits(x, y)])
        as_reference = _angles(np.vstack([x, y])) - np.outer(self.is_x, effects)
        first, second = (np.sin((as_reference + shift).clip(0, np.pi / 2)) ** 2 for shift in (effects, 0))
        return first.mean(axis=0), second.mean(axis=0)

    def _fits(self, x: Floats, y: Floats) -> list:
        x, y = x.round(12), y.round(12)
        responses = _angles(x) - _angles(y) if self.paired else _angles(np.vstack([x, y])) - _angles(x[:1])
        return [fit_linear(response, self.group, self.covariates) for response in responses.T]


def _angles(fractions: Floats) -> Floats:
    return np.arcsin(np.sqrt(fractions.clip(0, 1)))
