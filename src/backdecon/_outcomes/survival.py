"""Clusters of samples by composition, their Kaplan-Meier curves and the log-rank test."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from backdecon._core.types import Bools, Floats, Ints

from .significance import permutation_p, with_adjusted

MIN_EXPECTED = 50
"""With fewer events expected in a group, the chi-square distribution makes log-rank p-values too small."""


class Survival(NamedTuple):
    """The tables of :func:`backdecon.tl.kaplan_meier`."""

    test: pd.DataFrame
    """One row: the log-rank test of all clusters."""
    clusters: pd.DataFrame
    """A row per cluster, tested against the rest."""
    curves: pd.DataFrame
    """A row per cluster and time."""
    centres: pd.DataFrame
    """Clusters x types: the mean fractions."""
    labels: pd.Series
    """Each sample's cluster."""


def cluster_samples(fractions: pd.DataFrame, n_clusters: int, rng: np.random.Generator) -> pd.Series:
    """Cluster by k-means, and number the clusters from 1 by falling size."""
    from sklearn.cluster import KMeans

    n_distinct = len(fractions.round(6).drop_duplicates())
    if not isinstance(n_clusters, int | np.integer) or not 2 <= n_clusters <= n_distinct:
        raise ValueError(
            f"`n_clusters` must be a whole number from 2 to the number of distinct compositions, here {n_distinct:,}; "
            f"found {n_clusters!r}."
        )
    found = KMeans(n_clusters, n_init=50, random_state=rng.integers(2**32)).fit_predict(fractions.to_numpy(float))
    codes = pd.factorize(found)[0]  # clusters of equal size are numbered in the order of their first samples
    ranks = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
    names = [str(number + 1) for number in range(n_clusters)]
    return pd.Series(pd.Categorical.from_codes(ranks[codes], names), index=fractions.index, name="cluster")


def compare_survival(
    labels: pd.Series, times: Floats, events: Bools, rng: np.random.Generator
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Return the test of all clusters, the table of clusters and their curves."""
    labels = labels.cat.remove_unused_categories()
    codes, names = labels.cat.codes.to_numpy(int), labels.cat.categories
    if len(names) < 2:
        raise ValueError(f"All {len(codes):,} samples with survival data are in one cluster. Raise `n_clusters`.")
    risk = RiskSets(times, events)
    curves = {name: kaplan_meier(times[codes == k], events[codes == k]) for k, name in enumerate(names)}
    against_rest = [risk.log_rank((codes == k).astype(int), rng) for k in range(len(names))]
    clusters = pd.DataFrame(
        {
            "cluster": names,
            "n": np.bincount(codes),
            "n_events": np.bincount(codes, events).astype(int),
            "n_expected": risk.expected(codes),
            "median": [curve["time"][curve["survival"] <= 0.5 + 1e-12].min() for curve in curves.values()],
        }
    ).join(pd.DataFrame(against_rest)[["p_value", "note"]])
    test = pd.DataFrame([{"n": len(codes), "n_events": events.sum(), **risk.log_rank(codes, rng)}])
    return test, with_adjusted(clusters), pd.concat(curves, names=["cluster"]).reset_index(0).reset_index(drop=True)


def kaplan_meier(times: Floats, events: Bools) -> pd.DataFrame:
    """Estimate survival just after each time at which a sample had the event or was censored."""
    from scipy.stats import CensoredData, ecdf

    distinct, position = np.unique(times, return_inverse=True)
    leaving, n_events = np.bincount(position), np.bincount(position, events).astype(int)
    return pd.DataFrame(
        {
            "time": distinct,
            "at_risk": leaving[::-1].cumsum()[::-1],
            "n_events": n_events,
            "n_censored": leaving - n_events,
            "survival": ecdf(CensoredData.right_censored(times, ~events)).sf.evaluate(distinct),
        }
    )


class RiskSets:
    """Who is at risk at each event time, for log-rank tests of many labellings at once.

    statsmodels' `survdiff` takes one labelling, and fails for a group that is censored before the first event.
    """

    def __init__(self, times: Floats, events: Bools) -> None:
        event_times, deaths = np.unique(times[events], return_counts=True)
        self.order = np.argsort(-times, kind="stable")
        self.at_risk = len(times) - np.searchsorted(np.sort(times), event_times)
        self.weights = deaths * (self.at_risk - deaths) / np.maximum(self.at_risk - 1, 1)
        self.hazard = np.append(0, np.cumsum(deaths / self.at_risk))[np.searchsorted(event_times, times, "right")]
        self.excess = (events - self.hazard)[self.order]

    def expected(self, codes: Ints) -> Floats:
        """Return each group's number of events if all had one hazard."""
        return np.bincount(codes, self.hazard).astype(float)

    def log_rank(self, codes: Ints, rng: np.random.Generator) -> dict[str, float | str]:
        """Test whether the groups share one hazard."""
        from scipy.stats import chi2

        labels = codes[self.order]
        df = np.linalg.matrix_rank(self._moments(labels[None])[1][0], tol=1e-9)
        if df == 0:
            statistic, p_chi_square, p_value = np.nan, np.nan, np.nan
            note = "not tested: the groups are never at risk together"
        else:
            statistic = self._statistic(labels[None])[0]
            p_value = p_chi_square = chi2.sf(statistic, df)
            note = ""
            if self.expected(codes).min() < MIN_EXPECTED:
                p_value, note = float(permutation_p(self._statistic, labels, rng)), "few events: p by permutation"
        return {"statistic": statistic, "df": df, "p_chi_square": p_chi_square, "p_value": p_value, "note": note}

    def _statistic(self, labellings: Ints) -> Floats:
        excess, covariance = self._moments(labellings)
        return np.einsum("pg,pgh,ph->p", excess, np.linalg.pinv(covariance, rcond=1e-10, hermitian=True), excess)

    def _moments(self, labellings: Ints) -> tuple[Floats, Floats]:
        """Return observed minus expected events and their covariance, for all groups but the first."""
        groups = np.arange(1, labellings.max() + 1)
        is_member = labellings[:, None] == groups[:, None]
        shares = is_member.cumsum(axis=2, dtype=np.int32)[:, :, self.at_risk - 1] / self.at_risk
        covariance = -(shares * self.weights) @ shares.mT
        covariance[:, groups - 1, groups - 1] += shares @ self.weights
        return is_member @ self.excess, covariance
