import anndata as ad
import numpy as np
import pandas as pd
import pytest
from mudata import MuData
from tissue_data import Tissue, deconvolved, rmse

import backdecon as bd


def other_tissue(tissue, n_samples):
    """Return samples that have the genes which all cells express, and other markers than the tissue's."""
    levels = np.where(tissue.owner < 0, 1, 0.1) * tissue.profiles.min(axis=0)
    levels[-20:] *= 100
    counts = tissue.rng.poisson(levels / levels.sum() * 1e6, (n_samples, len(levels))).astype(float)
    bulk = ad.AnnData(counts, var=tissue.signature[[]])
    bulk.obs_names = [f"odd{j}" for j in range(n_samples)]
    return bulk


@pytest.mark.parametrize("method", ["robust", "dwls", "bayesprism"])
def test_a_reference_of_another_tissue_is_refused_and_nothing_is_stored(method):
    tissue = Tissue()
    mdata = bd.pp.combine(tissue.cells(), other_tissue(tissue, 6))
    with pytest.raises(ValueError, match=r"make up only about \d%.*`unknown=True`"):
        deconvolved(mdata, method=method)
    assert not mdata["bulk"].obsm


def test_the_way_out_that_the_refusal_names_works():
    tissue = Tissue()
    assert deconvolved(bd.pp.combine(tissue.cells(), other_tissue(tissue, 6)), unknown=True)["unknown"].min() > 0.9


@pytest.mark.filterwarnings("ignore:The cells in `.X` have only")
@pytest.mark.parametrize("n_samples", [1, 12])
def test_a_right_reference_of_few_genes_passes_on_a_distant_platform(n_samples):
    tissue = Tissue(n_genes=3000)
    cells, bulk = tissue.cells(), tissue.bulk(n_samples, platform=1.3)
    cells = cells[:, tissue.rng.permutation(3000)[:150]].copy()
    assert rmse(deconvolved(bd.pp.combine(cells, bulk)), bulk.obsm["truth"]) < 0.15


def test_odd_samples_are_flagged_and_leave_the_others_alone():
    tissue = Tissue()
    cells, good = tissue.cells(), tissue.bulk(platform=0.5)
    mdata = bd.pp.combine(cells, ad.concat([good, other_tissue(tissue, 2)]))
    with pytest.warns(UserWarning, match="another tissue"):
        result = deconvolved(mdata)
    assert list(bd.get.flagged(mdata).index) == ["odd0", "odd1"]
    np.testing.assert_allclose(result.dropna(), deconvolved(bd.pp.combine(cells, good)), atol=1e-9)


@pytest.mark.parametrize(("method", "total"), [("robust", None), ("robust", 1e6), ("bayesprism", None)])
def test_a_failed_library_is_flagged_and_leaves_the_others_alone(method, total):
    tissue = Tissue()
    cells, bulk = tissue.cells(), tissue.bulk(platform=0.5)
    bulk.X[0] = tissue.rng.multinomial(100, bulk.X[0] / bulk.X[0].sum())
    if total:
        bulk.X *= total / bulk.X.sum(axis=1, keepdims=True)
    mdata = bd.pp.combine(cells, bulk)
    with pytest.warns(UserWarning, match="'s0' are left out"):
        result = deconvolved(mdata, method=method)
    assert "library failed" in bd.get.flagged(mdata)["s0"]
    without = deconvolved(bd.pp.combine(cells, bulk[1:].copy()), method=method)
    np.testing.assert_allclose(result.dropna(), without, atol=0.005 if total else 1e-6)


def test_a_sample_in_another_unit_has_not_failed():
    mdata = Tissue().mdata()
    mdata["bulk"].X[0] /= 1e4
    assert deconvolved(mdata).notna().all(axis=None)


def test_a_shallow_sample_that_is_empty_in_the_markers_is_flagged():
    tissue = Tissue()
    mdata = tissue.mdata(depth=300)
    mdata["bulk"].X[0] = np.where(tissue.owner < 0, 1, 0)
    with pytest.warns(UserWarning, match="'s0' are left out"):
        result = deconvolved(mdata)
    assert list(result.index[result.isna().any(axis=1)]) == ["s0"]


@pytest.mark.parametrize("elsewhere", [1, 10])
def test_a_list_of_markers_passes_without_one_of_its_types(elsewhere):
    signature = pd.DataFrame(np.eye(3).repeat(20, axis=0) * 100 + elsewhere, columns=list("ABC")).rename("g{}".format)
    bulk = ad.AnnData(pd.DataFrame([[200, 400, 300], [400, 200, 300]], ["s0", "s1"], list("ABC")) @ signature.T)
    result = deconvolved(MuData({"bulk": bulk}, axis=1), None, signature=signature[["A", "B"]])
    np.testing.assert_allclose(result["A"], [1 / 3, 2 / 3], atol=0.07)


def test_another_programs_table_needs_no_row_for_a_sample_that_the_comparison_left_out():
    tissue = Tissue()
    mdata = bd.pp.combine(tissue.cells(), ad.concat([tissue.bulk(), other_tissue(tissue, 1)]))
    with pytest.warns(UserWarning, match="another tissue"):
        bd.tl.backward(mdata, "cell_type", methods=["lsfit"])
    bd.tl.score(mdata, bd.get.proportions(mdata), name="again")
    assert "again" in set(bd.get.scores(mdata)["model"])
