from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from outcome_data import cohort

import backdecon as bd
from backdecon._outcomes.survival import log_rank

FOLDER = Path(__file__).parents[1] / "data" / "outcomes"
DATA = pd.read_csv(FOLDER / "cohort.csv").rename(index=str)
EXPECTED = pd.read_csv(FOLDER / "expected.csv", index_col=["analysis", "type"]).sort_index()
TYPES = ["a", "b", "patchy"]
COVARIATES = ["age", "site"]


@pytest.fixture(scope="module")
def mdata():
    return cohort(DATA[TYPES], **DATA.drop(columns=TYPES))


def assert_as_in_r(table, analysis, effect=None):
    found = table[["p_value", effect, "lower", "upper"] if effect else ["p_value"]]
    np.testing.assert_allclose(found, EXPECTED.loc[analysis].dropna(axis=1), rtol=1e-5)


def test_cox(mdata):
    assert_as_in_r(bd.tl.cox(mdata, "time", "event", covariates=COVARIATES), "cox", "hazard_ratio")


def test_high_against_low(mdata):
    tests = [bd.tl.kaplan_meier(mdata, "time", "event", cell_type=name).test for name in TYPES]
    assert_as_in_r(pd.concat(tests), "high", "hazard_ratio")


def test_log_rank_of_three_groups():
    test = log_rank(DATA["time"].to_numpy(float), DATA["event"].to_numpy(bool), DATA["site"].factorize()[0], None)
    assert_as_in_r(pd.DataFrame([test]), "sites")


def test_traits(mdata):
    assert_as_in_r(bd.tl.trait_regression(mdata, "trait", covariates=COVARIATES), "trait", "effect")
    fanning = bd.tl.trait_regression(mdata, "fanning").query("type == 'b'")
    assert_as_in_r(fanning, "fanning")
    assert "HC3" in fanning["note"].item()


@pytest.mark.parametrize(("name", "pair_key"), [("groups", None), ("pairs", "subject")])
def test_wilcoxon(mdata, name, pair_key):
    for size, table in bd.tl.differences(mdata, "group", within="size", pair_key=pair_key).groupby("stratum"):
        assert_as_in_r(table, f"{name} {size}")


@pytest.mark.parametrize(("name", "pair_key"), [("adjusted", None), ("adjusted pairs", "subject")])
def test_groups_with_covariates(mdata, name, pair_key):
    assert_as_in_r(bd.tl.differences(mdata, "group", covariates=COVARIATES, pair_key=pair_key), name)
