import anndata as ad
import numpy as np
import pandas as pd
import pytest
from mudata import MuData
from scipy import optimize, sparse, stats
from tissue_data import Tissue, deconvolved, rmse

import backdecon as bd
from backdecon._methods.robust import mixture, regression
from backdecon._methods.robust.genes import MARKERS, informative_genes
from backdecon._methods.robust.profiles import Profiles
from backdecon._methods.robust.regression import DEGREES_OF_FREEDOM, Design, Samples


def error(mdata, **options):
    return rmse(deconvolved(mdata, **options), mdata["bulk"].obsm["truth"])


def bounds(mdata, **options):
    return [bd.get.proportions(mdata, bound=bound, **options) for bound in ("lower", "upper")]


@pytest.mark.parametrize("seed", range(3))
def test_the_steps_end_at_the_optimum_that_scipy_finds(seed):
    rng = np.random.default_rng(seed)
    profiles, say, variance, prior = rng.lognormal(3, 1.5, (80, 4)), rng.uniform(0.5, 2, 80), 0.3**2, np.full(4, 1.5)
    values = profiles @ rng.dirichlet(np.ones(4)) * np.exp(0.3 * rng.standard_t(4, 80))

    def loss(logs):
        likelihood = stats.t.logpdf(np.log(values / (profiles @ np.exp(logs))), DEGREES_OF_FREEDOM, scale=variance**0.5)
        return -say @ likelihood - prior @ (logs - np.logaddexp.reduce(logs))

    design, samples, amounts = Design(profiles, say), Samples(values[:, None], np.full(1, 1e-9)), np.ones((1, 4))
    for _ in range(100):
        residuals = samples.against(profiles @ amounts.T)
        slope, weights = residuals.slope, residuals.weights(variance)
        amounts = design.step(amounts, weights * slope * residuals.values, design.information(slope, weights), prior)
    np.testing.assert_allclose(amounts[0], np.exp(optimize.minimize(loss, np.zeros(4)).x), atol=1e-4)


def test_markers_are_chosen_by_certainty_and_not_by_fold_change_alone():
    tissue = Tissue()
    mean, is_uncertain = tissue.profiles * 1e6, np.arange(len(tissue.genes)) < 40
    mean[tissue.owner[is_uncertain], is_uncertain] *= 5
    genes = informative_genes(Profiles(mean, mean**2 * np.where(is_uncertain, 9, 0.01))).genes
    assert not is_uncertain[genes].any()
    assert (np.bincount(tissue.owner[genes]) >= MARKERS).all()


@pytest.mark.parametrize("n_samples", [1, 2, 30])
def test_fractions_of_cells_are_recovered_though_cells_differ_in_size(n_samples):
    assert error(Tissue(n_samples).mdata(n_samples)) < 0.01


def test_a_platform_effect_harms_it_less_than_least_squares():
    errors = [[error(Tissue(seed).mdata(platform=1), method=m) for m in ("robust", "lsfit")] for seed in range(6)]
    ours, theirs = np.mean(errors, axis=0)
    assert ours < min(0.04, 0.6 * theirs)


def test_a_few_wild_markers_lose_their_say():
    tissue = Tissue()
    mdata = tissue.mdata(1)
    clean = deconvolved(mdata)
    mdata["bulk"].X[:, np.flatnonzero(tissue.owner == 0)[::8]] *= 100
    np.testing.assert_allclose(deconvolved(mdata), clean, atol=0.01)


def test_absent_types_and_pure_samples_come_out_as_such():
    truth = np.r_[np.eye(4), [[0.5, 0.5, 0, 0]]]
    np.testing.assert_allclose(deconvolved(Tissue().mdata(truth=truth)), truth, atol=0.02)


def test_a_few_small_cells_of_an_absent_type_get_nothing():
    tissue = Tissue(n_types=5)
    tissue.sizes[0] = 200
    truth = np.c_[np.zeros(12), tissue.rng.dirichlet(np.ones(4), 12)]
    mdata = bd.pp.combine(tissue.cells()[55:].copy(), tissue.bulk(truth=truth, platform=0.5))
    assert deconvolved(mdata, fraction="rna")["T0"].mean() < 0.01


def test_tpm_is_fitted_as_accurately_as_counts_though_its_depth_is_unknown():
    mdata = Tissue().mdata(platform=0.5)
    from_counts = error(mdata)
    mdata["bulk"].X = mdata["bulk"].X / mdata["bulk"].X.sum(axis=1, keepdims=True) * 1e6
    assert error(mdata) == pytest.approx(from_counts, abs=0.002)


@pytest.mark.parametrize(("n_samples", "unit"), [(1, 1), (12, 1e-6)])
def test_a_bare_signature_in_any_unit_gives_rna_fractions(n_samples, unit):
    tissue = Tissue()
    bulk = tissue.bulk(n_samples)
    result = deconvolved(MuData({"bulk": bulk}, axis=1), None, signature=tissue.signature * unit)
    rna = bulk.obsm["truth"] * tissue.sizes
    assert result.attrs["fraction"] == "rna"
    assert rmse(result, rna.div(rna.sum(axis=1), axis=0)) < 0.005


def test_a_signature_with_one_gene_a_type_works():
    signature = pd.DataFrame(np.eye(3) * 100, list("abc"), list("XYZ"))
    bulk = ad.AnnData(pd.DataFrame([[2000.0, 3000.0, 5000.0]], ["s"], list("abc")))
    result = deconvolved(MuData({"bulk": bulk}, axis=1), None, signature=signature)
    np.testing.assert_allclose(result, [[0.2, 0.3, 0.5]], atol=0.03)


def test_types_that_all_differ_little_are_told_apart():
    rng = np.random.default_rng(0)
    signature = pd.DataFrame(rng.lognormal(4, 1, (90, 1)) * rng.lognormal(0, 0.2, (90, 3)), columns=list("XYZ"))
    signature, truth = signature.rename(index="g{}".format) / signature.sum(), rng.dirichlet(np.ones(3), 20)
    bulk = ad.AnnData(rng.poisson(truth @ signature.T * 1e6).astype(float), var=signature[[]])
    assert rmse(deconvolved(MuData({"bulk": bulk}, axis=1), None, signature=signature), truth) < 0.02


@pytest.mark.parametrize("learning_samples", [500, 20])
def test_the_order_of_the_samples_does_not_matter(monkeypatch, learning_samples):
    monkeypatch.setattr(mixture, "LEARNING_SAMPLES", learning_samples)
    tissue = Tissue()
    truth = np.array([tissue.rng.dirichlet([9, 1, 3, 3] if j % 2 else [1, 9, 3, 3]) for j in range(140)])
    cells, bulk = tissue.cells(), tissue.bulk(truth=truth, platform=0.5)
    result, shuffled = (deconvolved(bd.pp.combine(cells, b.copy())) for b in (bulk, bulk[tissue.rng.permutation(140)]))
    np.testing.assert_allclose(shuffled.loc[result.index], result, atol=1e-9)
    assert rmse(result, truth) < 0.03


def test_the_shortcuts_for_many_types_change_little(monkeypatch):
    mdata = Tissue(n_types=8).mdata(platform=0.5)
    exact = deconvolved(mdata)
    monkeypatch.setattr(regression, "MANY_COLUMNS", 0)
    np.testing.assert_allclose(deconvolved(mdata), exact, atol=0.002)


def test_a_difference_between_groups_keeps_its_size_and_stays_in_its_types():
    tissue = Tissue()
    control = tissue.rng.dirichlet([40, 20, 20, 20], 15)
    treated = control + np.outer(control[:, 0], [-0.5, 0.5, 0, 0])
    result = deconvolved(tissue.mdata(truth=np.r_[control, treated], platform=0.5)).to_numpy()
    found, true = (result[15:] - result[:15]).mean(axis=0), (treated - control).mean(axis=0)
    np.testing.assert_allclose(found, true, rtol=0.1, atol=0.005)


def test_shallow_sparse_samples_are_fitted_with_wider_intervals():
    widths = []
    for depth in (1e6, 300):
        mdata = Tissue().mdata(depth=depth)
        mdata["bulk"].X = sparse.csr_matrix(mdata["bulk"].X)
        assert error(mdata) < 0.05
        lower, upper = bounds(mdata)
        widths.append((upper - lower).mean(axis=None))
    assert widths[1] > 1.5 * widths[0]


def test_intervals_of_types_and_sums_hold_the_estimate_and_cover_under_a_platform_effect():
    covered, pair = [], {"T0": "pair", "T1": "pair"}
    for seed in range(8):
        mdata = Tissue(seed).mdata(4, platform=0.7)
        estimate, truth = deconvolved(mdata), mdata["bulk"].obsm["truth"]
        lower, upper = bounds(mdata)
        assert ((lower >= 0) & (lower <= estimate) & (estimate <= upper) & (upper <= 1)).all(axis=None)
        assert (upper - lower).mean(axis=None) < 0.35
        low, high = (bound["pair"] for bound in bounds(mdata, type_map=pair))
        assert (high - low < (upper - lower)[list(pair)].sum(axis=1)).all()
        is_covered = (lower <= truth) & (truth <= upper)
        covered.append([is_covered.mean(axis=None), truth[list(pair)].sum(axis=1).between(low, high).mean()])
    assert (np.mean(covered, axis=0) > 0.85).all()


@pytest.mark.filterwarnings("ignore:The types .* have under 5 cells", "ignore:The samples .* are left out")
@pytest.mark.parametrize("seed", range(8))
def test_any_counts_give_valid_fractions(seed):
    rng = np.random.default_rng(seed)
    n_types, n_genes, n_samples = rng.integers([2, 20, 1], [7, 200, 9])
    means, genes = rng.lognormal(0, 2, n_genes), pd.DataFrame(index=[f"g{i}" for i in range(n_genes)])
    cells = ad.AnnData(rng.poisson(means, (n_types * rng.integers(1, 6), n_genes)).astype(float), var=genes)
    cells.obs["cell_type"] = [f"T{i % n_types}" for i in range(cells.n_obs)]
    bulk = ad.AnnData(rng.poisson(means * rng.lognormal(3, 1, (n_samples, n_genes))).astype(float), var=genes)
    bulk.obs_names = [f"s{j}" for j in range(n_samples)]
    mdata = bd.pp.combine(cells, bulk)
    result = deconvolved(mdata)
    lower, upper = bounds(mdata)
    assert ((result >= 0) & (lower <= upper)).all(axis=None)
    np.testing.assert_allclose(result.sum(axis=1), 1)
