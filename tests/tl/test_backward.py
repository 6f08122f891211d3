import logging

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from model_data import rmse, snapshot
from reference_data import outside
from scipy.optimize import nnls

import backdecon as bd

QUICK = ["lsfit", "deconrnaseq", "deconf_fast"]


def compare(mdata, **options):
    bd.tl.backward(mdata, "cell_type", **{"subtype_key": "subtype", "methods": QUICK, **options})
    return bd.get.scores(mdata)


@pytest.fixture
def blood():
    return bd.datasets.pbmc_mixtures()


@pytest.fixture(scope="module")
def compared():
    mdata = bd.datasets.pbmc_mixtures()
    compare(mdata)
    return mdata


class TestScores:
    def test_methods_with_a_reference_get_both_tables_and_each_table_its_baselines(self, compared):
        models = bd.get.scores(compared).groupby("table")["model"].agg(set)
        assert models["reference"] == {"lsfit", "deconrnaseq", "equal", "pooled"}
        assert models["signature"] == {*QUICK, "equal", "pooled"}

    def test_bic_and_the_two_parts_add_up(self, compared):
        scores, n_cells = bd.get.scores(compared), len(bd.get.assignments(compared))
        assert set(scores["n_params"]) == {16 * 4 + 5 * 5 * 9}
        np.testing.assert_allclose(scores["bic"], scores["log_likelihood"] - scores["n_params"] / 2 * np.log(n_cells))
        parts = scores["expression_per_cell"] + scores["composition_per_cell"]
        np.testing.assert_allclose(parts * n_cells, scores["log_likelihood"])
        assert (scores["composition_per_cell"] <= 0).all()
        assert np.ptp(scores.query("table == 'reference'")["expression_per_cell"]) < 1e-6

    def test_accuracy_is_that_of_the_stored_assignments(self, compared):
        assigned = bd.get.assignments(compared)
        assert len(assigned) == pytest.approx(425 / 2, abs=3)
        accuracy = bd.get.scores(compared).set_index(["model", "table"]).loc[("lsfit", "reference"), "accuracy"]
        assert accuracy == np.mean(assigned["lsfit (reference)"] == assigned["label"]) > 0.8

    def test_intervals_hold_the_distances_and_weights_sum_to_one(self, compared):
        scores = bd.get.scores(compared)
        assert scores["distance"].between(scores["distance_lower"] - 1e-9, scores["distance_upper"] + 1e-9).all()
        assert scores.loc[0, ["distance", "tied_with_best"]].tolist() == [0, True]
        assert not scores.set_index("model").loc["equal", "tied_with_best"].any()
        assert scores["weight"].sum() == pytest.approx(1)

    def test_the_composition_is_the_mean_of_each_subtypes_fractions(self, compared):
        means = bd.get.proportions(compared, model="lsfit").groupby(compared["bulk"].obs["subtype"].astype(str)).mean()
        composition = bd.get.model(compared, model="lsfit").composition
        np.testing.assert_allclose(composition, means.loc[composition.index], atol=0.004)

    def test_components_are_named_after_the_types_that_they_match(self, compared):
        assert rmse(bd.get.proportions(compared, model="deconf_fast"), compared["bulk"].obsm["truth"]) < 0.12


class TestReport:
    def test_the_best_method_is_refitted_on_all_cells(self, blood):
        best = compare(blood).loc[0, "model"]
        bd.tl.deconvolve(blood, "cell_type", method=best)
        pd.testing.assert_frame_equal(bd.get.proportions(blood, "backward"), bd.get.proportions(blood, best))
        assert not np.allclose(bd.get.proportions(blood, "backward", model=best), bd.get.proportions(blood, best))

    def test_the_ensemble_lies_between_its_members(self, compared):
        members = [bd.get.proportions(compared, model=model) for model in (None, "lsfit", "deconrnaseq")]
        ensemble = bd.get.proportions(compared, model="ensemble").to_numpy()
        assert (ensemble >= np.min(members, axis=0) - 1e-9).all()
        assert (ensemble <= np.max(members, axis=0) + 1e-9).all()
        np.testing.assert_allclose(ensemble.sum(axis=1), 1)

    def test_cells_without_a_label_or_a_subtype_are_typed_too(self, blood):
        obs = blood["sc"].obs
        labels = obs["cell_type"].copy()
        obs.loc[obs.index[:60], "cell_type"] = obs.loc[obs.index[30:90], "subtype"] = np.nan
        compare(blood)
        assert bd.get.assignments(blood).index.min() >= 90
        assert np.mean(obs["backward_type"][:90] == labels[:90]) > 0.8

    def test_doubtful_cells_stay_unassigned(self, blood):
        compare(blood, min_posterior=0.9)
        cells = blood["sc"]
        is_doubtful = cells.obsm["backward_posterior"].max(axis=1) < 0.9
        assert 0 < is_doubtful.sum() < 200
        assert (cells.obs["backward_type"].isna() == is_doubtful).all()

    def test_the_log_names_what_was_added(self, blood, caplog):
        with caplog.at_level(logging.INFO, "backdecon"):
            compare(blood)
        assert bd.get.summary(blood) in caplog.text
        assert "sc.obs[backward_type]" in caplog.text


class TestTrust:
    @pytest.mark.parametrize("subtype_key", [None, "shuffled"])
    def test_without_a_link_to_the_bulk_the_default_estimator_is_reported(self, blood, subtype_key):
        cells, bulk = blood["sc"].obs, blood["bulk"].obs
        cells["shuffled"], bulk["shuffled"] = np.random.default_rng(0).permutation(cells["subtype"]), bulk["subtype"]
        assert not compare(blood, subtype_key=subtype_key).attrs["can_rank"]
        assert "cannot rank" in bd.get.summary(blood)
        bd.tl.deconvolve(blood, "cell_type")
        pd.testing.assert_frame_equal(bd.get.proportions(blood, "backward"), bd.get.proportions(blood, "robust"))

    def test_nothing_is_learnt_from_the_scored_cells(self, blood):
        bd.pp.marker_genes(blood, "cell_type")
        compare(blood)
        before, scored = bd.get.model(blood, model="lsfit"), bd.get.assignments(blood).index
        values = blood["sc"].X.toarray()
        values[scored] = values[scored, ::-1]
        blood["sc"].X = values
        compare(blood)
        pd.testing.assert_frame_equal(bd.get.model(blood, model="lsfit").signature, before.signature)

    @pytest.mark.parametrize(("n_donors", "covers_donors"), [(2, False), (6, True)])
    def test_donors_are_kept_apart_and_resampled_if_there_are_enough(self, n_donors, covers_donors):
        mdata = bd.datasets.tumours("M1", n_cells=120)
        obs = mdata["sc"].obs
        obs["cell_type"], obs["donor"] = obs["true_type"], np.arange(len(obs)) % n_donors
        compare(mdata, donor_key="donor")
        is_scored = np.isin(np.arange(len(obs)), bd.get.assignments(mdata).index)
        assert not set(obs["donor"][is_scored]) & set(obs["donor"][~is_scored])
        assert ("cells only" not in bd.get.summary(mdata)) == covers_donors

    @pytest.mark.parametrize("times", [1, 40])
    def test_real_cells_are_typed_however_many_there_are(self, times):
        types = ["Naive CD4 T", "CD14+ Mono", "FCGR3A+ Mono", "B", "NK"]
        mdata = bd.datasets.mixtures(
            ad.read_h5ad(outside("data/pbmc3k/sc.h5ad")), "cell_type", types=types, n_samples=3
        )
        mdata["sc"].obs["half"] = mdata["sc"].obs.groupby("subtype", observed=True).cumcount() % 2
        repeated = bd.pp.combine(ad.concat([mdata["sc"]] * times, index_unique="-"), mdata["bulk"])
        assert compare(repeated, methods=["lsfit"], donor_key="half").loc[0, "accuracy"] >= 0.95


class TestMethods:
    def test_by_default_all_run_whose_needs_are_met(self, mdata):
        ran = set(compare(mdata, methods=None)["method"]) - {"baseline"}
        assert ran == set(bd.tl.methods().index) - {"scaden", "music"}
        assert "donor" in bd.get.summary(mdata)

    def test_the_papers_nine(self, mdata):
        pytest.importorskip("torch")
        scores = compare(mdata, methods="paper", options={"scaden": {"steps": 5}})
        assert set(scores["method"]) - {"baseline"} == {
            *QUICK,
            "dwls",
            "nmf",
            "deconf_original",
            "bmind",
            "rad",
            "scaden",
        }

    def test_a_function_of_the_users_own(self, blood):
        def own(bulk, signature):
            return [nnls(signature, sample)[0] for sample in bulk.to_numpy()]

        assert compare(blood, methods={"mine": own, "deconf": "deconf_fast"}).loc[0, "model"] == "mine"
        assert rmse(bd.get.proportions(blood), blood["bulk"].obsm["truth"]) < 0.03

    def test_one_failure_does_not_end_the_comparison(self, blood):
        def broken(bulk, signature):
            raise RuntimeError("out of cheese")

        with pytest.warns(UserWarning, match="broken failed.*out of cheese"):
            assert compare(blood, methods=[broken, "lsfit"]).loc[0, "model"] == "lsfit"
        assert "out of cheese" in bd.get.summary(blood)

    def test_a_result_depends_on_the_seed_and_not_on_the_other_methods(self, compared, blood):
        compare(blood, methods=["deconf_fast"])
        alone = bd.get.proportions(blood, model="deconf_fast")
        pd.testing.assert_frame_equal(alone, bd.get.proportions(compared, model="deconf_fast"))
        assert not compare(blood, rng=1).equals(bd.get.scores(compared))
        pd.testing.assert_frame_equal(compare(blood), bd.get.scores(compared))


class TestSubtypes:
    def test_several_columns_equal_their_join(self, compared, blood):
        for side in blood.mod.values():
            side.obs["high"], side.obs["low"] = np.divmod(side.obs["subtype"].cat.codes, 4)
        np.testing.assert_allclose(compare(blood, subtype_key=["high", "low"])["bic"], bd.get.scores(compared)["bic"])

    def test_samples_of_a_subtype_without_cells_are_deconvolved(self, blood):
        fewer = bd.pp.combine(blood["sc"][blood["sc"].obs["subtype"] != "equal"].copy(), blood["bulk"])
        compare(fewer)
        assert len(bd.get.proportions(fewer).dropna()) == 80
        assert "equal" not in bd.get.model(fewer).composition.index


def change(part, name, value):
    return lambda mdata: setattr(mdata[part], name, value(mdata[part]))


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (change("bulk", "var_names", lambda bulk: "other" + bulk.var_names), {}, "gene"),
        (change("sc", "X", lambda sc: sc.X.toarray() - 1.5), {}, "look scaled"),
        (change("sc", "obs", lambda sc: sc.obs.drop(columns="cell_type")), {}, "cell_type"),
        (change("bulk", "obs", lambda bulk: bulk.obs[[]]), {}, "subtype"),
        (change("sc", "obs", lambda sc: sc.obs.assign(cell_type="T1")), {}, "1 cell type"),
        (change("sc", "obs", lambda sc: sc.obs.replace({"subtype": {"A": "Z"}})), {}, "'Z', which no bulk"),
        (change("sc", "obs", lambda sc: sc.obs.assign(backward_type="mine")), {}, "would be lost"),
        (None, {"methods": ["dwsl"]}, "no method 'dwsl'"),
        (None, {"methods": ["music"]}, "donor_key"),
        (None, {"methods": ["lsfit", "lsfit"]}, "distinct names"),
        (None, {"options": {"nmf": {}}}, "not among the methods"),
        (None, {"markers": {"T1": ["nothing"]}}, "No gene of the group 'T1'"),
        (None, {"hypotheses": "M1"}, "not both"),
        (None, {"zeros": "some"}, "`zeros` must be"),
        (None, {"key_added": "a/b"}, "cannot be a key"),
        (None, {"subtype_map": {"Q": "A"}}, "maps 'Q'"),
        (None, {"layer": "spliced"}, "no layer 'spliced'"),
    ],
)
def test_bad_input_is_refused_before_any_fitting(mdata, spoil, options, message):
    if spoil:
        spoil(mdata)
    before, calls = snapshot(mdata), []
    with pytest.raises((ValueError, KeyError), match=message):
        compare(mdata, **{"methods": {"spy": lambda *tables: calls.append(tables)}, **options})
    assert not calls
    assert snapshot(mdata) == before


def test_reference_free_methods_stand_aside_where_types_outnumber_samples():
    mdata = bd.datasets.pbmc_mixtures()
    mdata = bd.pp.combine(mdata["sc"], mdata["bulk"][::20].copy())
    bd.tl.backward(mdata, "cell_type", subtype_key=None)
    assert "nmf (needs as many samples as types)" in bd.get.summary(mdata)
