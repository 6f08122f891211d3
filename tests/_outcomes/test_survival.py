from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from outcome_data import compositions, follow_up
from scipy import stats

from backdecon._outcomes import significance
from backdecon._outcomes.survival import cluster_samples, compare_survival, kaplan_meier, log_rank, split_samples


def tied_data(n, rng):
    time, event = follow_up(np.zeros(n), rng)
    return np.floor(time.to_numpy() * 10), event.to_numpy()


def test_curve_agrees_with_a_naive_product():
    time, event = tied_data(60, np.random.default_rng(0))
    survival = 1
    for row in kaplan_meier(time, event).itertuples():
        at_risk, deaths = (time >= row.time).sum(), (event & (time == row.time)).sum()
        survival *= 1 - deaths / at_risk
        assert (row.at_risk, row.n_events, row.n_censored) == (at_risk, deaths, (~event & (time == row.time)).sum())
        assert row.survival == pytest.approx(survival)


def test_log_rank_agrees_with_statsmodels_and_scipy():
    from statsmodels.duration.survfunc import SurvfuncRight, survdiff

    rng = np.random.default_rng(1)
    time, event = tied_data(500, rng)
    labels = pd.Series(pd.Categorical(rng.choice(list("1234"), 500)))
    test, clusters, _ = compare_survival(labels, time, event, rng)
    np.testing.assert_allclose(
        test.loc[0, ["statistic", "p_value"]].astype(float), survdiff(time, event, labels.cat.codes)
    )
    assert clusters["n_expected"].sum() == pytest.approx(event.sum())
    for row in clusters.itertuples():
        inside = (labels == row.cluster).to_numpy()
        samples = (stats.CensoredData.right_censored(time[side], ~event[side]) for side in (inside, ~inside))
        assert row.p_value == pytest.approx(stats.logrank(*samples).pvalue)
        assert row.median == SurvfuncRight(time[inside], event[inside]).quantile(0.5)


def test_permutations_agree_with_enumeration():
    time, event = np.arange(1.0, 11), np.array([1, 1, 1, 0, 1, 1, 0, 1, 1, 0], bool)
    hazard = np.cumsum(event / np.arange(10, 0, -1))
    labellings = [np.isin(np.arange(10), chosen) for chosen in combinations(range(10), 3)]
    statistics = np.array(
        [stats.chisquare(np.bincount(labels, event), np.bincount(labels, hazard))[0] for labels in labellings]
    )
    found = log_rank(time, event, labellings[2].astype(int), np.random.default_rng(0))
    assert found["p_value"] == pytest.approx((statistics >= statistics[2] - 1e-9).mean(), abs=0.006)
    assert "permutation" in found["note"]


def test_false_positive_rate_with_a_tiny_cluster(monkeypatch):
    monkeypatch.setattr(significance, "N_PERMUTATIONS", significance.BATCH)
    rng = np.random.default_rng(2)
    codes = np.repeat([0, 1, 2], [50, 8, 2])
    found = pd.DataFrame(log_rank(*tied_data(60, rng), codes, rng) for _ in range(500))
    assert (found["p_value"] < 0.05).sum() <= stats.binom.ppf(0.99, 500, 0.05) < (found["p_chi_square"] < 0.05).sum()


def test_a_cluster_that_is_censored_before_any_event_is_not_tested():
    time, event = np.arange(12.0), np.arange(12) >= 2
    labels = pd.Series(pd.Categorical(list("331212121212")))
    test, clusters, _ = compare_survival(labels, time, event, np.random.default_rng(0))
    rest = compare_survival(labels[2:], time[2:], event[2:], np.random.default_rng(0))[0]
    assert test["df"][0] == 1
    assert test["statistic"][0] == pytest.approx(rest["statistic"][0])
    assert clusters.loc[2, ["median", "p_value"]].isna().all()
    assert "never at risk" in clusters["note"][2]
    with pytest.raises(ValueError, match="in one cluster"):
        compare_survival(labels[2::2], time[2::2], event[2::2], np.random.default_rng(0))


def test_a_last_death_that_leaves_nobody_at_risk_is_not_tested():
    time, event = np.array([1.0, 2, 5, 5, 5, 5, 5]), np.arange(7) >= 2
    assert np.isnan(log_rank(time, event, np.arange(7) % 2, np.random.default_rng(0))["p_value"])


@pytest.mark.parametrize(
    ("fraction", "high"),
    [([0.1, 0.4, 0.2, 0.3, 0.9], [1, 3, 4]), ([0, 1e-9, 0, 0.3, 0], [3]), ([1, 1, 1, 0.3, 0], [0, 1, 2])],
)
def test_high_is_above_the_median_of_the_followed_samples_and_ties_stay_together(fraction, high):
    labels, _ = split_samples(pd.DataFrame({"T": fraction}), "T", np.arange(5) < 4)
    assert labels.tolist() == ["T high" if row in high else "T low" for row in range(5)]


def test_types_that_cannot_split_the_samples():
    fractions = pd.DataFrame({"T": [0.0, 0.0]})
    with pytest.raises(ValueError, match="'T' is 0 in every sample"):
        split_samples(fractions, "T", np.ones(2, bool))
    with pytest.raises(KeyError, match="not among the types: 'T'"):
        split_samples(fractions, "B", np.ones(2, bool))


def test_clusters_are_found_and_numbered_by_size():
    rng = np.random.default_rng(3)
    truth = np.repeat([2, 0, 1], [5, 30, 15])
    fractions = 0.3 * compositions(50, 3, rng) + 0.7 * np.eye(3)[truth]
    assert cluster_samples(fractions, 3, rng).tolist() == [str(code + 1) for code in truth]


@pytest.mark.parametrize("n_clusters", [1, 3, 2.5])
def test_impossible_numbers_of_clusters(n_clusters):
    with pytest.raises(ValueError, match="distinct compositions, here 2"):
        cluster_samples(pd.DataFrame(np.eye(2).repeat(5, axis=0)), n_clusters, np.random.default_rng(0))
