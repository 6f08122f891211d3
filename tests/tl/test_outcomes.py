import mudata
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from outcome_data import cohort, compositions, follow_up
from scipy import stats
from statsmodels.duration.hazard_regression import PHReg

import backdecon as bd

TYPES = ["L2/3", "CD4+ T", "0"]
ANALYSES = {
    "kaplan_meier": lambda mdata, **options: bd.tl.kaplan_meier(mdata, "OS (days)", "dead?", **options).test,
    "cox": lambda mdata, **options: bd.tl.cox(mdata, "OS (days)", "dead?", covariates="sex ~ M|F", **options),
    "trait": lambda mdata, **options: bd.tl.trait_regression(mdata, "OS (days)", covariates=["sex ~ M|F"], **options),
    "differences": lambda mdata, **options: bd.tl.differences(mdata, "dead?", within="sex ~ M|F", **options),
}


@pytest.fixture
def fractions():
    return compositions(60, 3, np.random.default_rng(0), 1).set_axis(TYPES, axis=1)


@pytest.fixture
def obs(fractions):
    time, event = follow_up(4 * fractions["L2/3"] - 1, np.random.default_rng(1))
    return pd.DataFrame({"OS (days)": time, "dead?": event.astype(float), "sex ~ M|F": ["F", "M"] * 30})


def test_planted_survival_is_found(fractions, obs):
    mdata = cohort(fractions, **obs)
    survival = bd.tl.kaplan_meier(mdata, "OS (days)", "dead?", n_clusters=3)
    assert survival.test["p_value"][0] < 0.01
    assert survival.clusters.set_index("cluster")["median"].idxmin() == survival.centres["L2/3"].idxmax()
    np.testing.assert_allclose(survival.centres.loc["1"], fractions[survival.labels == "1"].mean())
    hazards = ANALYSES["cox"](mdata)
    assert hazards["type"].tolist() == TYPES
    assert hazards["lower"][0] > 1
    design = np.column_stack([fractions["L2/3"], obs["sex ~ M|F"] == "M"])
    fit = PHReg(obs["OS (days)"].to_numpy(), design, status=obs["dead?"].to_numpy(), ties="efron").fit()
    assert hazards["slope"][0] == pytest.approx(fit.params[0])


@pytest.mark.parametrize("name", ["cox", "trait", "differences"])
def test_missing_values_are_dropped_and_counted(fractions, obs, name):
    holed = obs.copy()
    holed.loc[:2, ["OS (days)", "dead?"]] = np.nan
    holed.loc[2:4, "sex ~ M|F"] = None
    found, expected = ANALYSES[name](cohort(fractions, **holed)), ANALYSES[name](cohort(fractions[5:], **obs[5:]))
    pd.testing.assert_frame_equal(found, expected.assign(n_dropped=5))


def test_clusters_do_not_depend_on_missing_survival(fractions, obs):
    whole = bd.tl.kaplan_meier(cohort(fractions, **obs), "OS (days)", "dead?", n_clusters=2)
    obs.loc[:9, "dead?"] = np.nan
    holed = bd.tl.kaplan_meier(cohort(fractions, **obs), "OS (days)", "dead?", n_clusters=2)
    pd.testing.assert_series_equal(holed.labels, whole.labels)
    assert holed.test.loc[0, ["n", "n_dropped"]].tolist() == [50, 10]
    assert holed.clusters["n"].tolist() == whole.labels[10:].value_counts(sort=False).tolist()


@pytest.mark.parametrize("name", ANALYSES)
def test_the_key_chooses_the_result_also_after_saving(fractions, obs, name, tmp_path):
    mdata = cohort(fractions, **obs)
    expected = ANALYSES[name](mdata)
    bd.tl.deconvolve(mdata, signature=mdata["sc"].to_df().T * [1, 2, 4], method="lsfit", key_added="rescaled")
    mdata.write_h5mu(tmp_path / "cohort.h5mu")
    loaded = mudata.read_h5mu(tmp_path / "cohort.h5mu")
    assert not ANALYSES[name](loaded).equals(expected)
    pd.testing.assert_frame_equal(ANALYSES[name](loaded, key="lsfit"), expected)


def test_the_model_chooses_a_candidate():
    mdata = bd.datasets.pbmc_mixtures()
    bd.tl.backward(mdata, "cell_type", subtype_key="subtype", methods=["lsfit", "deconrnaseq"])
    bd.tl.deconvolve(mdata, "cell_type", method="lsfit")
    trait = mdata["bulk"].obs["IgG"] = mdata["bulk"].obsm["truth"]["B"]
    for model in ("lsfit", "deconrnaseq"):
        slopes = [stats.linregress(x, trait).slope for _, x in bd.get.proportions(mdata, model=model).items()]
        np.testing.assert_allclose(bd.tl.trait_regression(mdata, "IgG", model=model)["slope"], slopes)


@pytest.fixture(scope="module")
def with_noise():
    """One type is the same in all samples, so that its estimates differ by noise alone. The first library failed."""
    rng = np.random.default_rng(0)
    time, event = follow_up(np.zeros(80), rng)
    obs = {"OS (days)": time, "dead?": event, "sex ~ M|F": ["F", "M"] * 40}
    mdata = cohort((0.8 * compositions(80, 3, rng, 1)).assign(**{"$B$": 0.2}), **obs)
    mdata["bulk"].X = rng.poisson(mdata["bulk"].X * np.append(1e-4, np.ones(79))[:, None])
    with pytest.warns(UserWarning, match="left out"):
        bd.tl.deconvolve(
            mdata, signature=mdata["sc"].to_df().T.set_axis(["a", "b", "c", "$B$"], axis=1), method="lsfit"
        )
    return mdata


@pytest.mark.parametrize(("name", "plot"), [("cox",) * 2, ("trait", "trait_regression"), ("differences",) * 2])
def test_unreliable_types_are_marked_and_flagged_samples_dropped(with_noise, name, plot):
    table, verdicts = ANALYSES[name](with_noise), bd.get.reliability(with_noise)
    doubted = verdicts.index[~verdicts["reliable"]]
    assert "$B$" in doubted
    assert len(doubted) < len(verdicts)
    assert (table["n_dropped"] == 1).all()
    for row in table.itertuples():
        assert row.reliable == (row.type not in doubted)
        assert row.note.endswith(f"not reliable: {verdicts.loc[row.type, 'reason']}") != row.reliable
    figure = np.ravel(getattr(bd.pl, plot)(with_noise, table, show=False))[0].figure
    texts = {text.get_text().split("\n")[0].replace("\\", "") for text in figure.findobj(Text)}
    assert {text.removesuffix(" †") for text in texts if text.endswith("†")} == set(doubted)
    assert any(text.startswith("† ") for text in texts)


def test_curves_of_an_unreliable_type_are_marked(with_noise):
    survival = bd.tl.kaplan_meier(with_noise, "OS (days)", "dead?", cell_type="$B$")
    assert survival.test.loc[0, ["reliable", "n", "n_dropped"]].tolist() == [False, 79, 1]
    assert bd.pl.kaplan_meier(survival, show=False).get_legend().get_title().get_text().startswith(r"\$B\$ †")


def test_a_type_that_was_not_judged_is_not_called_unreliable(with_noise):
    mdata = with_noise.copy()
    with pytest.warns(UserWarning, match="left out"):
        bd.tl.deconvolve(mdata, method="deconf_fast", n_types=2)
    table = ANALYSES["cox"](mdata)
    assert table["reliable"].isna().all()
    assert "reliable" not in "".join(table["note"])


@pytest.mark.parametrize("name", ANALYSES)
def test_a_sum_is_tested_as_a_type_would_be(fractions, obs, name):
    by_hand = pd.DataFrame({"L2/3": fractions["L2/3"], "rest": fractions["CD4+ T"] + fractions["0"]})
    options = {"cell_type": "rest"} if name == "kaplan_meier" else {}
    found = ANALYSES[name](cohort(fractions, **obs), type_map={"CD4+ T": "rest", 0: "rest"}, **options)
    expected = ANALYSES[name](cohort(by_hand, **obs), **options)
    pd.testing.assert_frame_equal(found.select_dtypes("number"), expected.select_dtypes("number"))
    assert found["reliable"].isna().tolist() == (expected["type"] == "rest").tolist()


def test_sums_are_drawn_and_reported_and_a_renamed_type_keeps_its_verdict(with_noise, tmp_path):
    table = bd.tl.differences(with_noise, "dead?", type_map=pd.Series({"a": "a + b", "b": "a + b", "$B$": "B"}))
    (drawn,) = bd.pl.differences(with_noise, table, show=False)
    assert [label.get_text() for label in drawn.get_yticklabels()] == ["a + b", "c", "B †"]
    bd.io.write_report(with_noise, tmp_path / "report.html", groups=table)
    assert "<th>a + b<td>" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_rounded_measurement_is_no_grouping(fractions):
    mdata = cohort(fractions, hba1c=np.random.default_rng(0).normal(5.6, 0.5, 60).round(1), day=np.arange(60) % 12)
    with pytest.raises(ValueError, match="For a measurement, use"):
        bd.tl.differences(mdata, "hba1c")
    assert bd.tl.differences(mdata, "day")["group"].nunique() == 11
