import anndata as ad
import numpy as np
import pandas as pd
import pytest
from mudata import MuData
from regression_data import donor_statistics
from scipy import optimize, stats
from tissue_data import Tissue, deconvolved, rmse

import backdecon as bd
from backdecon._inputs.inputs import read_inputs
from backdecon._methods import robust
from backdecon._methods.robust.profiles import MARKERS, Profiles, informative_genes
from backdecon._methods.robust.regression import DEGREES_OF_FREEDOM, Samples, regress, student_weights
from backdecon._methods.robust.stages import Cohort
from backdecon._reference.reference import Pools


def error(mdata, **options):
    return rmse(deconvolved(mdata, **options), mdata["bulk"].obsm["truth"])


def reference(mdata, donor_key):
    inputs = read_inputs(mdata, layer=None, bulk_layer=None, sc_mod="sc", bulk_mod="bulk")
    return inputs.reference("cell_type", donor_key=donor_key)


def bounds(mdata):
    return [bd.get.proportions(mdata, bound=bound) for bound in ("lower", "upper")]


@pytest.mark.parametrize("seed", range(3))
def test_regression_finds_the_optimum_that_scipy_finds(seed):
    rng = np.random.default_rng(seed)
    design, variance, prior = rng.lognormal(3, 1.5, (80, 4)), 0.3**2, 1.5
    samples = Samples(design @ rng.dirichlet(np.ones(4), 1).T * np.exp(0.3 * rng.standard_t(4, (80, 1))), np.ones(1))

    def errors(_, expected):
        residual = samples.residual(expected)
        return residual, student_weights(residual, variance)

    def loss(logs):
        residual = np.log(samples.values[:, 0] + 1) - np.log(design @ np.exp(logs) + 1)
        likelihood = stats.t.logpdf(residual, DEGREES_OF_FREEDOM, scale=variance**0.5).sum()
        return -likelihood - prior * (logs - np.logaddexp.reduce(logs)).sum()

    amounts = regress(design, samples, errors, prior, np.ones((1, 4)))[0]
    np.testing.assert_allclose(amounts[0], np.exp(optimize.minimize(loss, np.zeros(4)).x), atol=3e-4)


def test_the_variance_over_donors_of_equal_depth_is_the_squared_standard_error():
    counts = np.random.default_rng(0).poisson(50, (10, 5)).astype(float)
    types = np.array([0, 0, 0, 0, 1])
    pools = Pools(counts=counts, totals=np.full(5, 1e6), n_cells=np.ones(5, int), type=types, member=np.arange(5))
    np.testing.assert_allclose(
        donor_statistics(pools).variance_of_mean, np.c_[stats.sem(counts[:, :4], axis=1) ** 2, [0] * 10]
    )


def test_markers_are_chosen_by_certainty_and_not_by_fold_change_alone():
    tissue = Tissue()
    mean = tissue.profiles.T * 1e6
    is_uncertain = np.arange(len(mean)) < 40
    mean[is_uncertain, tissue.owner[is_uncertain]] *= 5
    genes = informative_genes(Profiles(mean, mean**2 * np.where(is_uncertain, 9, 0.01)[:, None]))
    assert not is_uncertain[genes].any()
    assert (np.bincount(tissue.owner[genes]) >= MARKERS).all()


def test_the_cohort_learns_each_genes_platform_factor():
    tissue = Tissue()
    amounts, factors = tissue.rng.dirichlet(np.ones(4), 20), tissue.rng.lognormal(0, 0.7, 600)
    mean = tissue.profiles.T * 1e6
    samples = Samples(tissue.rng.poisson(mean @ amounts.T * factors[:, None]).astype(float), np.ones(20))
    cohort = Cohort.learn(Profiles(mean, 0 * mean), samples, amounts)
    assert rmse(np.log(cohort.platform[:, 0]), np.log(factors)) < 0.03


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("n_samples", [1, 2, 30])
def test_fractions_of_cells_are_recovered_though_cells_differ_in_size(seed, n_samples):
    assert error(Tissue(seed).mdata(n_samples)) < 0.01


def test_a_platform_effect_harms_it_less_than_least_squares():
    errors = [[error(Tissue(seed).mdata(platform=1), method=m) for m in ("robust", "lsfit")] for seed in range(6)]
    ours, theirs = np.mean(errors, axis=0)
    assert ours < min(0.04, 0.6 * theirs)


def test_a_few_wild_markers_lose_their_say():
    tissue = Tissue()
    mdata = tissue.mdata(1)
    clean = deconvolved(mdata)
    used = tissue.genes.get_indexer(bd.get.signature(mdata).idxmax(axis=1).loc[lambda top: top == "T0"].index)
    mdata["bulk"].X[:, used[:30:6]] *= 100
    np.testing.assert_allclose(deconvolved(mdata), clean, atol=0.01)


def test_absent_types_and_pure_samples_come_out_as_such():
    tissue = Tissue()
    truth = np.r_[np.eye(4), [[0.5, 0.5, 0, 0]]]
    np.testing.assert_allclose(deconvolved(tissue.mdata(truth=truth)), truth, atol=0.02)


def test_tpm_is_fitted_as_accurately_as_counts_though_its_depth_is_unknown():
    mdata = Tissue().mdata(platform=0.5)
    from_counts = error(mdata)
    mdata["bulk"].X = mdata["bulk"].X / mdata["bulk"].X.sum(axis=1, keepdims=True) * 1e6
    assert error(mdata) == pytest.approx(from_counts, abs=0.002)


def test_a_shallow_bulk_is_fitted_with_wider_intervals():
    widths = []
    for depth in (1e6, 500):
        mdata = Tissue().mdata(depth=depth)
        assert error(mdata) < 0.04
        lower, upper = bounds(mdata)
        widths.append((upper - lower).mean(axis=None))
    assert widths[1] > 1.5 * widths[0]


@pytest.mark.parametrize("n_samples", [1, 12])
@pytest.mark.parametrize("unit", [1, 1e-6])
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


def test_batches_and_learning_from_a_part_of_the_cohort_change_little(monkeypatch):
    mdata = Tissue().mdata(90, platform=0.5)
    whole = deconvolved(mdata)
    monkeypatch.setattr(robust, "_SAMPLES_PER_BATCH", 7)
    np.testing.assert_allclose(deconvolved(mdata), whole, atol=5e-4)
    monkeypatch.setattr(robust, "_LEARNING_SAMPLES", 30)
    np.testing.assert_allclose(deconvolved(mdata), whole, atol=0.005)


def test_with_donors_a_gene_of_one_donor_is_far_less_certain():
    tissue = Tissue()
    cells = tissue.cells()
    counts, private = cells.X.toarray(), np.arange(580, 600)
    counts[np.ix_((cells.obs["cell_type"] == "T0") & (cells.obs["donor"] == "D0"), private)] += 100
    cells.X = counts
    mdata = bd.pp.combine(cells, tissue.bulk(1))
    by_cell, by_donor = (Profiles.of_cells(reference(mdata, donor_key)) for donor_key in (None, "donor"))
    assert (by_donor.variance[private, 0] > 10 * by_cell.variance[private, 0]).all()


def test_intervals_hold_the_estimate_and_cover_under_a_platform_effect():
    covered = []
    for seed in range(15):
        mdata = Tissue(seed).mdata(4, platform=0.7)
        estimate, truth = deconvolved(mdata), mdata["bulk"].obsm["truth"]
        lower, upper = bounds(mdata)
        assert ((lower >= 0) & (lower <= estimate) & (estimate <= upper) & (upper <= 1)).all(axis=None)
        assert (upper - lower).mean(axis=None) < 0.2
        covered.append(((lower <= truth) & (truth <= upper)).mean(axis=None))
    assert np.mean(covered) > 0.85


@pytest.mark.filterwarnings("ignore:The types .* have under 5 cells")
@pytest.mark.parametrize("seed", range(8))
def test_any_counts_give_valid_fractions(seed):
    rng = np.random.default_rng(seed)
    n_types, n_genes, n_samples = rng.integers([2, 20, 1], [7, 200, 9])
    means, genes = rng.lognormal(0, 2, n_genes), pd.DataFrame(index=[f"g{i}" for i in range(n_genes)])
    cells = ad.AnnData(rng.poisson(means, (n_types * rng.integers(1, 6), n_genes)).astype(float), var=genes)
    cells.obs["cell_type"] = [f"T{i % n_types}" for i in range(cells.n_obs)]
    bulk = ad.AnnData(rng.poisson(rng.lognormal(3, 3, (n_samples, n_genes))).astype(float), var=genes)
    bulk.obs_names = [f"s{j}" for j in range(n_samples)]
    mdata = bd.pp.combine(cells, bulk)
    result = deconvolved(mdata)
    lower, upper = bounds(mdata)
    assert ((result >= 0) & (lower <= upper)).all(axis=None)
    np.testing.assert_allclose(result.sum(axis=1), 1)
