import numpy as np
import pandas as pd
import pytest
from outcome_data import compositions, follow_up
from scipy import optimize, stats

from backdecon._outcomes.regression import cox_table, trait_table

NUMBERS = ["slope", "lower", "upper", "p_value", "p_adjusted"]


def no_covariates(n):
    return pd.DataFrame(index=range(n))


def clinical(n, rng):
    return pd.DataFrame({"age (years)": rng.normal(60, 10, n), "sex ~ M/F": rng.choice(["F", "M"], n)})


def coded(covariates):
    return np.column_stack([covariates["age (years)"], covariates["sex ~ M/F"] == "M"])


def efron_log_likelihood(coefficients, design, time, event):
    risk = np.exp(design @ coefficients)
    total = np.log(risk[event]).sum()
    for moment in np.unique(time[event]):
        tied = risk[event & (time == moment)]
        total -= sum(np.log(risk[time >= moment].sum() - i / len(tied) * tied.sum()) for i in range(len(tied)))
    return total


def test_trait_agrees_with_scipy_and_statsmodels():
    from statsmodels.regression.linear_model import OLS

    rng = np.random.default_rng(0)
    fractions, covariates, trait = compositions(50, 8, rng), clinical(50, rng), pd.Series(rng.normal(size=50))
    plain = trait_table(fractions, trait, no_covariates(50))
    np.testing.assert_allclose(plain["slope"], [stats.linregress(fractions[t], trait).slope for t in fractions])

    table = trait_table(fractions, trait, covariates)
    for row in table.itertuples():
        model = OLS(trait.to_numpy(), np.column_stack([fractions[row.type], coded(covariates), np.ones(50)]))
        fit = model.fit(cov_type="HC3" if "HC3" in row.note else "nonrobust", use_t=True)
        found = [row.slope, row.p_value, row.lower / row.sd, row.upper / row.sd]
        np.testing.assert_allclose(found, [fit.params[0], fit.pvalues[0], *fit.conf_int()[0]])


def test_a_spread_that_grows_with_the_fraction_is_not_taken_for_an_effect():
    rng = np.random.default_rng(7)
    ours, classical = [], []
    for _ in range(200):
        fractions = compositions(100, 5, rng, 2)[["t0"]]
        trait = pd.Series(rng.normal(0, fractions["t0"]))
        ours.append(trait_table(fractions, trait, no_covariates(100))["p_value"][0])
        classical.append(stats.linregress(fractions["t0"], trait).pvalue)
    assert (np.array(ours) < 0.05).sum() <= stats.binom.ppf(0.99, 200, 0.05) < (np.array(classical) < 0.05).sum()


@pytest.mark.parametrize("sign", [1, -1])
def test_cox_agrees_with_a_naive_efron_likelihood(sign):
    rng = np.random.default_rng(1)
    fractions, covariates = compositions(80, 8, rng, 0.5)[["t0"]], clinical(80, rng)
    time, event = follow_up(3 * sign * fractions["t0"], rng)
    time = np.floor(time * 4)  # heavy ties, some of them at zero
    row = cox_table(fractions, time, event, covariates).iloc[0]

    design = stats.zscore(np.column_stack([fractions["t0"], coded(covariates)]), ddof=1)

    def loss(coefficients):
        return -efron_log_likelihood(coefficients, design, time.to_numpy(), event.to_numpy())

    best, steps = optimize.minimize(loss, np.zeros(3), jac="3-point", tol=1e-8).x, 1e-3 * np.eye(3)
    differences = [
        [loss(best + a + b) - loss(best + a - b) - loss(best - a + b) + loss(best - a - b) for a in steps]
        for b in steps
    ]
    error = np.sqrt(np.linalg.inv(np.array(differences) / 4e-6)[0, 0])
    expected = [*np.exp([best[0], *stats.norm.interval(0.95, best[0], error)]), 2 * stats.norm.sf(abs(best[0]) / error)]
    np.testing.assert_allclose(row[["hazard_ratio", "lower", "upper", "p_value"]].astype(float), expected, rtol=1e-4)
    assert row["n_events"] == event.sum()


def test_planted_effects_are_recovered_and_confounding_is_removed():
    rng = np.random.default_rng(2)
    fractions = compositions(400, 6, rng)
    age = pd.DataFrame({"age": 60 + 100 * fractions["t1"].to_numpy() + rng.normal(0, 5, 400)})
    signal = 8 * fractions["t0"].to_numpy() + 0.1 * (age["age"] - 77)
    trait = trait_table(fractions, signal + rng.normal(0, 0.5, 400), age)
    hazard = cox_table(fractions, *follow_up(signal - 1, rng), age)
    assert trait["lower"][0] < 8 * trait["sd"][0] < trait["upper"][0]
    assert hazard["lower"][0] < np.exp(8 * hazard["sd"][0]) < hazard["upper"][0]
    assert max(trait["p_adjusted"][0], hazard["p_adjusted"][0]) < 1e-6
    assert trait_table(fractions, signal, no_covariates(400))["slope"][1] > 5 > 0 > trait["slope"][1]


def test_false_positive_rate_with_skewed_fractions():
    rng = np.random.default_rng(3)
    trait, hazard = [], []
    for _ in range(10):
        fractions, covariates = compositions(50, 30, rng, 0.5), clinical(50, rng)
        trait += list(trait_table(fractions, pd.Series(rng.lognormal(size=50)), covariates)["p_value"])
        hazard += list(cox_table(fractions, *follow_up(np.zeros(50), rng, 0.5), no_covariates(50))["p_value"])
    for p_values in np.array([trait, hazard]):
        assert np.isfinite(p_values).all()
        assert (p_values < 0.05).sum() <= stats.binom.ppf(0.99, 300, 0.05)


@pytest.mark.parametrize("analysis", ["trait", "cox"])
def test_types_that_cannot_be_tested_are_explained_and_not_adjusted_for(analysis):
    rng = np.random.default_rng(4)
    fractions = compositions(100, 2, rng)
    fractions["constant"] = 0.1 + 1e-12 * rng.random(100)
    fractions["rare"] = np.where(np.arange(100) < 4, 0.1, 1e-10) * rng.random(100)
    fractions["purity"] = rng.random(100)
    fractions["patchy"] = (np.arange(100) < 40) * rng.random(100)
    covariates = pd.DataFrame({"purity (%)": 100 * fractions["purity"].to_numpy()})
    time, event = follow_up(np.zeros(100), rng)
    table = (
        cox_table(fractions, time, event, covariates) if analysis == "cox" else trait_table(fractions, time, covariates)
    )
    assert table["note"].tolist()[2:] == [
        "not tested: 0.1 in every sample",
        "not tested: zero in 96 of 100 samples",
        "not tested: collinear with the covariates",
        "zero in 60 of 100 samples",
    ]
    assert table.loc[2:4, NUMBERS].isna().all(axis=None)
    tested = table.dropna()
    np.testing.assert_allclose(tested["p_adjusted"], stats.false_discovery_control(tested["p_value"]))
    assert len(tested) == 3


def test_no_testable_type_gives_a_table_of_notes():
    table = trait_table(pd.DataFrame({"a": [0.5] * 9, "b": 0.5}), pd.Series(range(9)), no_covariates(9))
    assert table[NUMBERS].isna().all(axis=None)


@pytest.mark.parametrize("n", [6, 12, 60])
def test_separation_gives_no_hazard_ratio(n):
    fractions = compositions(n, 3, np.random.default_rng(n))
    table = cox_table(fractions, fractions["t0"], pd.Series(np.ones(n)), no_covariates(n))
    assert table.loc[0, NUMBERS].isna().all()
    assert "no finite estimate" in table["note"][0]


def test_a_category_without_events_or_with_one_sample_does_no_harm():
    rng = np.random.default_rng(5)
    fractions, site = compositions(60, 3, rng), pd.DataFrame({"site": ["b"] + ["a"] * 59})
    time, event = follow_up(np.zeros(60), rng)
    time[0], event[0] = 1, False
    without = fractions[1:], time[1:]
    np.testing.assert_allclose(
        cox_table(fractions, time, event, site)[["slope", "p_value"]],
        cox_table(*without, event[1:], no_covariates(59))[["slope", "p_value"]],
        rtol=1e-6,
    )
    np.testing.assert_allclose(
        trait_table(fractions, time, site)[["slope", "p_value"]],
        trait_table(*without, no_covariates(59))[["slope", "p_value"]],
    )


def test_outcomes_that_cannot_be_explained_are_refused():
    rng = np.random.default_rng(6)
    fractions, hba1c = compositions(40, 3, rng), pd.Series(rng.normal(6, 1, 40), name="HbA1c")
    restated = pd.DataFrame({"mmol/mol": np.round(10.93 * hba1c - 23.5)})
    with pytest.raises(ValueError, match="'HbA1c' is collinear with the covariates 'mmol/mol'"):
        trait_table(fractions, hba1c, restated)
    with pytest.raises(ValueError, match="'HbA1c' is collinear"):
        cox_table(fractions, hba1c, pd.Series(np.ones(40)), restated)
    with pytest.raises(ValueError, match="is 0 in every sample"):
        trait_table(fractions, 0 * hba1c, no_covariates(40))
    with pytest.raises(ValueError, match="Too few samples: 4"):
        trait_table(fractions[:4], hba1c[:4], no_covariates(4))
    with pytest.raises(ValueError, match=r"has 9 in 40 samples, and this analysis needs 15.*fewer covariates"):
        cox_table(fractions, hba1c, pd.Series(np.arange(40) < 9), clinical(40, rng))
