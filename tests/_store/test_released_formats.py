"""Files that released versions wrote, from simulated data. They must open whole, and are never written again."""

import gzip
from pathlib import Path

import anndata as ad
import mudata as md
import numpy as np
import pytest

import backdecon as bd

STORED = Path(__file__).parents[1] / "data" / "stored"
FIRST_SAMPLE = {1: [0.4182, 0.4615, 0.1204], 2: [0.4275, 0.4190, 0.1535]}
BIC = {1: -6890.446721, 2: -6890.409969}
"""What the version that wrote each format gave."""


@pytest.fixture(params=[1, 2])
def number(request):
    return request.param


@pytest.fixture
def stored(number, tmp_path):
    path = tmp_path / "stored.h5mu"
    path.write_bytes(gzip.decompress((STORED / f"format_{number}.h5mu.gz").read_bytes()))
    return md.read_h5mu(path)


def test_fractions_and_intervals_are_read(stored, number):
    fractions = bd.get.proportions(stored)
    assert list(fractions) == ["L2/3", "0", "T"]
    np.testing.assert_allclose(fractions.loc["tumour 1"], FIRST_SAMPLE[number], atol=5e-5)
    assert (bd.get.proportions(stored, bound="lower").dropna() < fractions.dropna()).all(axis=None)


def test_the_summary_describes_the_result_that_the_getters_give(stored):
    assert f"describes the result {bd.get.reliability(stored).attrs['key']!r}" in bd.get.summary(stored)


def test_comparisons_are_read(stored, number):
    scores = bd.get.scores(stored, "labelled").set_index(["model", "table"])
    assert scores.loc[("lsfit", "reference"), "bic"] == pytest.approx(BIC[number])
    assert bd.get.model(stored, "labelled").composition.shape == (4, 3)
    assert bd.get.hypotheses(stored, "unlabelled")["M2"].loc["A"].tolist() == ["up", "down", "down"]
    assert bd.pl.cells(stored, "labelled")[1].get_xlabel().startswith("49 of 49")


def test_a_comparison_can_be_added_to(stored, number):
    bd.tl.score(stored, bd.get.proportions(stored, "labelled", model="lsfit"), name="again", key="labelled")
    scores = bd.get.scores(stored, "labelled").set_index(["model", "table"])
    assert scores.loc[("again", "reference"), "bic"] == pytest.approx(BIC[number])


@pytest.mark.parametrize("number", [2])
def test_flags_unknown_content_and_cross_validation_are_read(stored):
    assert list(bd.get.flagged(stored).index) == ["tumour 96"]
    assert bd.get.proportions(stored, "with unknown").loc["tumour 1", "unknown"] == pytest.approx(0.085331, abs=1e-6)
    np.testing.assert_allclose(bd.get.scores(stored, "cross_validation")["score"][:2], [0.565020, 0.559613], atol=1e-6)
    assert bd.get.reliability(stored)["n_markers"].tolist() == [13, 7, 5]
    assert bd.tl.fit_report(stored).samples["r"].count() == 19


@pytest.mark.parametrize("method", ["robust", "music", "bayesprism"])
def test_a_saved_reference_still_gives_what_its_cells_give(method, cells, bulk, tmp_path):
    path = tmp_path / "reference.h5ad"
    path.write_bytes(gzip.decompress((STORED / "reference_1.h5ad.gz").read_bytes()))
    cells.obs["state"] = cells.obs["cell_type"] + np.array(["a", "b"])[np.arange(cells.n_obs) % 2]
    saved, fresh = bd.pp.combine(ad.read_h5ad(path), bulk), bd.pp.combine(cells, bulk)
    bd.tl.deconvolve(saved, method=method)
    bd.tl.deconvolve(fresh, "cell_type", method=method, donor_key="donor", state_key="state")
    np.testing.assert_allclose(bd.get.proportions(saved), bd.get.proportions(fresh), atol=1e-6)
