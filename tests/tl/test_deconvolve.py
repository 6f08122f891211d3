import numpy as np
import pandas as pd
import pytest
from model_data import rmse, snapshot
from mudata import MuData
from reference_data import given, outside, synthetic_bulk, synthetic_cells

import backdecon as bd
from backdecon._methods import run

FEW_STEPS = {"scaden": {"steps": 150}}
# Random starts follow the order of genes and samples, and only counts tell "robust" of the counting noise.
RANDOM_ERROR = {"nmf": 0.05, "deconf_original": 0.1, "deconf_fast": 0.1, "robust": 0.001}


def fractions(cells, bulk, method="dwls", **options):
    mdata = bd.pp.combine(cells, bulk)
    bd.tl.deconvolve(mdata, "cell_type", method=method, donor_key="donor", **FEW_STEPS.get(method, {}), **options)
    return bd.get.proportions(mdata)


@pytest.fixture(scope="module", params=bd.tl.methods().index)
def fitted(request):
    if extra := bd.tl.methods().loc[request.param, "extra"]:
        pytest.importorskip(extra)
    return request.param, fractions(synthetic_cells(), synthetic_bulk(), request.param)


class TestEveryMethod:
    def test_fractions_are_non_negative_sum_to_one_and_follow_the_truth(self, fitted):
        result, truth = fitted[1], given("truth_cell_fraction")
        assert result.to_numpy().min() >= 0
        np.testing.assert_allclose(result.sum(axis=1), 1)
        assert result.corrwith(truth).mean() > 0.8

    def test_the_same_seed_gives_the_same_result(self, fitted, cells, bulk):
        pd.testing.assert_frame_equal(fractions(cells, bulk, fitted[0]), fitted[1], check_exact=True)

    @pytest.mark.parametrize("change", ["genes", "samples", "units"])
    def test_order_and_units_do_not_matter(self, fitted, change, cells, bulk):
        (method, result), rng = fitted, np.random.default_rng(0)
        if change == "genes":
            cells, bulk = cells[:, rng.permutation(300)].copy(), bulk[:, rng.permutation(300)].copy()
        elif change == "samples":
            bulk = bulk[rng.permutation(12)].copy()
        else:
            bulk.X = bulk.X / bulk.X.sum(axis=1, keepdims=True) * 1e6
        assert rmse(fractions(cells, bulk, method).loc[result.index], result) < RANDOM_ERROR.get(method, 1e-6)


@pytest.mark.parametrize("method", ["lsfit", "dwls", "nusvr"])
def test_batches_of_samples_give_the_same_result(method, cells, bulk, monkeypatch):
    whole = fractions(cells, bulk, method)
    monkeypatch.setattr(run, "SAMPLES_PER_BATCH", 5)
    np.testing.assert_allclose(fractions(cells, bulk, method), whole, atol=1e-6)


class TestKindOfFraction:
    def test_cells_are_rna_over_cell_size(self, cells, bulk):
        sizes = cells.to_df().sum(axis=1).groupby(cells.obs["cell_type"]).mean()
        of_cells, of_rna = fractions(cells, bulk), fractions(cells, bulk, fraction="rna")
        assert (of_cells.attrs["fraction"], of_rna.attrs["fraction"]) == ("cell", "rna")
        np.testing.assert_allclose(of_cells, (of_rna / sizes).div((of_rna / sizes).sum(axis=1), axis=0), rtol=1e-5)
        assert rmse(of_cells, given("truth_cell_fraction")) < 0.5 * rmse(of_rna, given("truth_cell_fraction"))

    @pytest.mark.parametrize("method", ["dwls", "music"])
    def test_equal_sizes_from_the_user_give_rna_fractions(self, cells, bulk, method):
        equal = dict.fromkeys(["T1", "T2", "T3", "T4"], 3)
        np.testing.assert_allclose(
            fractions(cells, bulk, method, cell_size=equal), fractions(cells, bulk, method, fraction="rna")
        )

    def test_z_scores_are_never_converted(self, cells, bulk):
        result = fractions(cells, bulk, "deconrnaseq")
        assert result.attrs["fraction"] == "neither"
        pd.testing.assert_frame_equal(result, fractions(cells, bulk, "deconrnaseq", fraction="rna"))


class TestWithoutCells:
    def test_a_ready_signature_in_any_unit_equals_the_cells_that_it_came_from(self, cells, bulk):
        of_cells = fractions(cells, bulk, fraction="rna", markers={"all": given("signature").index})
        mdata = MuData({"bulk": bulk})
        bd.tl.deconvolve(mdata, method="dwls", signature=given("signature") / 100)
        assert bd.get.proportions(mdata).attrs["fraction"] == "rna"
        np.testing.assert_allclose(bd.get.proportions(mdata), of_cells, atol=0.005)

    def test_a_reference_free_method_names_components(self, bulk):
        mdata = MuData({"bulk": bulk})
        bd.tl.deconvolve(mdata, method="nmf", n_types=3)
        assert list(bd.get.proportions(mdata)) == ["component 1", "component 2", "component 3"]

    def test_a_published_signature(self):
        folder = outside("data", "retina_guo")
        mdata = MuData({"bulk": bd.io.read_bulk(folder / "bulk.h5ad")})
        bd.tl.deconvolve(mdata, method="dwls", signature=bd.io.read_signature(next(folder.glob("signature*"))))
        assert bd.get.proportions(mdata).mean().idxmax() == "Rod"


class TestMarkers:
    def test_a_dict_and_a_column_are_used_as_given(self, mdata):
        groups = given("gene_groups")["gene_group"][::2]
        bd.tl.deconvolve(mdata, "cell_type", method="lsfit", markers=groups.groupby(groups).groups, key_added="dict")
        mdata["sc"].var["gene_group"] = groups
        bd.tl.deconvolve(mdata, "cell_type", method="lsfit")
        assert set(bd.get.signature(mdata).index) == set(groups.index)
        pd.testing.assert_frame_equal(bd.get.proportions(mdata, "lsfit"), bd.get.proportions(mdata, "dict"))

    def test_stored_markers_lend_their_rule_but_never_their_genes_to_other_labels(self, mdata):
        mdata["sc"].obs["pair"] = mdata["sc"].obs["cell_type"].isin(["T1", "T2"])
        bd.pp.marker_genes(mdata, "cell_type", min_genes=7, max_genes=7)
        assert mdata["sc"].var["gene_group"].count() == 28
        bd.tl.deconvolve(mdata, "pair", method="lsfit")
        assert len(bd.get.signature(mdata)) == 14


def test_the_signature_is_the_mean_of_the_cells_per_million(mdata):
    bd.tl.signature(mdata, "cell_type")
    np.testing.assert_allclose(
        mdata["sc"].varm["signature"].loc[given("signature").index], given("signature"), atol=0.01
    )


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({}, ValueError, "Pass the column"),
        ({"groupby": "cell_type", "signature": given("signature")}, ValueError, "Pass one of them"),
        ({"groupby": "cell_type", "n_types": 3}, ValueError, "for reference-free"),
        ({"groupby": "cell_type", "method": "lsfit", "rounds": 3}, TypeError, "no option 'rounds'"),
        ({"groupby": "cell_type", "cell_size": {"T1": 1}}, ValueError, "none for 'T2'"),
        ({"groupby": "cell_type", "sc_mod": "rna"}, KeyError, "no modality 'rna'"),
        ({"method": "nmf", "n_types": 13}, ValueError, "as many as there are samples"),
        ({"signature": -given("signature")}, ValueError, "negative"),
        ({"signature": given("signature"), "method": "momf"}, ValueError, "labelled cells"),
    ],
)
def test_bad_arguments_change_nothing(mdata, options, error, message):
    before = snapshot(mdata)
    with pytest.raises(error, match=message):
        bd.tl.deconvolve(mdata, **options)
    assert snapshot(mdata) == before
