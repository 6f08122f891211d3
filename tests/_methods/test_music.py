import numpy as np
from reference_data import expected, given
from regression_data import assert_matches, donor_statistics, pools, whole_bulk

from backdecon._methods.music import music
from backdecon._reference.reference import DonorStatistics


def test_matches_the_original(case):
    assert_matches(music(donor_statistics(pools(case, "donor")), whole_bulk(case)), "music", case)


def test_basis_matches_the_original():
    basis = donor_statistics(pools("real", "donor"))
    genes, types = given("sc_counts", "real").index, given("signature", "real").columns
    np.testing.assert_allclose(basis.mean / 1e6 * basis.cell_size, expected("music_design", "real").loc[genes, types])
    np.testing.assert_allclose(basis.variance / 1e12, expected("music_sigma", "real").loc[genes, types], atol=1e-20)
    np.testing.assert_allclose(basis.cell_size, expected("music_cell_size", "real").loc[types, "size"])


def test_a_type_is_averaged_over_the_donors_that_have_it():
    donors = pools("synthetic", "donor")
    donors = type(donors)(*(values[..., 2:] for values in donors))
    first = (donors.counts / donors.totals)[:, donors.type == 0]
    basis = donor_statistics(donors)
    np.testing.assert_allclose(basis.mean[:, 0] / 1e6, first.mean(axis=1))
    np.testing.assert_allclose(basis.variance[:, 0] / 1e12, first.var(axis=1, ddof=1))


def test_hard_samples_leave_the_others_alone():
    basis, bulk = donor_statistics(pools("synthetic", "donor")), whole_bulk("synthetic")
    hard = np.zeros((len(bulk), 2))
    hard[0, 1] = 5
    fractions = music(basis, np.hstack([hard, np.tile(bulk, 3)]))
    np.testing.assert_allclose(fractions[:2].sum(axis=1), [0, 1])
    assert_matches(fractions[-bulk.shape[1] :], "music", "synthetic")


def test_the_shortcut_for_large_jobs_stays_close_to_the_exact_rounds(monkeypatch):
    rng = np.random.default_rng(0)
    mean = rng.lognormal(0, 1.8, (4000, 1)) * rng.lognormal(0, 0.5, (4000, 20))
    mean *= 1e6 / mean.sum(axis=0)
    variance = (0.1 * mean) ** 2
    donors = DonorStatistics(np.full(20, 5), rng.uniform(1000, 3000, 20), mean, variance, variance / 5)
    bulk = rng.poisson(
        mean @ rng.dirichlet(np.ones(20), 6).T * rng.lognormal(0, 0.3, (4000, 6)) * np.logspace(-2, 1, 6)
    )
    exact = music(donors, bulk)
    monkeypatch.setattr("backdecon._methods.music.EXACT_PRODUCTS", 0)
    errors = np.abs(music(donors, bulk) - exact).max(axis=1)
    assert 0 < np.median(errors) < 1e-3
    # A sample may stop a round earlier or later, and its last round moves it by up to MuSiC's own tolerance.
    assert errors.max() < 0.01
