import numpy as np
import pytest
from mudata import MuData
from tissue_data import Tissue, deconvolved, rmse

import backdecon as bd


@pytest.fixture
def tissue():
    return Tissue(n_genes=1600)


def test_the_malignant_fraction_is_the_purity_though_each_patients_cells_differ(tissue):
    mdata = bd.pp.combine(tissue.cells(), tissue.tumours())
    truth = mdata["bulk"].obsm["truth"]
    assert rmse(deconvolved(mdata, malignant="T3"), truth) < 0.05
    lower, upper = (bd.get.proportions(mdata, bound=bound)["T3"] for bound in ("lower", "upper"))
    assert truth["T3"].between(lower, upper).mean() > 0.8


def test_several_malignant_clusters_share_the_same_purity(tissue):
    mdata = bd.pp.combine(tissue.cells(), tissue.tumours())
    whole = deconvolved(mdata, malignant="T3")["T3"]
    obs = mdata["sc"].obs
    obs["clusters"] = obs["cell_type"].astype(str).where(obs["cell_type"] != "T3", obs["donor"].astype(str))
    patients = list(obs["donor"].unique())
    np.testing.assert_allclose(
        deconvolved(mdata, "clusters", malignant=patients)[patients].sum(axis=1), whole, atol=0.01
    )


def test_a_signature_gives_the_purity_too(tissue):
    bulk = tissue.tumours()
    options = {
        "signature": tissue.signature,
        "malignant": "T3",
        "cell_size": dict(zip(tissue.types, tissue.sizes, strict=True)),
    }
    assert rmse(deconvolved(MuData({"bulk": bulk}, axis=1), None, **options), bulk.obsm["truth"]) < 0.05


@pytest.mark.parametrize("call", [bd.tl.deconvolve, bd.tl.cross_validate, bd.tl.backward])
def test_tumours_without_a_malignant_type_are_refused(tissue, call):
    bulk = tissue.tumours(purity=(0.7, 0.95))
    with pytest.raises(ValueError, match=r"as cancer cells do.*`malignant=`"):
        call(bd.pp.combine(tissue.cells(), bulk), "cell_type")


@pytest.mark.parametrize("method", ["robust", "dwls"])
def test_what_no_type_explains_is_unknown(tissue, method):
    cells, bulk = tissue.cells(), tissue.tumours()
    result = deconvolved(bd.pp.combine(cells[:180].copy(), bulk), method=method, unknown=True, fraction="rna")
    rna = bulk.obsm["truth"] * tissue.sizes
    assert list(result) == ["T0", "T1", "T2", "unknown"]
    assert rmse(result["unknown"], rna["T3"] / rna.sum(axis="columns")) < 0.07
    np.testing.assert_allclose(result.sum(axis=1), 1)


def test_a_platform_is_not_taken_for_unknown_content(tissue):
    assert deconvolved(tissue.mdata(platform=0.8), unknown=True)["unknown"].mean() < 0.05


@pytest.mark.parametrize("option", [{"malignant": "T3"}, {"unknown": True}])
def test_markers_alone_cannot_tell_what_is_left(tissue, option):
    with pytest.raises(ValueError, match="nearly all markers"):
        deconvolved(tissue.mdata(), None, signature=tissue.signature[tissue.owner >= 0], **option)


def test_some_type_must_be_normal(tissue):
    with pytest.raises(ValueError, match="names every type"):
        deconvolved(tissue.mdata(), malignant=tissue.types)
