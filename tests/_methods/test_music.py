import numpy as np
from reference_data import expected, given
from regression_data import assert_matches, donor_statistics, pools, whole_bulk

from backdecon._methods.music import music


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
