import numpy as np
import pandas as pd
import pytest
from outcome_data import compositions
from scipy import stats

from backdecon._outcomes.contrasts import Contrasts
from backdecon._outcomes.differences import difference_table


def compare(fractions, groups, *, region=None, subject=None, reference=None, compositional=False, **covariates):
    obs = pd.DataFrame({"group": groups, "region": region, "subject": subject})
    contrasts = Contrasts.of(
        obs, "group", reference, [] if region is None else ["region"], None if subject is None else "subject"
    )
    covariates = pd.DataFrame(covariates, obs.index)
    return difference_table(fractions, contrasts, covariates, compositional=compositional, rng=np.random.default_rng(0))


def expanded(fractions, rows, factor):
    """Multiply the first type's cells in these samples."""
    fractions = fractions.copy()
    fractions.loc[rows, "t0"] *= factor
    return fractions.div(fractions.sum(axis=1), axis=0)


@pytest.mark.parametrize("size", [5, 30])
def test_groups_within_strata_agree_with_scipy(size):
    rng = np.random.default_rng(0)
    fractions = compositions(6 * size, 3, rng)
    groups, region = np.tile(["AD", "control", "PD"], 2 * size), np.repeat(["cortex", "pons"], 3 * size)
    table = compare(fractions, groups, region=region, reference="control")
    assert len(table) == 12
    for row in table.itertuples():
        x, y = (fractions.loc[(region == row.stratum) & (groups == name), row.type] for name in (row.group, "control"))
        expected = [
            stats.mannwhitneyu(x, y, method="exact").pvalue,
            x.mean() - y.mean(),
            np.log2(x.mean() / y.mean()),
            size,
        ]
        np.testing.assert_allclose([row.p_value, row.difference, row.log2_fold_change, row.n], expected)
    np.testing.assert_allclose(table["p_adjusted"], stats.false_discovery_control(table["p_value"]))


def test_pairs_are_matched_by_subject_and_gain_power():
    rng = np.random.default_rng(1)
    before = compositions(13, 4, rng)
    after = expanded(before * rng.lognormal(0, 0.02, before.shape), before.index, 1.15)[:12]
    order = rng.permutation(25)
    fractions = pd.concat([before, after]).iloc[order]
    groups = np.repeat([0, 1], [13, 12])[order]
    table = compare(fractions, groups, subject=fractions.index)
    np.testing.assert_allclose(table["p_value"], stats.wilcoxon(after, before[:12]).pvalue)
    assert (table[["n", "n_reference"]] == 12).all(axis=None)
    assert table["p_adjusted"][0] < 0.01 < 0.2 < compare(fractions, groups)["p_value"][0]
    relative = compare(fractions, groups, subject=fractions.index, compositional=True)
    assert (relative["p_adjusted"] < 0.05).tolist() == [True, False, False, False]


@pytest.mark.parametrize("n_types", [3, 8])
@pytest.mark.parametrize("factor", [4, 1 / 4])
def test_compositional_test_singles_out_the_type_that_changed(n_types, factor):
    groups = np.repeat([0, 1], 1500)
    fractions = expanded(compositions(3000, n_types, np.random.default_rng(2)), groups == 1, factor)
    assert (compare(fractions, groups)["p_adjusted"] < 0.05).all()
    table = compare(fractions, groups, compositional=True)
    assert (table["p_adjusted"] < 0.05).tolist() == [True] + [False] * (n_types - 1)
    assert table["log2_fold_change"][0] == pytest.approx(np.log2(factor), abs=0.2)


def test_compositional_test_of_two_types_is_the_plain_test():
    fractions, groups = compositions(30, 2, np.random.default_rng(3)), np.arange(30) % 2
    np.testing.assert_allclose(*(compare(fractions, groups, compositional=c)["p_value"] for c in (True, False)))


@pytest.mark.parametrize(("paired", "compositional"), [(False, False), (True, False), (False, True)])
def test_false_positive_rate(paired, compositional):
    rng = np.random.default_rng(4)
    groups, region = np.arange(1600) % 2, np.arange(1600) // 32
    fractions = compositions(1600, 8, rng, 0.7)
    fractions = expanded(fractions.where(fractions > 0.02, 0), groups == 1, 5 if compositional else 1)
    subject = np.arange(1600) // 2 if paired else None
    table = compare(fractions, groups, region=region, subject=subject, compositional=compositional)
    p_values = table.loc[table["type"] != "t0", "p_value"].to_numpy()
    assert np.isfinite(p_values).all()
    assert (p_values < 0.05).sum() <= stats.binom.ppf(0.99, len(p_values), 0.05)


def test_a_type_found_in_one_sample_gets_its_exact_p_value():
    fractions = pd.DataFrame({"rare": np.arange(100) == 99, "absent": 0.0, "rest": np.arange(100) < 99}, dtype=float)
    groups = np.arange(100) >= 95
    table = compare(fractions, groups)
    assert stats.mannwhitneyu(fractions["rare"][95:], fractions["rare"][:95]).pvalue < 1e-4
    assert table["p_value"][0] == pytest.approx(2 * 5 / 100, abs=0.015)
    assert table["note"].tolist() == ["zero in 99 of 100 samples", "not tested: 0 in every sample", ""]
    assert table["p_adjusted"].isna().tolist() == [False, True, False]
    assert "no other type" in compare(fractions, groups, compositional=True)["note"][2]


@pytest.mark.parametrize("compositional", [False, True])
def test_covariates_remove_a_confounded_change_and_keep_a_true_one(compositional):
    rng = np.random.default_rng(6)
    groups = np.arange(400) % 2
    age, before = rng.normal(size=400) + groups, compositions(400, 6, rng, 10)
    aged = expanded(before, before.index, np.exp(0.3 * age))
    assert compare(aged, groups, compositional=compositional)["p_value"][0] < 1e-5
    assert compare(aged, groups, compositional=compositional, age=age)["p_value"][0] > 0.05
    masked = expanded(aged, groups == 1, np.exp(-0.3))
    row = compare(masked, groups, compositional=compositional, age=age).iloc[0]
    assert row["p_value"] < 1e-5
    assert row["mean"] == pytest.approx(row["mean_reference"], abs=0.015)
    assert row["difference"] == pytest.approx(-0.04, abs=0.015)


def test_with_covariates_one_sample_makes_no_finding_but_a_whole_group_does():
    rows = np.arange(100)
    fractions = pd.DataFrame({"one": 0.1 * (rows == 99), "all": 0.1 * (rows >= 95), "absent": 0.0, "rest": 0.8})
    table = compare(fractions, rows >= 95, sex=rows % 2)
    assert table["p_value"][0] > 0.05 > 0.001 > table["p_value"][1]
    assert table["p_value"][2:].isna().all()


def test_covariates_that_a_stratum_or_a_pair_shares_do_no_harm():
    rng = np.random.default_rng(7)
    fractions, groups, half = compositions(40, 3, rng), np.arange(40) % 2, np.arange(40) // 20
    angles = np.arcsin(np.sqrt(fractions.to_numpy()))
    table = compare(fractions, groups, subject=np.arange(40) // 2, sex=half)
    np.testing.assert_allclose(table["p_value"], stats.ttest_rel(angles[::2], angles[1::2]).pvalue)
    table = compare(fractions, groups, region=half, batch=np.where(half, groups, 5))
    np.testing.assert_allclose(table["p_value"][:3], stats.ttest_ind(angles[:20:2], angles[1:20:2]).pvalue)
    assert table["note"][3] == "not tested: the covariates alone tell the groups apart"


def test_small_and_empty_groups_are_explained():
    fractions = compositions(9, 2, np.random.default_rng(5))
    table = compare(fractions, list("aaabbbaaa"), region=list("xxxxxxyyy"))
    assert table["note"][::2].tolist() == ["too few samples to reach p < 0.05", "not tested: a group has no samples"]
    assert table["p_value"].isna().tolist() == [False, False, True, True]


@pytest.mark.parametrize(
    ("groups", "options", "error", "message"),
    [
        ("aaaaaa", {}, ValueError, "two or more groups"),
        ("abcdef", {}, ValueError, "trait_regression"),
        ("aaabbb", {"reference": "c"}, KeyError, "not among the groups"),
        ("aaabbb", {"region": list("xxxyyy")}, ValueError, "No stratum has"),
        ("aaabbb", {"subject": list("123456")}, ValueError, "No subject has"),
        ("aaabbb", {"subject": list("112123")}, ValueError, "subjects '1' have several"),
        ("aaabbb", {"batch": list("xxxyyy")}, ValueError, "adjust for 'batch': the covariates alone tell"),
        ("aaabbb", {"age": [1, 4, 2, 8, 5, 7], "sex": list("fmfmfm")}, ValueError, "too few samples"),
    ],
)
def test_bad_designs(groups, options, error, message):
    with pytest.raises(error, match=message):
        compare(compositions(6, 2, np.random.default_rng(0)), list(groups), **options)
