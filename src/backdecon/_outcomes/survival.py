"""Groups of samples by composition, their Kaplan-Meier curves and the log-rank test."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from backdecon._core.messages import listed
from backdecon._core.types import Bools, Floats, Ints

from .cox import PartialLikelihood
from .fractions import is_constant, without_dust
from .regression import cox_effect
from .significance import permutation_p, with_adjusted

MIN_EXPECTED = 10
MIN_SHARE = 1 / 3
"""If a group expects fewer events, and a smaller share of them, chi-square p-values are too small."""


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


def split_samples(fractions: pd.DataFrame, cell_type: str, is_followed: Bools) -> tuple[pd.Series, float]:
    """Call each sample low or high in one type, by the median of the samples with survival data; return that too."""
    if cell_type not in fractions:
        raise KeyError(f"cell_type={cell_type!r} is not among the types: {listed(fractions.columns, 30)}.")
    fraction = without_dust(fractions[cell_type].to_numpy(float))
    followed = fraction[is_followed]
    if is_constant(followed):
        raise ValueError(f"{cell_type!r} is {followed[0]:.3g} in every sample, so none is high. Choose another type.")
    cutoff = min(np.median(followed), followed[followed < followed.max()].max())  # most may tie at the top
    groups = pd.Categorical.from_codes((fraction > cutoff).astype(int), [f"{cell_type} low", f"{cell_type} high"])
    return pd.Series(groups, index=fractions.index, name="cluster"), float(cutoff)


def hazard_ratio(is_high: Bools, times: Floats, events: Bools) -> dict[str, float]:
    """Return the hazard of the high group over that of the low one, with its 95% interval."""
    effect = cox_effect(PartialLikelihood(times, events), is_high[:, None] - is_high.mean())
    return dict(zip(("hazard_ratio", "lower", "upper"), np.exp(effect[:3]), strict=True))


def compare_survival(
    labels: pd.Series, times: Floats, events: Bools, rng: np.random.Generator
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Return the test of all clusters, the table of clusters and their curves."""
    labels = labels.cat.remove_unused_categories()
    codes, names = labels.cat.codes.to_numpy(int), labels.cat.categories
    if len(names) < 2:
        raise ValueError(f"All {len(codes):,} samples with survival data are in one cluster. Raise `n_clusters`.")
    curves = {name: kaplan_meier(times[codes == k], events[codes == k]) for k, name in enumerate(names)}
    overall = log_rank(times, events, codes, rng)
    against_rest = [
        overall if len(names) == 2 else log_rank(times, events, (codes == k).astype(int), rng)
        for k in range(len(names))
    ]
    clusters = pd.DataFrame(
        {
            "cluster": names,
            "n": np.bincount(codes),
            "n_events": np.bincount(codes, events).astype(int),
            "n_expected": np.bincount(codes, _cumulative_hazard(times, events)),
            "median": [curve["time"][curve["survival"] <= 0.5 + 1e-12].min() for curve in curves.values()],
        }
    ).join(pd.DataFrame(against_rest)[["p_value", "note"]])
    test = pd.DataFrame([{"n": len(codes), "n_events": events.sum(), **overall}])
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


def log_rank(times: Floats, events: Bools, codes: Ints, rng: np.random.Generator) -> dict[str, float | str]:
    """Test whether the groups share one hazard."""
    from statsmodels.duration.survfunc import survdiff

    # Samples that leave before the first event tell nothing, and neither does a time at which all who are left die.
    is_telling = events & (times < times.max() if events[times == times.max()].all() else True)
    is_at_risk = times >= times[is_telling].min(initial=np.inf)
    df = len(np.unique(codes[is_at_risk])) - 1
    if df < 1:
        note = "not tested: the groups are never at risk together"
        return {"statistic": np.nan, "df": 0, "p_chi_square": np.nan, "p_value": np.nan, "note": note}
    times, events, codes = times[is_at_risk], events[is_at_risk], pd.factorize(codes[is_at_risk])[0]
    statistic, p_chi_square = survdiff(times, events.astype(int), codes)
    test = {"statistic": statistic, "df": df, "p_chi_square": p_chi_square, "p_value": p_chi_square, "note": ""}
    hazard = _cumulative_hazard(times, events)
    if np.bincount(codes, hazard).min() >= min(MIN_EXPECTED, MIN_SHARE * events.sum()):
        return test

    def pearson(labellings: Ints) -> Floats:
        is_member = labellings[:, None] == np.arange(df + 1)[:, None]
        return ((is_member @ (events - hazard)) ** 2 / (is_member @ hazard)).sum(axis=1)

    return test | {"p_value": float(permutation_p(pearson, codes, rng)), "note": "few events: p by permutation"}


def _cumulative_hazard(times: Floats, events: Bools) -> Floats:
    """Return the events that each sample would be expected to have, if all had one hazard."""
    curve = kaplan_meier(times, events)
    return (curve["n_events"] / curve["at_risk"]).cumsum().to_numpy()[curve["time"].searchsorted(times)]
