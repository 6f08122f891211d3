import mudata
import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from tissue_data import Tissue, deconvolved, rmse

import backdecon as bd
from backdecon._validation.calibration import SCALE_SPREAD, from_cells

WRONG_SIZES = {"T0": 2000, "T1": 1000, "T2": 3000, "T3": 2000}


@pytest.fixture
def biased():
    """A result that is off by one factor a type."""
    mdata = Tissue().mdata(20)
    assert rmse(deconvolved(mdata, cell_size=WRONG_SIZES), mdata["bulk"].obsm["truth"]) > 0.07
    return mdata


@pytest.fixture
def fair():
    """The same, with cells that are a fair sample of two subtypes."""
    tissue, n_cells = Tissue(), np.array([[120, 40, 20, 20], [20, 40, 60, 80]])
    cells = tissue.cells(per_type=140)
    cells = cells[cells.obs.groupby("cell_type", observed=True).cumcount() < n_cells.sum(axis=0).repeat(140)].copy()
    cells.obs["subtype"] = np.repeat(list("AB") * 4, n_cells.T.ravel())
    bulk = tissue.bulk(truth=np.concatenate([tissue.rng.dirichlet(own / 2, 10) for own in n_cells]))
    bulk.obs["subtype"] = np.repeat(list("AB"), 10)
    mdata = bd.pp.combine(cells, bulk)
    assert rmse(deconvolved(mdata, cell_size=WRONG_SIZES), bulk.obsm["truth"]) > 0.07
    return mdata


def test_three_measured_samples_correct_the_others_and_keep_the_original(biased):
    truth, before = biased["bulk"].obsm["truth"], bd.get.proportions(biased)
    bd.tl.calibrate(biased, measured=truth[:3] * 100)
    # The scales are shrunk towards one, so a part of the error stays until more samples are measured.
    assert rmse(bd.get.proportions(biased)[3:], truth[3:]) < rmse(before[3:], truth[3:]) / 3
    bd.tl.calibrate(biased, "robust", measured=truth[:10])
    assert rmse(bd.get.proportions(biased)[10:], truth[10:]) < 0.01
    pd.testing.assert_frame_equal(bd.get.proportions(biased, "robust"), before)


def test_scales_are_shrunk_towards_one_less_as_samples_are_added(biased):
    truth, spreads = biased["bulk"].obsm["truth"], []
    for n in (1, 3, 20):
        bd.tl.calibrate(biased, "robust", measured=truth[:n])
        record = biased["bulk"].uns["backdecon"]["records"]["robust_calibrated"]
        spreads.append(np.log(record["details"]["scales"]).std())
    true_scales = np.array(list(WRONG_SIZES.values())) / Tissue().sizes
    assert spreads[0] < spreads[1] < spreads[2] == pytest.approx(np.log(true_scales).std(), rel=0.05)


def test_a_result_that_agrees_with_the_measurements_stays(biased):
    before = bd.get.proportions(biased)
    bd.tl.calibrate(biased, measured=before[:3])
    np.testing.assert_allclose(bd.get.proportions(biased), before, atol=1e-6)


def test_one_mislabelled_sample_does_little_harm(biased):
    truth = biased["bulk"].obsm["truth"]
    measured = truth[:6].copy()
    measured.iloc[0] = np.eye(4)[truth.iloc[0].argmin()]
    bd.tl.calibrate(biased, measured=measured)
    assert rmse(bd.get.proportions(biased), truth) < 0.03


def test_types_that_were_measured_together_share_a_scale(biased):
    truth = biased["bulk"].obsm["truth"]
    measured = truth[["T2", "T3"]].assign(both=truth["T0"] + truth["T1"])
    bd.tl.calibrate(biased, measured=measured[:5], type_map={"T0": "both", "T1": "both"})
    scales = biased["bulk"].uns["backdecon"]["records"]["robust_calibrated"]["details"]["scales"]
    assert scales[0] == scales[1] != scales[2]
    assert rmse(bd.get.proportions(biased)[["T2", "T3"]], truth[["T2", "T3"]]) < 0.04


def test_scales_from_cells_maximise_their_likelihood():
    rng = np.random.default_rng(0)
    fractions, n_cells = rng.dirichlet(np.ones(3), 9), rng.integers(5, 60, (2, 3))
    subtypes = np.array([0, 0, 0, 0, 1, 1, 1, -1, -1])

    def loss(logs):
        shares = fractions * np.exp(logs) / (fractions @ np.exp(logs))[:, None]
        likelihood = sum(n_cells[s] @ np.log(shares[subtypes == s].mean(axis=0)) for s in range(2))
        return logs @ logs / (2 * SCALE_SPREAD**2) - likelihood

    best = optimize.minimize(loss, np.zeros(3)).x
    np.testing.assert_allclose(np.log(from_cells(fractions, subtypes, n_cells)[0]), best, atol=1e-4)


@pytest.mark.parametrize("subtype_key", [None, "subtype"])
def test_fair_cells_correct_the_result(fair, subtype_key):
    bd.tl.calibrate(fair, fair_cells="cell_type", subtype_key=subtype_key)
    assert rmse(bd.get.proportions(fair), fair["bulk"].obsm["truth"]) < 0.02


def test_a_result_is_not_ranked_on_the_cells_that_calibrated_it(fair, tmp_path):
    truth, setup = fair["bulk"].obsm["truth"], {"groupby": "cell_type", "subtype_key": "subtype"}
    bd.tl.calibrate(fair, "robust", fair_cells="cell_type", key_added="cells")
    bd.tl.calibrate(fair, "cells", measured=truth[:3], key_added="both")
    bd.tl.calibrate(fair, "robust", measured=truth[:3], key_added="measured")
    fair.write_h5mu(tmp_path / "saved.h5mu")
    saved = mudata.read_h5mu(tmp_path / "saved.h5mu")
    for key in ("cells", "both"):
        with pytest.raises(ValueError, match="calibrated on these cells"):
            bd.tl.score(saved, bd.get.proportions(saved, key), **setup)
    bd.tl.score(saved, bd.get.proportions(saved, "measured"), name="measured", **setup)
    assert "measured" in set(bd.get.scores(saved)["model"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either `measured`"),
        ({"measured": "truth", "fair_cells": "cell_type"}, "either `measured`"),
        ({"measured": "truth", "subtype_key": "subtype"}, "goes with"),
        ({"measured": "truth", "key_added": "robust"}, "beside the original"),
        ({"measured": pd.DataFrame({"T0": [0.5], "T1": [0.5]}, ["x"])}, "none of the bulk's samples"),
        ({"measured": pd.DataFrame({"T0": [0.5], "x": [0.5]}, ["s0"])}, "At least two must match"),
        ({"measured": pd.DataFrame({"T0": [0.5], "T1": [-0.1]}, ["s0"])}, "negative"),
        ({"fair_cells": "donor"}, "Name the column"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(fair, options, message):
    with pytest.raises(ValueError, match=message):
        bd.tl.calibrate(fair, **options)
    assert list(fair["bulk"].uns["backdecon"]["records"]) == ["robust"]


def test_cells_of_a_subtype_without_bulk_are_refused(fair):
    fair["bulk"].obs["subtype"] = "A"
    with pytest.raises(ValueError, match="subtypes 'B'"):
        bd.tl.calibrate(fair, fair_cells="cell_type", subtype_key="subtype")


@pytest.mark.parametrize("source", ["measured", "fair_cells"])
def test_a_sample_without_fractions_spoils_no_other(fair, source):
    fair["bulk"].obsm["proportions_robust"].iloc[0] = np.nan
    bd.tl.calibrate(fair, **{source: fair["bulk"].obsm["truth"] if source == "measured" else "cell_type"})
    assert rmse(bd.get.proportions(fair)[1:], fair["bulk"].obsm["truth"][1:]) < 0.03


@pytest.mark.parametrize("source", [{"measured": "truth"}, {"fair_cells": "cell_type"}])
def test_calibration_keeps_the_unknown_share_the_flags_and_the_tree(source):
    tissue = Tissue()
    cells, bulk = tissue.cells(), tissue.bulk(platform=0.3)
    bulk.X[0] = tissue.rng.binomial(bulk.X[0].astype(int), 1e-4)
    del bulk.obsm["truth"]["T3"]
    mdata = bd.pp.combine(cells[cells.obs["cell_type"] != "T3"].copy(), bulk)
    with pytest.warns(UserWarning, match="library failed"):
        bd.tl.deconvolve(mdata, "cell_type", unknown=True)
    bd.tl.calibrate(mdata, **source)
    before, after = bd.get.proportions(mdata, "robust"), bd.get.proportions(mdata)
    np.testing.assert_allclose(after["unknown"], before["unknown"])
    np.testing.assert_allclose(after[1:].sum(axis=1), 1)
    assert not np.allclose(after[1:], before[1:])
    assert bd.get.flagged(mdata).equals(bd.get.flagged(mdata, "robust"))
    assert bd.get.tree(mdata).equals(bd.get.tree(mdata, "robust"))
