import numpy as np
import pytest
from tissue_data import Tissue

from backdecon._validation.held_out import MarkerTest, deal_folds, prediction_errors, standard_error, translation
from backdecon._validation.marker_panel import marker_panel


def examined(seed=0, n_samples=20, platform=0.0, noise=0.1):
    tissue = Tissue(seed)
    signature, rng = tissue.signature.to_numpy(), tissue.rng
    truth = rng.dirichlet(np.full(4, 3), n_samples)
    panel = marker_panel(signature, None, np.ones(600, bool))
    folds = deal_folds(signature, np.isin(range(600), panel.genes), np.zeros(600, bool), np.full(600, -1))
    bulk = panel.profiles @ truth.T * rng.lognormal(0, noise, (len(panel.genes), n_samples))
    bulk *= rng.lognormal(0, platform, (len(bulk), 1))
    return MarkerTest(panel, folds[panel.genes], bulk, np.full(n_samples, 0.1)), truth


def errors(test, fractions):
    return np.exp(prediction_errors(test, np.array([fractions, fractions]))[:, 0])


def test_the_panel_has_each_types_planted_markers_and_the_folds_halve_them():
    test, _ = examined()
    np.testing.assert_array_equal(Tissue(0).owner[test.panel.genes], test.panel.types)
    assert np.bincount(test.panel.types * 2 + test.folds).tolist() == [25] * 8


def test_types_without_a_known_profile_are_judged_by_common_genes():
    tissue = Tissue()
    panel = marker_panel(tissue.signature.to_numpy(), None, np.ones(600, bool), unmarked=[1], unknown=True)
    np.testing.assert_array_equal(tissue.owner[panel.genes], np.where(np.isin(panel.types, [1, 4]), -1, panel.types))
    assert panel.profiles.shape == (250, 5)


def test_the_truths_level_error_is_the_noise_that_was_added():
    test, truth = examined(noise=0.3)
    assert errors(test, truth)[0] == pytest.approx(0.3 * np.sqrt(2 / np.pi), rel=0.05)


def test_a_platform_effect_costs_level_and_not_tracking():
    (level, tracking), (shifted_level, shifted_tracking) = (errors(*examined(platform=size)) for size in (0, 1))
    assert shifted_level > 5 * level
    assert shifted_tracking == pytest.approx(tracking, rel=0.02)


def test_a_constant_composition_costs_tracking_and_a_wrong_scale_costs_level():
    test, truth = examined()
    best, scaled = errors(test, truth), errors(test, truth * [3, 1, 1, 0.3])
    constant = errors(test, np.tile(truth.mean(axis=0), (20, 1)))
    assert constant[1] > 10 * best[1]
    assert scaled[0] > 4 * best[0]
    assert scaled[1] < constant[1] / 2


def test_tracking_is_the_concordance_with_the_truth():
    test, truth = examined(n_samples=300, noise=0.01)
    blurred = truth * np.random.default_rng(0).lognormal(0, 0.6, truth.shape)
    one, other = (own / own.mean(axis=0) for own in (truth, blurred / blurred.sum(axis=1, keepdims=True)))
    concordance = 2 * (np.mean(one * other, axis=0) - 1) / (one.var(axis=0) + other.var(axis=0))
    assert errors(test, blurred)[1] == pytest.approx(1 - concordance.mean(), abs=0.03)
    # Half of each change: 2 x 0.5 / (1 + 0.25).
    assert errors(test, (truth + truth.mean(axis=0)) / 2)[1] == pytest.approx(1 - 0.8, abs=0.03)


def test_each_fold_is_scored_only_on_the_genes_that_it_left_out():
    test, truth = examined()
    first = test._replace(folds=np.zeros_like(test.folds))
    np.testing.assert_array_equal(
        np.exp(prediction_errors(first, np.array([truth, truth[::-1]]))[:, 0]), errors(first, truth)
    )


def test_the_standard_error_is_near_the_spread_over_new_data():
    gaps = []
    for seed in range(40):
        test, truth = examined(seed, platform=0.5)
        rng = np.random.default_rng(seed)
        one, other = (
            prediction_errors(test, truth * rng.lognormal(0, size, truth.shape)[None].repeat(2, 0))
            for size in (0.2, 0.3)
        )
        gaps.append((one - other).mean(axis=0))
    assert 0.7 < standard_error(np.array(gaps)).mean() / np.std(np.array(gaps)[:, 0]) < 1.5


def test_types_are_translated_by_name_and_else_by_profile():
    profiles = Tissue().signature.to_numpy()
    own = np.column_stack([profiles[:, 3], profiles[:, :2] @ [0.25, 0.75], profiles[:, 2]])
    shares = translation(own, ["0", "merged", "B"], profiles, ["0", "B", "C", "D"])
    np.testing.assert_allclose(shares, [[0, 0, 0, 1], [0.25, 0.75, 0, 0], [0, 1, 0, 0]], atol=1e-9)
