"""A result belongs to the data and the arguments that made it."""

import logging
from functools import partial

import anndata as ad
import mudata
import numpy as np
import pandas as pd
import pytest
from reference_data import given

import backdecon as bd
from backdecon._store.reading import find_result


def compare(mdata, **options):
    bd.tl.backward(mdata, "cell_type", subtype_key="subtype", **{"methods": ["lsfit"], **options})


def other_cells(cells):
    """Return the same genes with two labels exchanged."""
    other = cells.copy()
    other.obs["cell_type"] = other.obs["cell_type"].replace({"T1": "T2", "T2": "T1"})
    return other


class TestOneBulkInTwoObjects:
    @pytest.fixture
    def pair(self, cells, bulk):
        first, second = bd.pp.combine(cells, bulk), bd.pp.combine(other_cells(cells), bulk)
        bd.tl.deconvolve(first, "cell_type")
        return first, second

    def test_each_returns_its_own_result(self, pair, bulk, tmp_path):
        first, second = pair
        reads = [
            bd.get.proportions,
            bd.get.signature,
            lambda m: bd.get.proportions(m, bound="upper"),
            lambda m: bd.tl.fit_report(m).samples,
        ]
        before = [read(first) for read in reads]
        bd.tl.deconvolve(second, "cell_type")
        first.write_h5mu(tmp_path / "first.h5mu")
        for mdata in (first, mudata.read_h5mu(tmp_path / "first.h5mu")):
            for read, expected in zip(reads, before, strict=True):
                pd.testing.assert_frame_equal(read(mdata), expected, check_index_type=False, check_dtype=False)
        np.testing.assert_allclose(bd.get.proportions(second)["T2"], before[0]["T1"], atol=1e-4)
        np.testing.assert_array_equal(bulk.obsm["proportions_robust"], bd.get.proportions(second))

    def test_the_latest_result_is_its_own_latest(self, pair):
        first, second = pair
        before = bd.get.proportions(first)
        bd.tl.deconvolve(second, "cell_type", method="lsfit")
        pd.testing.assert_frame_equal(bd.get.proportions(first), before)

    def test_a_result_is_not_checked_against_another_reference(self, pair):
        with pytest.raises(ValueError, match="labels in 'cell_type' have changed"):
            bd.tl.fit_report(pair[1])


@pytest.mark.filterwarnings("ignore:Cannot join columns", "ignore:.*names are not unique", "ignore:Duplicated obs")
def test_the_fit_report_reads_the_modality_that_was_used(cells, bulk):
    mdata = mudata.MuData({"sc": cells, "ref2": other_cells(cells), "bulk": bulk}, axis=1)
    alone = bd.pp.combine(other_cells(cells), bulk.copy())
    bd.tl.deconvolve(mdata, "cell_type", sc_mod="ref2")
    bd.tl.deconvolve(alone, "cell_type")
    pd.testing.assert_frame_equal(bd.tl.fit_report(mdata).samples, bd.tl.fit_report(alone).samples)


def test_all_arguments_survive_saving(mdata, tmp_path):
    signature, sizes = given("signature"), {"T1": 1, "T2": 2.5, "T3": 3, "T4": 4}
    markers = {"many/more": list(signature.index[:90]), 7: list(signature.index[90:])}
    bd.tl.deconvolve(mdata, method="lsfit", signature=signature, markers=markers, cell_size=sizes, rng=5)
    mdata.write_h5mu(tmp_path / "saved.h5mu")
    stored = find_result(mudata.read_h5mu(tmp_path / "saved.h5mu"), None, "bulk")
    arguments = dict(stored.arguments)
    pd.testing.assert_frame_equal(arguments.pop("signature"), signature, check_names=False)
    expected = {"markers": markers, "cell_size": sizes, "rng": 5, "fraction": "cell", "layer": None}
    assert {name: arguments[name] for name in expected} == expected
    assert stored.record["version"] == bd.__version__


class TestChangedData:
    def test_a_changed_sample_is_named(self, mdata):
        bd.tl.deconvolve(mdata, "cell_type", method="lsfit")
        mdata["bulk"].X[3] = mdata["bulk"].X[4]
        with pytest.raises(ValueError, match=f"samples '{mdata['bulk'].obs_names[3]}' have changed"):
            bd.tl.fit_report(mdata)

    def test_changed_cells_are_refused(self, mdata):
        bd.tl.deconvolve(mdata, "cell_type", method="lsfit")
        mdata["sc"].X = mdata["sc"].X[::-1]
        with pytest.raises(ValueError, match="values or genes have changed"):
            bd.tl.fit_report(mdata)

    def test_another_order_or_fewer_samples_are_no_change(self, mdata):
        bd.tl.deconvolve(mdata, "cell_type", method="lsfit")
        expected = bd.tl.fit_report(mdata).samples["r"]
        part = bd.pp.combine(mdata["sc"][::-1, ::-1].copy(), mdata["bulk"][::-2, ::-1].copy())
        np.testing.assert_allclose(bd.tl.fit_report(part).samples["r"], expected[::-2])

    @pytest.mark.parametrize(("side", "column"), [("sc", "cell_type"), ("sc", "subtype"), ("bulk", "subtype")])
    def test_score_refuses_shuffled_labels(self, mdata, side, column):
        compare(mdata)
        mdata[side].obs[column] = np.random.default_rng(0).permutation(mdata[side].obs[column])
        with pytest.raises(ValueError, match="have changed since"):
            bd.tl.score(mdata, given("truth_cell_fraction"))

    def test_score_refuses_markers_that_differ_only_at_the_end(self, mdata):
        genes = list(mdata["sc"].var_names)
        compare(mdata, markers={"a": genes[:150], "b": genes[150:290]})
        bd.tl.score(mdata, given("truth_cell_fraction"), markers={"a": tuple(genes[:150]), "b": genes[150:290]})
        with pytest.raises(ValueError, match="other 'markers'"):
            bd.tl.score(mdata, given("truth_cell_fraction"), markers={"a": genes[:150], "b": genes[150:]})

    def test_score_takes_names_of_the_string_dtype(self, mdata):
        for adata in mdata.mod.values():
            adata.obs.index = adata.obs.index.astype("string")
        compare(mdata)
        bd.tl.score(mdata, given("truth_cell_fraction"))
        assert "external" in set(bd.get.scores(mdata)["model"])


def test_every_model_follows_the_rows_when_names_are_swapped(mdata):
    compare(mdata)
    before = [bd.get.proportions(mdata, model=model).to_numpy() for model in (None, "lsfit", "ensemble")]
    names = list(mdata["bulk"].obs_names)
    mdata["bulk"].obs_names = [names[1], names[0], *names[2:]]
    for model, expected in zip((None, "lsfit", "ensemble"), before, strict=True):
        np.testing.assert_array_equal(bd.get.proportions(mdata, model=model), expected)


@pytest.mark.parametrize("options", [{}, {"uns_merge": "first", "merge": "first"}, {"join": "outer"}])
def test_joined_results_are_refused_and_can_be_made_again(options, cells, bulk):
    halves = [bd.pp.combine(cells, half.copy()) for half in (bulk[:6], bulk[6:])]
    for half, fraction in zip(halves, ("cell", "rna"), strict=True):
        bd.tl.deconvolve(half, "cell_type", fraction=fraction)
    joined = bd.pp.combine(cells, ad.concat([half["bulk"] for half in halves], **options))
    with pytest.raises(KeyError, match="deconvolved apart"):
        bd.get.proportions(joined)
    bd.tl.deconvolve(joined, "cell_type")
    whole = bd.pp.combine(cells, bulk)
    bd.tl.deconvolve(whole, "cell_type")
    pd.testing.assert_frame_equal(bd.get.proportions(joined), bd.get.proportions(whole))


def test_markers_limit_a_method_of_all_genes_in_backward_as_in_deconvolve(mdata):
    markers = {"some": list(mdata["sc"].var_names[::3])}
    compare(mdata, methods=["robust"], markers=markers)
    bd.tl.deconvolve(mdata, "cell_type", markers=markers)
    np.testing.assert_allclose(bd.get.proportions(mdata, "backward"), bd.get.proportions(mdata, "robust"))


def test_a_method_that_had_the_reference_in_backward_is_checked_against_it():
    mdata = bd.datasets.pbmc_mixtures()
    compare(mdata, methods=["rad"], n_types=5)
    assert len(bd.tl.fit_report(mdata).genes) == mdata["bulk"].n_vars


def test_calibrating_again_replaces_the_calibration(mdata):
    bd.tl.deconvolve(mdata, "cell_type", method="lsfit")
    bd.tl.calibrate(mdata, measured=given("truth_cell_fraction"))
    first = bd.get.proportions(mdata)
    bd.tl.calibrate(mdata, measured=given("truth_cell_fraction"))
    assert sorted(bd.tl.evaluate(mdata, given("truth_cell_fraction")).index) == ["lsfit", "lsfit_calibrated"]
    pd.testing.assert_frame_equal(bd.get.proportions(mdata), first)
    assert len(bd.tl.fit_report(mdata).samples) == 12


def test_a_users_method_sees_the_samples_names(mdata):
    truth = given("truth_cell_fraction")
    bd.tl.deconvolve(mdata, "cell_type", method=lambda bulk, _: truth.loc[bulk.index[::-1]], fraction="rna")
    np.testing.assert_allclose(bd.get.proportions(mdata), truth, atol=1e-6)


def test_a_layer_beside_a_signature_is_refused(mdata):
    with pytest.raises(ValueError, match="layer='nowhere'"):
        bd.tl.deconvolve(mdata, signature=given("signature"), layer="nowhere")


def test_the_signature_can_be_read_straight_away(mdata, cells):
    bd.tl.signature(mdata, "cell_type")
    per_million = cells.to_df().div(cells.to_df().sum(axis=1), axis=0) * 1e6
    np.testing.assert_allclose(bd.get.signature(mdata), per_million.groupby(cells.obs["cell_type"]).mean().T, rtol=1e-5)


def test_every_model_in_the_scores_has_fractions(mdata):
    compare(mdata)
    found = {model: bd.get.proportions(mdata, model=model) for model in bd.get.scores(mdata)["model"]}
    np.testing.assert_allclose(found["equal"], 0.25)
    shares = mdata["sc"].obs["cell_type"].value_counts(normalize=True)[found["pooled"].columns]
    np.testing.assert_allclose(found["pooled"], np.tile(shares, (12, 1)), atol=0.03)


def test_scanpys_verbosity_silences_the_log(mdata, caplog, request):
    import scanpy

    request.addfinalizer(partial(setattr, scanpy.settings, "verbosity", scanpy.settings.verbosity))
    for verbosity, n_lines in ((0, 0), (1, 1)):
        scanpy.settings.verbosity = verbosity
        caplog.clear()
        bd.pp.merge_types(mdata, "cell_type", {"T1": "T2"})
        assert [record.levelno for record in caplog.records] == [logging.INFO] * n_lines
