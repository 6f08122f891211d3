import mudata
import numpy as np
import pandas as pd
import pytest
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
    bd.tl.deconvolve(mdata, signature=mdata["sc"].to_df().T.iloc[:, 1:], method="lsfit", key_added="two types")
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
