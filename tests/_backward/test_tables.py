import numpy as np
import pytest
from scipy.stats import gaussian_kde, iqr

from backdecon._backward.comparison import Split
from backdecon._backward.tables import composition, count_parameters, counted_table, signature_table
from backdecon._core.types import Labels


def test_parameter_counts_are_the_papers():
    assert count_parameters(n_subtypes=4, n_groups=3, n_types=4) == 120
    assert count_parameters(n_subtypes=4, n_groups=3, n_types=3) == 89


def test_a_counted_table_puts_zeros_in_the_first_bin_and_rules_nothing_out():
    table = counted_table(np.array([[[50.0, 10, 0, 0, 0, 0, 0, 0, 0, 0, 40]]]))[0, 0]
    np.testing.assert_allclose(table, np.array([0.6, *[0.001] * 8, 0.4]) / 1.008)


def test_a_signature_table_is_the_mass_of_a_kernel_density():
    rng = np.random.default_rng(0)
    bulk, signature = rng.lognormal(0, 0.5, (80, 41)), rng.lognormal(0, 0.5, (80, 2))
    table = signature_table(7 * signature, bulk, np.zeros(80, int))[0]
    for profile, row in zip(signature.T, table, strict=True):
        scaled = profile / np.linalg.norm(profile) * np.median(np.linalg.norm(bulk, axis=0))
        ranks = (bulk <= scaled[:, None]).mean(axis=1)
        silverman = 0.9 * min(ranks.std(ddof=1), iqr(ranks) / 1.34) * 80**-0.2
        density, edges = gaussian_kde(ranks, silverman / ranks.std(ddof=1)), [-np.inf, *np.arange(1, 10) / 10, np.inf]
        assert row == pytest.approx([density.integrate_box_1d(*edges[i : i + 2]) for i in range(10)])


def test_composition_skips_failed_and_unlinked_samples_and_has_a_floor():
    split = Split(subtypes=Labels(np.arange(2), ["a", "b"]), sample_subtypes=np.array([0, 0, 0, 1, -1]), held_out=None)
    fractions = np.array([[0.2, 0.8], [0.4, 0.6], [np.nan, np.nan], [1, 0], [0, 1]])
    np.testing.assert_allclose(composition(fractions, split), [[0.3, 0.7], [1 / 1.001, 0.001 / 1.001]])
