import anndata as ad
import numpy as np
import pandas as pd
import pytest
from reference_data import expected, given, outside
from scipy import sparse, stats

import backdecon as bd
from backdecon._inputs.cell_labels import read_types
from backdecon._inputs.inputs import read_all_cells
from backdecon._matrix.cells import Cells
from backdecon._methods.momf.admm import solve_admm
from backdecon._methods.momf.bulk import KNEE, BulkModel
from backdecon._methods.momf.cells import Projection
from backdecon._methods.momf.prior import Prior, copies_per_cell
from backdecon._reference.sampling import CellSample
from backdecon._reference.sums import summarise
from backdecon._tables.labels import read_labels

SOLVERS = [{}, {"solver": "admm", "rounds": 200}]


def momf(cells, bulk, **options):
    mdata = bd.pp.combine(cells, bulk)
    bd.tl.deconvolve(mdata, "cell_type", method="momf", **options)
    return bd.get.proportions(mdata)


def details(bulk):
    return bulk.uns["backdecon"]["records"]["momf"]["details"]


def rmse(estimate, truth):
    return np.sqrt(((estimate - truth) ** 2).to_numpy().mean())


@pytest.mark.parametrize("rounds", [1, 100, 5000])
def test_admm_matches_the_original(rounds):
    data = sparse.csr_array(pd.concat([given("bulk"), given("sc_counts")], axis=1).T.to_numpy())
    loadings = solve_admm(data, expected("momf_panel").to_numpy().T, rounds)[0][:12]
    np.testing.assert_allclose(loadings / loadings.sum(axis=1)[:, None], expected(f"momf_admm_{rounds}"), atol=1e-8)


def test_admm_reports_the_original_times_the_cell_counts(cells, bulk, monkeypatch):
    monkeypatch.setattr("backdecon._methods.momf.admm._BLOCK_ENTRIES", 1)
    corrected = expected("momf_admm_100") * cells.obs["cell_type"].value_counts()
    result = momf(cells, bulk, solver="admm", rounds=100)
    np.testing.assert_allclose(result, corrected.div(corrected.sum(axis=1), axis=0), atol=1e-8)


@pytest.mark.parametrize("options", SOLVERS)
def test_is_accurate_whatever_the_reference_composition(cells, bulk, options):
    result = momf(cells.copy(), bulk, **options)
    assert rmse(result, given("truth_cell_fraction")) < 0.035
    for name in result:
        doubled = ad.concat([cells, cells[cells.obs["cell_type"] == name]], index_unique="-")
        np.testing.assert_allclose(momf(doubled, bulk, **options), result, atol=0.02)


@pytest.mark.parametrize("n_types", [2, 3, 5])
def test_recovers_the_papers_simulation(n_types):
    mdata = bd.datasets.poisson(n_types, n_samples=40)
    result = momf(mdata["sc"], mdata["bulk"])
    assert stats.pearsonr(result, mdata["bulk"].obsm["truth"], axis=None).statistic > 0.99


def test_objective_rises_until_convergence(cells, bulk):
    momf(cells, bulk, donor_key="donor")
    objective = details(bulk)["objective"]
    assert 10 < len(objective) < 200
    assert (np.diff(objective) > 0).all()
    with pytest.warns(UserWarning, match="still moving after 2 rounds"):
        momf(cells, bulk, rounds=2)


def test_stores_profiles_and_loadings(cells, bulk):
    types = momf(cells, bulk).columns
    pooled = cells.to_df().groupby(cells.obs["cell_type"], observed=True).sum().T
    profiles, loadings = bulk.varm["signature_momf"], np.asarray(cells.obsm["X_momf"])

    np.testing.assert_allclose(profiles.sum(), 1e6, rtol=0.01)
    assert profiles.corrwith(pooled).min() > 0.99
    np.testing.assert_allclose(loadings.sum(axis=1), 1, rtol=1e-5)
    assert np.mean(types[loadings.argmax(axis=1)] == cells.obs["cell_type"]) > 0.95


def test_is_scored_with_its_own_profiles_too(mdata):
    bd.tl.backward(mdata, "cell_type", subtype_key="subtype", methods=["momf", "lsfit"])
    assert sorted(bd.get.scores(mdata).query("model == 'momf'")["table"]) == ["reference", "signature"]

    own, given_one = (bd.get.model(mdata, model=name) for name in ("momf", "lsfit"))
    pd.testing.assert_frame_equal(own.tables["reference"], given_one.tables["reference"])
    assert not own.tables["signature"].equals(given_one.tables["signature"])
    assert own.signature.corrwith(given_one.signature).between(0.9, 0.9999).all()


def test_clusters_that_split_a_type_add_up_to_it(cells, bulk):
    truth = given("truth_cell_fraction")
    types = truth.columns.get_indexer(cells.obs["cell_type"])
    extra = len(truth.columns)
    cells.obs["cell_type"] = pd.Categorical(np.where((types == 0) & (np.arange(len(types)) % 3 == 0), extra, types))
    result = momf(cells, bulk)

    result["0"] += result.pop(str(extra))
    assert rmse(result.set_axis(truth.columns, axis=1), truth) < 0.035


def test_batches_of_samples_change_nothing(cells, bulk, monkeypatch):
    whole = momf(cells, bulk)
    reads = details(bulk)["effective_reads"]
    monkeypatch.setattr("backdecon._methods.momf.bulk._SAMPLES_PER_BATCH", 5)
    np.testing.assert_allclose(momf(cells, bulk), whole, atol=1e-3)
    np.testing.assert_allclose(details(bulk)["effective_reads"], reads, rtol=1e-4)


def test_rounds_do_not_read_the_cells(cells, bulk, monkeypatch):
    passes, reduce = [], Cells.reduce
    monkeypatch.setattr(Cells, "reduce", lambda *arguments: passes.append(1) or reduce(*arguments))
    with pytest.warns(UserWarning, match="still moving"):
        momf(cells, bulk, rounds=1)
    in_one_round = len(passes)
    momf(cells, bulk)
    assert len(passes) == 2 * in_one_round
    assert len(details(bulk)["objective"]) > 10


def test_a_continuous_bulk_gives_the_same_fractions(cells, bulk):
    continuous = ad.AnnData(bulk.to_df() * np.linspace(0.37, 2.1, bulk.n_obs)[:, None])
    np.testing.assert_allclose(momf(cells, continuous), momf(cells, bulk), atol=1e-3)
    with pytest.raises(ValueError, match="'admm' needs a bulk of raw counts"):
        momf(cells, continuous, solver="admm")


@pytest.mark.parametrize("n_samples", [1, 30])
def test_a_platform_effect_does_not_hand_the_bulk_to_one_type(n_samples):
    mdata = bd.datasets.poisson(n_genes=2000, n_samples=n_samples)
    truth, rng = mdata["bulk"].obsm["truth"], np.random.default_rng(0)
    intensities = 100 * truth @ mdata["sc"].varm["truth"].T * rng.lognormal(0, 0.7, 2000)
    assert rmse(momf(mdata["sc"], ad.AnnData(intensities * rng.gamma(25, 1 / 25, intensities.shape))), truth) < 0.05


def test_genes_that_one_side_lacks_do_no_harm(cells, bulk):
    counts = cells.X.toarray()
    counts[:, -5:], bulk.X[:, -10:-3] = 0, 0
    cells.X = sparse.csr_matrix(counts)
    assert rmse(momf(cells, bulk), given("truth_cell_fraction")) < 0.035
    assert np.isfinite(cells.obsm["X_momf"]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"solver": "admm", "max_gigabytes": 1e-4}, "240 cells, 12 samples and 300 genes, over the limit"),
        ({"solver": "newton"}, "no solver 'newton'"),
        ({"rounds": 0}, "rounds=0"),
    ],
)
def test_refuses(cells, bulk, options, message):
    with pytest.raises(ValueError, match=message):
        momf(cells, bulk, **options)
    assert not bulk.obsm


def test_default_beats_admm_on_held_out_cells_of_an_unbalanced_reference():
    adata = ad.read_h5ad(outside("data", "pbmc3k", "sc.h5ad"))
    sizes = {"B": 20, "CD14+ Mono": 75, "FCGR3A+ Mono": 40, "NK": 75, "Naive CD4 T": 10}
    mdata = bd.datasets.pseudobulk(adata[adata.obs["cell_type"].isin(sizes)], "cell_type", platform=0, n_samples=20)
    labels, bulk = mdata["sc"].obs["cell_type"], mdata["bulk"]
    cells = mdata["sc"][labels.groupby(labels, observed=True).cumcount() < labels.astype(str).map(sizes)].copy()
    default, admm = (rmse(momf(cells, bulk, **options), bulk.obsm["truth"]) for options in SOLVERS)
    assert default < admm


@pytest.mark.parametrize("n_types", [3, 30])
def test_loadings_reach_the_poisson_optimum(n_types):
    rng = np.random.default_rng(0)
    profiles = rng.dirichlet(np.full(1001, 0.3), n_types).T + 1e-6
    counts = rng.poisson(3000 * rng.dirichlet(np.full(3, 5), 4) @ profiles[:, -3:].T)
    counts[0] = 0
    best = np.ones((4, n_types))
    for _ in range(3000):
        best = best * (counts / (best @ profiles.T) @ profiles) / profiles.sum(axis=0) + 1e-200
    best = best * profiles.sum(axis=0) / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    np.testing.assert_allclose(Projection(profiles)(sparse.csr_array(counts)), best, atol=0.01)


def test_doubling_the_cells_of_a_noisy_type_changes_nothing():
    mdata = bd.datasets.poisson(5, n_genes=3000, n_samples=20)
    cells, bulk = mdata["sc"], mdata["bulk"]
    result = momf(cells.copy(), bulk)
    for name in result:
        doubled = ad.concat([cells, cells[cells.obs["cell_type"] == name]], index_unique="-")
        np.testing.assert_allclose(momf(doubled, bulk), result, atol=0.005)


def test_doubling_real_cells_changes_nothing():
    adata = ad.read_h5ad(outside("data", "pbmc3k", "sc.h5ad"))
    adata = adata[adata.obs["cell_type"].isin(["B", "CD14+ Mono", "FCGR3A+ Mono", "NK", "Naive CD4 T"])]
    cells, bulk = bd.datasets.pseudobulk(adata, "cell_type", platform=0, n_samples=10).mod.values()
    doubled = ad.concat([cells[:640], cells[:640][cells.obs["cell_type"][:640] == "FCGR3A+ Mono"]], index_unique="-")
    np.testing.assert_allclose(momf(doubled, bulk), momf(cells[:640].copy(), bulk), atol=0.005)


def test_copies_are_counted_as_in_the_effective_sample_size():
    rng = np.random.default_rng(0)
    distinct, rows = rng.poisson(2, (2000, 50)), np.r_[:1000, rng.integers(1000, 2000, 1000)]
    repeats = np.bincount(rows[1000:])

    def copies(read):
        counts = distinct[rows[read]]
        sample = CellSample(sparse.csr_array(counts), counts.sum(axis=1), rows[read] // 1000)
        return copies_per_cell(sample, np.array([1000, 1000]))

    np.testing.assert_allclose(copies(slice(None)), [1, (repeats**2).sum() / 1000])
    np.testing.assert_allclose(copies(slice(None, None, 2)), copies(slice(None)), rtol=0.1)


def test_bulk_likelihood_is_negative_binomial_and_em_climbs_it():
    rng = np.random.default_rng(0)
    profiles, fractions = rng.gamma(1, 2000, (80, 3)), np.full((3, 5), 1 / 3)
    counts = rng.poisson(profiles @ rng.dirichlet(np.ones(3), 5).T)
    model = BulkModel(counts.T.astype(np.float32), np.ones((80, 1)), np.ones(5))
    moved = model.em_step(profiles, fractions)

    ours = [model.statistics(profiles, at)[2] for at in (fractions, moved)]
    scipys = [stats.nbinom.logpmf(counts, KNEE, KNEE / (KNEE + profiles @ at)).sum() for at in (fractions, moved)]
    assert ours[1] > ours[0]
    assert np.diff(ours) == pytest.approx(np.diff(scipys), rel=1e-3)


def test_noise_is_estimated_from_the_residuals():
    rng = np.random.default_rng(0)
    panel = rng.gamma(2, 50, (10_000, 3))
    reads = np.tile([0.05, 0.2], 20)
    platform = rng.lognormal(0, 0.5, (10_000, 1))
    means = panel @ rng.dirichlet(np.ones(3), 40).T

    def estimate(means):
        bulk = rng.poisson(rng.gamma(KNEE * reads, means / KNEE)) / reads
        return BulkModel.estimate(bulk.T.astype(np.float32), panel, np.full(panel.shape, 0.01))[0]

    plain, shifted = estimate(means), estimate(means * platform)
    np.testing.assert_allclose(plain.weights, reads, rtol=0.25)
    # Without a platform effect, the factors hold no more than the counting noise of the mean sample.
    assert np.log(plain.platform).std() < np.log(plain.values.mean(axis=0) / means.mean(axis=1)).std()
    assert np.corrcoef(shifted.platform.T, platform.T)[0, 1] > 0.99


def test_prior_is_as_wide_as_the_donors_differ():
    counts = np.array([[100, 900], [200, 800], [600, 400], [500, 500], [500, 500], [500, 500]], np.float32)
    obs = pd.DataFrame({"type": list("aaabbb") * 10, "donor": list("xyz") * 20}).rename(index=str)
    adata = ad.AnnData(np.tile(counts, (10, 1)), obs)
    donors = read_labels(adata.obs, "donor", argument="donor_key")
    prior = Prior.of(
        summarise(read_all_cells(adata, None)[0], adata.var_names, read_types(adata, "type"), donors=donors)
    )

    assert np.sqrt(prior.variance[0, 0]) == pytest.approx(stats.sem([1e5, 2e5, 6e5]))
    assert np.sqrt(prior.variance[0, 1]) == pytest.approx(np.sqrt(15_000) / 30_000 * 1e6, rel=1e-3)
