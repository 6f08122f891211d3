"""The kinds of fault that users report against deconvolution tools, met through the public calls."""

import logging
import tracemalloc

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
from reference_data import given, synthetic_bulk, synthetic_cells
from scipy import sparse

import backdecon as bd

pytestmark = pytest.mark.filterwarnings("ignore::anndata.ImplicitModificationWarning")

TYPES = ["T1", "T2", "T3", "T4"]


def fractions(cells, bulk, groupby="cell_type", **options):
    mdata = bd.pp.combine(cells, bulk)
    bd.tl.deconvolve(mdata, groupby, **options)
    return bd.get.proportions(mdata)


@pytest.fixture(scope="module")
def clean():
    return fractions(synthetic_cells(), synthetic_bulk())


@pytest.fixture
def log(caplog):
    caplog.set_level(logging.INFO, "backdecon")
    return caplog


def assert_same(result, expected, tolerance=1e-5):
    np.testing.assert_allclose(result.loc[expected.index, expected.columns], expected, atol=tolerance)
    assert result.shape == expected.shape


def assert_near_truth(result):
    truth = given("truth_cell_fraction")
    assert (result - truth).abs().to_numpy().mean() < 0.05


def preprocess(cells, *, scale=False):
    import scanpy as sc

    cells.obs["total_counts"] = np.asarray(cells.X.sum(axis=1)).ravel()
    sc.pp.normalize_total(cells, target_sum=1e4)
    sc.pp.log1p(cells)
    if scale:
        cells.X = cells.X.toarray()
        sc.pp.scale(cells, max_value=10)
    return cells


class TestWhatScanpyLeaves:
    def test_logged_cells(self, cells, bulk, log):
        assert_near_truth(fractions(preprocess(cells), bulk))
        assert "Undoing log1p" in log.text

    def test_scaled_cells_with_counts_in_a_layer(self, cells, bulk, clean):
        cells.layers["counts"] = cells.X.copy()
        assert_same(fractions(preprocess(cells, scale=True), bulk), clean)

    def test_scaled_variable_genes_with_counts_in_raw(self, cells, bulk, clean):
        cells.raw = cells.copy()
        cells = preprocess(cells, scale=True)[:, ::3].copy()
        with pytest.raises(ValueError, match=r"look scaled.*layer='raw'"):
            fractions(cells, bulk, layer="X")
        assert_same(fractions(cells, bulk), clean)

    def test_counts_of_a_subset_of_genes(self, cells, bulk):
        assert_near_truth(fractions(cells[:, ::2].copy(), bulk))

    def test_scaled_cells_and_no_counts(self, cells, bulk):
        with pytest.raises(ValueError, match=r"look scaled.*raw counts"):
            fractions(preprocess(cells, scale=True), bulk)

    @pytest.mark.parametrize("dtype", ["int32", "int64", "float32", "float64"])
    @pytest.mark.parametrize("container", [np.asarray, sparse.csc_matrix, sparse.csr_array])
    def test_formats(self, cells, bulk, clean, container, dtype):
        cells.X, bulk.X = container(cells.X.toarray().astype(dtype)), container(bulk.X.astype(dtype))
        assert_same(fractions(cells, bulk), clean)

    def test_views_in_another_order_leave_their_parents_alone(self, cells, bulk, clean):
        assert_same(fractions(cells[::-1, ::-1], bulk[::-1]), clean)
        assert not bulk.obsm
        assert not bulk.uns


class TestGenes:
    def test_filters_are_accounted_for(self, cells, bulk, log):
        fractions(cells[:, 20:].copy(), bulk[:, :-30].copy(), markers={"a": bulk.var_names[:120]}, method="lsfit")
        assert "250 genes are shared, of 280 in the reference and 270 in the bulk" in log.text
        assert "20 of the given genes are not in both data sets; using 100" in log.text

    def test_compound_names_in_another_order(self, cells, bulk, clean):
        bulk.var_names = [f"{gene}_ENSG{i:011d}" for i, gene in enumerate(bulk.var_names)]
        assert_same(fractions(cells, bulk[:, ::-1].copy()), clean)

    def test_few_matching_genes_stop_before_any_fit(self, cells, bulk):
        bulk.var_names = [*bulk.var_names[:3], *(f"other{i}" for i in range(3, bulk.n_vars))]
        with pytest.raises(ValueError, match="share 3 genes"):
            bd.pp.combine(cells, bulk)

    def test_a_small_panel_is_doubted(self, cells, bulk):
        with pytest.warns(UserWarning, match="Few genes match"):
            bd.pp.combine(cells, bulk[:, :20].copy())

    def test_markers_that_are_all_lost_name_their_type(self, cells, bulk):
        with pytest.raises(ValueError, match="No gene of the group 'T2'"):
            fractions(cells, bulk[:, 5:].copy(), markers={"T1": bulk.var_names[5:20], "T2": bulk.var_names[:5]})

    def test_repeated_genes_are_summed_and_not_renamed(self, cells, bulk, clean):
        counts = cells.X.toarray()
        twice = ad.AnnData(np.hstack([counts // 2, counts - counts // 2]), obs=cells.obs)
        twice.var_names = [*cells.var_names] * 2
        assert_same(fractions(twice, bulk), clean)
        assert list(twice.var_names) == [*cells.var_names] * 2

    def test_a_transposed_file(self, cells, bulk, clean, tmp_path, log):
        bulk.to_df().to_csv(tmp_path / "bulk.csv")
        assert_same(fractions(cells, bd.io.read_bulk(tmp_path / "bulk.csv")), clean)
        assert "transposed" in log.text

    def test_length_never_becomes_a_sample(self, cells, bulk, clean, tmp_path):
        summary = pd.DataFrame(1e8, ["__no_feature"], bulk.obs_names)
        pd.concat([bulk.to_df().T, summary]).assign(Length=1000).to_csv(tmp_path / "bulk.csv")
        assert_same(fractions(cells, bd.io.read_bulk(tmp_path / "bulk.csv")), clean)

    def test_a_stored_signature_is_refitted_on_a_cohort_that_lacks_genes(self, bulk, tmp_path):
        signature = given("signature")
        signature.to_csv(tmp_path / "signature.csv")
        mixed = given("truth_cell_fraction") @ signature.T
        stored = bd.io.read_signature(tmp_path / "signature.csv")
        result = fractions(None, mixed.iloc[:, ::2], None, signature=stored, method="lsfit")
        assert_same(result, given("truth_cell_fraction"))


class TestUnits:
    def test_each_method_states_its_unit(self):
        assert set(bd.tl.methods()["unit"]) == {"counts", "tpm"}

    @pytest.mark.parametrize("total", [1, 100, 1e6])
    def test_the_total_does_not_matter(self, cells, bulk, total):
        expected = fractions(cells, bulk, method="lsfit")
        bulk.X = bulk.X / bulk.X.sum(axis=1, keepdims=True) * total
        assert_same(fractions(cells, bulk, method="lsfit"), expected)

    def test_fractional_counts(self, cells, bulk):
        bulk.X[:, ::2] += 0.37
        assert_near_truth(fractions(cells, bulk, method="bayesprism"))

    def test_logged_bulk_names_the_layer_with_counts(self, cells, bulk):
        bulk.layers["reads"], bulk.X = bulk.X, np.log1p(bulk.X)
        with pytest.raises(ValueError, match=r"looks logged.*bulk_layer='reads'"):
            fractions(cells, bulk)

    @pytest.mark.parametrize("logged", [slice(0, 2), slice(10, 12)], ids=["first", "last"])
    def test_a_logged_cohort_merged_with_a_linear_one(self, cells, bulk, logged):
        bulk.X[logged] = np.log2(bulk.X[logged] + 1)
        with pytest.raises(ValueError, match=f"logged.*'{bulk.obs_names[logged][0]}'"):
            fractions(cells, bulk)

    def test_z_scores(self, cells, bulk):
        bulk.X = (bulk.X - bulk.X.mean(axis=0)) / bulk.X.std(axis=0)
        with pytest.raises(ValueError, match="scaled"):
            fractions(cells, bulk)

    def test_the_result_says_whether_it_counts_cells_or_rna(self, cells, bulk, clean):
        rna = fractions(cells, bulk, fraction="rna")
        assert (clean.attrs["fraction"], rna.attrs["fraction"]) == ("cell", "rna")
        sizes = cells.to_df().sum(axis=1).groupby(cells.obs["cell_type"]).mean()
        assert (rna / clean)[sizes.idxmax()].median() > 1 > (rna / clean)[sizes.idxmin()].median()

    def test_expression_from_known_fractions_does_not_scale_with_them(self, mdata):
        known = given("truth_cell_fraction")
        expression = bd.tl.expression(mdata, "cell_type", method="bayesprism", proportions=known)
        np.testing.assert_allclose((2.0**expression.X - 1).sum(axis=1), 1e6, rtol=0.01)


class TestGaps:
    @pytest.mark.parametrize("value", [np.nan, np.inf])
    def test_unknown_values_are_named(self, cells, bulk, value):
        bulk.X[4, 7] = value
        with pytest.raises(ValueError, match=f"'{bulk.obs_names[4]}'.*'{bulk.var_names[7]}'"):
            fractions(cells, bulk)
        cells.X.data[cells.X.indptr[200]] = value
        with pytest.raises(ValueError, match=r"missing or infinite.*200"):
            fractions(cells, synthetic_bulk())

    def test_an_empty_sample_is_flagged_and_changes_no_other(self, cells, bulk):
        bulk.X[4] = 0
        others = bulk[np.arange(bulk.n_obs) != 4].copy()
        with pytest.warns(UserWarning, match=f"'{bulk.obs_names[4]}' are left out"):
            found = fractions(cells, bulk)
        assert found.iloc[4].isna().all()
        np.testing.assert_allclose(found.dropna(), fractions(cells, others), atol=1e-6)

    def test_empty_cells_are_dropped_with_a_count(self, cells, bulk, clean, log):
        empty = cells[:7].copy()
        empty.X.data[:] = 0
        assert_same(fractions(ad.concat([empty, cells], keys=["a", "b"], index_unique="-"), bulk), clean)
        assert "7 cells without any counts" in log.text

    def test_a_cell_without_any_marker_is_no_obstacle(self, cells, bulk):
        counts = cells.to_df()
        markers = given("signature").index
        counts.loc[counts.index[0], markers] = 0
        assert_near_truth(fractions(ad.AnnData(counts, obs=cells.obs), bulk, markers={"all": markers}))


class TestLabels:
    @pytest.mark.parametrize("missing", [None, np.nan, ""])
    def test_unlabelled_cells_are_dropped_with_a_count(self, cells, bulk, log, missing):
        expected = fractions(cells[9:].copy(), bulk)
        cells.obs["cell_type"] = [missing] * 9 + list(cells.obs["cell_type"])[9:]
        assert_same(fractions(cells, bulk), expected)
        assert "9 cells without a label" in log.text

    def test_unused_categories(self, cells, bulk, clean):
        cells.obs["cell_type"] = pd.Categorical(cells.obs["cell_type"], ["gone", *TYPES])
        assert_same(fractions(cells, bulk), clean)

    def test_one_type(self, cells, bulk):
        with pytest.raises(ValueError, match="1 cell type"):
            fractions(cells[cells.obs["cell_type"] == "T1"].copy(), bulk)

    def test_a_type_of_two_cells_keeps_its_column(self, cells, bulk):
        cells = cells[(cells.obs["cell_type"] != "T3") | (cells.obs.groupby("cell_type").cumcount() < 2)].copy()
        with pytest.warns(UserWarning, match="'T3'"):
            assert list(fractions(cells, bulk).dropna(axis=1)) == TYPES

    def test_states_that_span_types(self, cells, bulk):
        with pytest.raises(ValueError, match=r"states 'D1'.*span"):
            fractions(cells, bulk, method="bayesprism", state_key="donor")

    @pytest.mark.parametrize("types", [["T3"], TYPES], ids=["one type", "all types"])
    def test_a_type_in_one_donor_is_named_with_the_methods_that_work(self, cells, bulk, types):
        cells.obs.loc[cells.obs["cell_type"].isin(types), "donor"] = "D1"
        with pytest.raises(ValueError, match=r"2 donors.*'T3'.*would work: .*'robust'"):
            fractions(cells, bulk, method="music", donor_key="donor")
        assert_near_truth(fractions(cells, bulk, donor_key="donor"))

    def test_a_prior_from_fewer_donors_than_types(self, cells, bulk):
        mdata = bd.pp.combine(cells[cells.obs["donor"].isin(["D1", "D2"])].copy(), bulk)
        assert np.isfinite(bd.tl.expression(mdata, "cell_type", method="bmind", donor_key="donor").X).all()

    @pytest.mark.parametrize("store", ["h5mu", "zarr"])
    @pytest.mark.parametrize("names", [[0, 1, 2, 10], ["L2", "L2/3", "CD4+ T.naive", "γδ $T$"]], ids=["numbers", "odd"])
    @pytest.mark.filterwarnings("ignore:Writing zarr v2", "ignore:Consolidated metadata", "ignore:Cannot join columns")
    def test_odd_names_are_kept_and_saved(self, cells, bulk, clean, tmp_path, names, store):
        cells.obs["cell_type"] = cells.obs["cell_type"].map(dict(zip(TYPES, names, strict=True)))
        samples = [1, 2.5, "a.b", "a b", "a/b", *range(5, 12)]
        mdata = bd.pp.combine(cells, bulk.to_df().set_axis(samples))
        bd.tl.deconvolve(mdata, "cell_type")
        getattr(mdata, f"write_{store}")(tmp_path / f"data.{store}")
        result = bd.get.proportions(getattr(md, f"read_{store}")(tmp_path / f"data.{store}"))
        assert_same(result, clean.set_axis(list(map(str, samples))).set_axis(list(map(str, names)), axis=1))


class TestFitting:
    def test_a_sparse_reference_is_never_made_dense(self, cells, bulk, clean):
        padding = ad.AnnData(sparse.csr_matrix((cells.n_obs, 20_000), dtype="float32"), obs=cells.obs[[]])
        padding.var_names = "silent" + padding.var_names
        wide = ad.concat([cells, padding], axis=1, merge="first")
        large = ad.concat([wide] * 20, keys=range(20), index_unique="-")
        tracemalloc.start()
        with pytest.warns(UserWarning, match="Few genes match"):
            result = fractions(large, bulk)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < large.n_obs * large.n_vars  # a quarter of the dense size
        assert_near_truth(result)

    @pytest.mark.parametrize("method", ["dwls", "robust", "nusvr"])
    def test_extreme_samples_neither_fail_nor_disturb_the_rest(self, cells, bulk, method):
        expected = fractions(cells, bulk, method=method)
        bulk.X[0] *= 1e6
        bulk.X[1] = cells[cells.obs["cell_type"] == "T2"].X.sum(axis=0)
        result = fractions(cells, bulk, method=method)
        assert list(result.index) == list(bulk.obs_names)
        assert result["T2"].iloc[1] > 0.95
        assert_same(result[2:], expected[2:], 0.02)

    def test_a_failed_method_does_not_end_a_comparison(self, mdata):
        def broken(bulk, signature):
            raise np.linalg.LinAlgError("constraints are inconsistent")

        with pytest.warns(UserWarning, match="broken"):
            bd.tl.backward(mdata, "cell_type", subtype_key="subtype", methods=[broken, "lsfit"])
        assert set(bd.get.scores(mdata)["method"]) >= {"lsfit"}

    def test_one_call_needs_no_earlier_step(self, cells, bulk):
        assert_near_truth(fractions(cells, bulk, method="momf"))

    def test_earlier_steps_and_reruns_change_nothing(self, mdata, clean):
        bd.pp.marker_genes(mdata, "donor")
        bd.tl.signature(mdata, "donor")
        assert_same(fractions(mdata["sc"], mdata["bulk"]), clean, 0)

    def test_the_number_of_markers_matters_little(self, mdata):
        results = []
        for most in (15, 20):
            bd.pp.marker_genes(mdata, "cell_type", min_genes=10, max_genes=most)
            results.append(fractions(mdata["sc"], mdata["bulk"], method="dwls"))
        assert_same(*results, 0.05)

    def test_other_reference_donors_give_a_like_result_with_an_interval(self, cells, bulk):
        few = cells[cells.obs["donor"].isin(["D1", "D2", "D3"])].copy()
        assert_near_truth(result := fractions(few, bulk, donor_key="donor"))
        assert (bulk.obsm["lower_robust"] < result).any(axis=None)
        assert (bulk.obsm["upper_robust"] > result).any(axis=None)

    def test_a_type_that_the_reference_lacks_shows_in_the_fit(self, cells, bulk):
        def report(cells):
            mdata = bd.pp.combine(cells, bulk.copy())
            bd.tl.deconvolve(mdata, "cell_type")
            return bd.tl.fit_report(mdata)

        whole, lacking = report(cells), report(cells[cells.obs["cell_type"] != "T2"].copy())
        assert lacking.samples["unexplained"].mean() > whole.samples["unexplained"].mean()
        means = cells.to_df().groupby(cells.obs["cell_type"]).mean()
        assert set(means[lacking.genes.index[:5]].idxmax()) == {"T2"}


class TestStoredResults:
    @pytest.mark.parametrize("seed", range(3))
    def test_rows_follow_their_samples(self, mdata, seed):
        bd.tl.backward(mdata, "cell_type", subtype_key="subtype", methods=["lsfit", "dwls"])
        bd.tl.deconvolve(mdata, "cell_type")
        before = bd.get.proportions(mdata), bd.get.proportions(mdata, "backward", model="dwls")
        samples = list(np.random.default_rng(seed).permutation(mdata["bulk"].obs_names)[:8])
        mdata.mod["bulk"] = mdata["bulk"][samples, ::-1].copy()
        after = bd.get.proportions(mdata), bd.get.proportions(mdata, "backward", model="dwls")
        for old, new in zip(before, after, strict=True):
            pd.testing.assert_frame_equal(new, old.loc[samples])

    @pytest.mark.parametrize("change", ["cells", "genes", "labels"])
    def test_a_call_recomputes(self, cells, bulk, change):
        def changed(cells):
            if change == "labels":
                cells.obs["cell_type"] = cells.obs["cell_type"].map(dict(zip(TYPES, TYPES[::-1], strict=True)))
            return {"cells": cells[:150], "genes": cells[:, :200], "labels": cells}[change].copy()

        mdata = bd.pp.combine(cells, bulk)
        bd.pp.marker_genes(mdata, "cell_type")
        bd.tl.signature(mdata, "cell_type")
        bd.tl.deconvolve(mdata, "cell_type", method="lsfit")
        afresh = fractions(changed(synthetic_cells()), synthetic_bulk(), method="lsfit")
        assert_same(fractions(changed(cells), bulk, method="lsfit"), afresh, 0)

    @pytest.mark.parametrize("modality", ["sc", "bulk"])
    def test_a_comparison_refuses_other_rows(self, mdata, clean, modality):
        bd.tl.backward(mdata, "cell_type", subtype_key="subtype", methods=["lsfit"])
        mdata.mod[modality] = mdata[modality][::-1].copy()
        with pytest.raises(ValueError, match="changed since"):
            bd.tl.score(mdata, {"mine": clean})

    def test_another_tools_result_is_paired_by_name(self, mdata, clean, tmp_path):
        bd.tl.backward(mdata, "cell_type", subtype_key="subtype", methods=["lsfit"])
        clean.iloc[::-1, ::-1].assign(RMSE=0.5).to_csv(tmp_path / "results.csv", index_label="Mixture")
        bd.tl.score(mdata, {"theirs": bd.io.read_proportions(tmp_path / "results.csv")})
        assert_same(bd.get.proportions(mdata, "backward", model="theirs"), clean)
