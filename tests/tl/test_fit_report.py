import numpy as np
import pandas as pd
import pytest
from mudata import MuData
from tissue_data import Tissue, deconvolved

import backdecon as bd


def report(mdata, groupby="cell_type", **options):
    bd.tl.deconvolve(mdata, groupby, **options)
    return bd.tl.fit_report(mdata)


@pytest.mark.parametrize("method", ["robust", "dwls", "deconrnaseq", "bayesprism", "nmf", "momf"])
def test_every_kind_of_method_gets_a_report(method):
    mdata = Tissue().mdata()
    samples, genes = report(mdata, method=method)
    assert samples.index.equals(mdata["bulk"].obs_names)
    # DeconRNASeq's weights are no RNA fractions, and the report is there to show that.
    assert (samples["r"] > 0.9).all() == (method != "deconrnaseq")
    assert samples["unexplained"].mean() < 0.02
    assert np.isfinite(genes).all(axis=None)


def test_the_unexplained_share_is_the_unknown_one():
    tissue = Tissue()
    mdata = bd.pp.combine(tissue.cells()[60:].copy(), tissue.bulk())
    unexplained = report(mdata, method="dwls").samples["unexplained"]
    np.testing.assert_allclose(unexplained, deconvolved(mdata, unknown=True)["unknown"])


def test_wrong_fractions_fit_worse():
    def equal_shares(bulk, signature):
        return np.ones((len(bulk), signature.shape[1]))

    mdata = Tissue().mdata()
    good, bad = report(mdata).samples, report(mdata, method=equal_shares).samples
    assert (good["r"] > bad["r"]).all()
    assert (good["fold_error"] < bad["fold_error"]).all()


def test_a_partly_scrambled_sample_stands_out():
    mdata = Tissue().mdata()
    np.random.default_rng(0).shuffle(mdata["bulk"].X[3, ::3])
    r = report(mdata).samples["r"]
    assert r["s3"] < 0.8 < 0.95 < r.drop("s3").min()


def test_a_flagged_sample_has_no_figures():
    mdata = Tissue().mdata()
    np.random.default_rng(0).shuffle(mdata["bulk"].X[3])
    with pytest.warns(UserWarning, match="'s3' are left out"):
        samples = report(mdata).samples
    assert samples.loc["s3"].isna().all()
    assert samples.drop("s3").notna().all(axis=None)


def test_a_raised_gene_is_named_with_its_ratio():
    mdata = Tissue().mdata(4)
    mdata["bulk"].X[0, 500] *= 256
    samples, genes = report(mdata)
    assert samples.loc["s0", "surplus_genes"].split(", ")[0] == genes.index[0] == "g500"
    assert genes.loc["g500", "unexplained_in"] == 0.25
    assert genes.loc["g500", "log2_ratio"] == pytest.approx(8 / 4, abs=0.3)


@pytest.mark.parametrize("seed", range(3))
def test_the_unexplained_share_follows_a_type_that_is_left_out(seed):
    tissue = Tissue(seed, n_types=5, n_genes=1000)
    cells = tissue.cells(per_type=120)
    mdata = bd.datasets.pseudobulk(cells, "cell_type", leave_out="T2", rng=seed)
    (samples, genes), true = report(mdata), mdata["bulk"].obs["left_out"]
    assert samples["unexplained"].corr(true) > 0.9
    assert samples["unexplained"].mean() == pytest.approx(true.mean(), rel=0.4)
    assert (tissue.owner[tissue.genes.get_indexer(genes.index[:20])] == 2).all()
    assert report(bd.datasets.pseudobulk(cells, "cell_type", rng=seed)).samples["unexplained"].mean() < 0.05


def test_one_sample_and_a_bare_signature_suffice():
    tissue = Tissue(n_types=8, n_genes=1600)
    bulk = tissue.bulk(truth=np.full((1, 8), 1 / 8))
    mdata = MuData({"bulk": bulk}, axis=1)
    whole = report(mdata, None, signature=tissue.signature).samples
    lacking = report(mdata, None, signature=tissue.signature.drop(columns="T7")).samples
    assert whole.loc["s0", "unexplained"] < 0.01
    assert 0.05 < lacking.loc["s0", "unexplained"] < tissue.sizes[7] / tissue.sizes.sum()


def test_changed_labels_are_refused():
    mdata = Tissue().mdata()
    bd.tl.deconvolve(mdata, "cell_type")
    mdata["sc"].obs["cell_type"] = mdata["sc"].obs["cell_type"].cat.rename_categories({"T0": "new"})
    with pytest.raises(ValueError, match="deconvolve` again"):
        bd.tl.fit_report(mdata)


def test_the_order_of_categories_does_not_matter():
    mdata = Tissue().mdata()
    before = report(mdata).samples
    mdata["sc"].obs["cell_type"] = mdata["sc"].obs["cell_type"].cat.reorder_categories(["T3", "T1", "T0", "T2"])
    pd.testing.assert_frame_equal(bd.tl.fit_report(mdata).samples, before, atol=1e-6)
